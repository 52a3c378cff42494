package owner

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/promise"
)

const (
	// roundBudget is a few milliseconds' worth of buckets.
	roundBudget = 8192
	// concludeWait is how long a stopped partition waits for the checks that hold
	// units in it. Past that their units stay charged.
	concludeWait = 100 * time.Millisecond
)

// prepareRelease stops a partition that should be another's. Once no check is in
// flight there it makes every change due, and reports that the round may release it.
func (o *Owner) prepareRelease(p *partition, r *round, now clock.Reading) bool {
	if p.Phase == promise.Serving && !p.unwanted {
		return false
	}
	if r.budget > 0 {
		if p.Phase == promise.Serving {
			p.Phase, p.stoppedAt = promise.Stopped, now.Mono
		}
		r.budget -= p.table.Len()
		if now.Mono-p.stoppedAt >= concludeWait || p.pending == 0 && !p.awaited() {
			o.markChanges(p)
			o.markUnanswered(p)
			return true
		}
	}
	p.busy.Store(true)
	r.more = true
	return false
}

// markUnanswered makes due the records that are in the round ahead. The log takes a release behind
// a commit that was state.Unmatched, and by then it is too late to send them again.
func (o *Owner) markUnanswered(p *partition) {
	for slot := range bucket.Slot(p.table.Len()) {
		if p.table.Note(slot).Sending() {
			o.markDirty(p, slot)
		}
	}
}

// awaited reports whether a check in flight holds units in p.
func (p *partition) awaited() bool {
	for slot := range bucket.Slot(p.table.Len()) {
		p.table.Load(slot, &p.spare)
		if p.spare.Unconcluded() {
			return true
		}
	}
	return false
}

// flush is the walk through the partitions that follows a change of policy.
type flush struct {
	revision state.RevisionNumber
	next     bucket.Partition
}

// flushStep makes due the buckets that have more unlogged than a new policy allows,
// and returns the revision that is flushed if the round succeeds. Until then a loss
// is charged at the older, larger allowance.
func (o *Owner) flushStep(r *round) state.RevisionNumber {
	f, policies := &o.committer.flush, o.View().Policies
	if f.revision != policies.Number {
		*f = flush{revision: policies.Number}
	}
	for ; f.next < bucket.Partitions && r.budget > 0; f.next++ {
		p := &o.partitions[f.next]
		p.mu.Lock()
		for slot := range bucket.Slot(p.table.Len()) {
			var allowance bucket.Units
			if l := policies.InForce(p.table.Key(slot).Limit); l != nil {
				allowance = l.BucketAllowance()
			}
			if p.table.Note(slot).Exceeds(allowance) {
				o.markDirty(p, slot)
			}
		}
		r.budget -= p.table.Len()
		p.mu.Unlock()
	}
	if f.next < bucket.Partitions {
		r.more = true
		return o.Flushed()
	}
	return f.revision
}
