package owner

import (
	"context"
	"slices"

	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

// unloggedUsage has a partition's batches that are not known to be in the log, oldest first. After a
// round that fails they are all sent again, and the log ignores those that it has had.
type unloggedUsage struct {
	batches []usage.Batch
	// sent is how many of them are in the rounds in flight.
	sent  int
	holds holdNotes
}

func (p *partition) hasUsageDue() bool {
	return p.tabs.Due() || p.billing.sent < len(p.billing.batches)
}

// gatherUsage adds the usage that is due to a partition's last part, and to further ones if that is full.
// So it never reaches the log ahead of the records that go with it.
func (r *round) gatherUsage(p *partition, part *state.Part) {
	u := &p.billing
	if p.tabs.Due() {
		u.batches = append(u.batches, p.tabs.Cut(p.now))
	}
	for ; u.sent < len(u.batches); u.sent++ {
		if part.Size() >= entryBytes {
			r.addPart(part)
			*part = r.newPart(p)
		}
		part.Usage = state.AppendUsage(part.Usage, &u.batches[u.sent])
		part.Batches++
	}
}

// accountUsage notes how the round ended that had a part's batches.
func (o *Owner) accountUsage(p *partition, part *state.Part, ok bool) {
	u := &p.billing
	if part.Batches == 0 || p.Epoch != part.Epoch {
		return
	}
	u.sent -= part.Batches
	if !ok {
		o.markBusy(p)
		return
	}
	for i := range part.Batches {
		u.batches[i].Logged()
	}
	u.batches = slices.Delete(u.batches, 0, part.Batches)
}

// logUsageInTime makes all usage due at intervals, until ctx ends. Without it, that of a light user would
// never be logged.
func (o *Owner) logUsageInTime(ctx context.Context) {
	for clock.Sleep(ctx, usage.LogEvery) {
		if len(o.View().Meters) == 0 {
			continue
		}
		for i := range o.partitions {
			p := &o.partitions[i]
			p.mu.Lock()
			o.makeUsageDue(p)
			p.ageHoldNotes(usage.LogEvery)
			p.mu.Unlock()
		}
	}
}

func (o *Owner) makeUsageDue(p *partition) {
	p.tabs.MakeAllDue()
	if p.tabs.Due() {
		o.markBusy(p)
	}
}
