package owner

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

// sweepStep is how many buckets a sweep looks at before it lets go of the lock.
const sweepStep = 512

// Sweeper drops buckets from an owner's tables: those that have refilled, and
// those that the replica has just the same. One goroutine uses it.
type Sweeper struct {
	owner *Owner
	// after is the index of the owner's last commit as of the last sweep. Until the replica has
	// applied that, it could give back an older record than the bucket that is dropped.
	after state.Index
	rule  bucket.Rule
}

// Sweeper returns a sweeper of o's tables.
func (o *Owner) Sweeper() *Sweeper { return &Sweeper{owner: o} }

// Run sweeps the owner's tables and the replica's records, and calls also, until ctx ends. It does
// so about once a second, or as often as takes a fiftieth of a core.
func (s *Sweeper) Run(ctx context.Context, regionTime func(clock.Reading) bucket.Instant, also func()) {
	o := s.owner
	for pause := time.Second; clock.Sleep(ctx, pause); {
		began := o.Now()
		// Neither a clock that runs ahead nor a replica that has stalled may drop a
		// bucket that some owner would find not yet refilled.
		by := min(regionTime(began), o.View().At).Add(-2 * clock.MaxSkew)
		s.Sweep(by)
		for p := range bucket.Partition(bucket.Partitions) {
			o.Machine.Sweep(p, by)
		}
		o.Recount()
		also()
		pause = min(max(time.Second, 50*(o.Now().Mono-began.Mono)), time.Minute)
	}
}

// Sweep drops what has been idle since the last sweep. Refills are judged at the
// given time, which no later decision is made before.
func (s *Sweeper) Sweep(by bucket.Instant) {
	o := s.owner
	if o.Machine.Applied() < s.after {
		return
	}
	for i := range o.partitions {
		p := &o.partitions[i]
		for next := bucket.Slot(1<<31 - 1); next > 0; {
			next = s.step(p, next, by)
		}
		o.trimBases(p)
	}
	s.after = state.Index(o.committer.index.Load())
}

func (s *Sweeper) step(p *partition, next bucket.Slot, by bucket.Instant) bucket.Slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	v := s.owner.View()
	p.dropMeters(v)
	next = min(next, bucket.Slot(p.table.Len()))
	for end := max(next-sweepStep, 0); next > end; {
		next--
		ledger := p.table.Note(next)
		if ledger.Committing() {
			continue
		}
		if !ledger.Idle || !s.droppable(p, next, v, by) {
			ledger.Idle = true
			continue
		}
		s.owner.markRecorded(p, ledger) // It no longer counts as a bucket without a record.
		p.table.Delete(next)
	}
	return next
}

func (s *Sweeper) droppable(p *partition, slot bucket.Slot, v *state.View, by bucket.Instant) bool {
	key, b := p.table.Key(slot), &p.spare
	p.table.Load(slot, b)
	if len(b.Holds) > 0 && b.Holds[len(b.Holds)-1].Deadline == bucket.Never {
		return false // Its waiters are still to be resolved.
	}
	l := v.Policies.Known(key.Limit)
	if l == nil || !p.table.Note(slot).Changed() && !b.Unconcluded() {
		return true
	}
	l.Resting(b, v.Override(key, by), &s.rule)
	b.Advance(&s.rule, by)
	return b.At <= by && b.Refilled(&s.rule) // Its conduct, if any, is on record.
}
