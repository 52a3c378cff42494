package owner

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

const (
	// sweepStep is how many buckets a pass looks at before it lets go of the lock.
	sweepStep = 512
	// duplicatesEvery is long enough for a follower to hear of a commit, and for a busy subject
	// to come again. Yet those that gather meanwhile still fit the processor's cache.
	duplicatesEvery = 50 * time.Millisecond
	// looksPerDuplicate is the most buckets that DropDuplicates looks at for each one that it may drop.
	looksPerDuplicate = 4
	// spareDirty is the room for due buckets that even an empty partition keeps.
	spareDirty = 16
)

// Sweeper drops buckets from an owner's tables: those that have refilled, and
// those that the replica has just the same. One goroutine uses it.
//
// A drop takes two passes. The first marks a bucket as idle if no record of it is due or on its
// way, and afterwards notes the owner's last commit, which is no earlier than that bucket's. Any
// change and any further record clears the mark. The second begins only once the replica has
// applied the noted commit. So if the mark is still there and the bucket is as it was last sent,
// the replica gives the same one back, and nothing of it is unlogged.
type Sweeper struct {
	owner *Owner
	// after is the index of the owner's last commit as of the last pass.
	after state.Index
	rule  bucket.Rule
}

// Sweeper returns a sweeper of o's tables.
func (o *Owner) Sweeper() *Sweeper { return &Sweeper{owner: o} }

// Run sweeps the owner's tables and the replica's records, and calls also, until ctx ends.
// Between sweeps it drops duplicates.
func (s *Sweeper) Run(ctx context.Context, regionTime func(clock.Reading) bucket.Instant, also func()) {
	o := s.owner
	// Neither a clock that runs ahead nor a replica that has stalled may drop a
	// bucket that some owner would find not yet refilled.
	by := func(now clock.Reading) bucket.Instant {
		return min(regionTime(now), o.View().At).Add(-2 * clock.MaxSkew)
	}
	// A sweep of millions of records takes a second, in which the tables would fill with duplicates.
	var replica sync.WaitGroup
	defer replica.Wait()
	replica.Go(func() {
		for pause := time.Second; clock.Sleep(ctx, pause); {
			o.RetuneAll(ctx) // Or a bucket would be judged by a rule that it has left.
			began := o.Now()
			o.sweepReplica(by(began))
			also()
			pause = pauseAfter(o.Now().Mono - began.Mono)
		}
	})
	for due := o.Now().Mono + time.Second; clock.Sleep(ctx, duplicatesEvery); {
		if o.Now().Mono >= due {
			o.RetuneAll(ctx)
		}
		began := o.Now()
		if began.Mono < due {
			s.DropDuplicates()
		} else if s.Sweep(by(began)) {
			ended := o.Now().Mono
			due = ended + pauseAfter(ended-began.Mono)
		}
	}
}

// pauseAfter makes a sweep come once a second, or as often as takes a fiftieth of a core.
func pauseAfter(took time.Duration) time.Duration { return min(max(time.Second, 50*took), time.Minute) }

func (o *Owner) sweepReplica(by bucket.Instant) {
	for p := range bucket.Partition(bucket.Partitions) {
		o.Machine.Sweep(p, by)
	}
	o.Recount()
}

// Sweep drops what has been idle since the last pass, and reports whether it could look. Refills
// are judged at the given time, which no later decision is made before.
func (s *Sweeper) Sweep(by bucket.Instant) bool {
	return s.pass(func(p *partition) {
		for next := bucket.Slot(math.MaxInt32); next > 0; {
			next = s.sweepFrom(p, next, by)
		}
		s.owner.trimBases(p)
		p.sweepShares(s.owner.View(), by)
		p.trim()
	})
}

// DropDuplicates is a quick Sweep for the buckets that were just logged, and so are in memory
// twice. It leaves those with holds, a log, credit or a past: they are dear to copy back.
func (s *Sweeper) DropDuplicates() {
	s.pass(func(p *partition) {
		if !p.takeDuplicates() {
			return
		}
		for next := bucket.Slot(math.MaxInt32); next > 0; {
			next = s.dropDuplicatesFrom(p, next)
		}
	})
}

// pass visits every partition, unless the replica could give back an older record than a
// bucket that is marked as idle.
func (s *Sweeper) pass(visit func(*partition)) bool {
	o := s.owner
	if o.Machine.Applied() < s.after {
		return false
	}
	for i := range o.partitions {
		visit(&o.partitions[i])
	}
	s.after = state.Index(o.committer.index.Load())
	return true
}

// takeDuplicates reports whether p has enough duplicates for a pass. If so it starts their count again.
func (p *partition) takeDuplicates() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	worth := p.duplicates > 0 && p.duplicates*looksPerDuplicate >= p.table.Len()
	if worth {
		p.duplicates = 0
	}
	return worth
}

// dropDuplicatesFrom looks at some of the slots below next, and returns the lowest of those.
func (s *Sweeper) dropDuplicatesFrom(p *partition, next bucket.Slot) bucket.Slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	next = min(next, bucket.Slot(p.table.Len()))
	for end := max(next-sweepStep, 0); next > end; {
		next--
		switch ledger := p.table.Note(next); {
		case ledger.Committing(), ledger.Changed(), !p.table.Plain(next):
		case ledger.Idle:
			s.drop(p, next)
		default:
			ledger.Idle = true
			p.duplicates++
		}
	}
	return next
}

// sweepFrom does the same for a sweep.
func (s *Sweeper) sweepFrom(p *partition, next bucket.Slot, by bucket.Instant) bucket.Slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	v := s.owner.View()
	p.dropMeters(v)
	next = min(next, bucket.Slot(p.table.Len()))
	for end := max(next-sweepStep, 0); next > end; {
		next--
		switch ledger := p.table.Note(next); {
		case ledger.Committing():
		case ledger.Idle && s.droppable(p, next, v, by):
			s.drop(p, next)
		default:
			ledger.Idle = true
		}
	}
	return next
}

// trim gives back the room that a crowd took.
func (p *partition) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.table.Trim()
	if len(p.dirty) == 0 && cap(p.dirty) > 4*p.table.Len()+spareDirty {
		p.dirty = nil
	}
}

func (s *Sweeper) drop(p *partition, slot bucket.Slot) {
	s.owner.markRecorded(p, p.table.Note(slot)) // It no longer counts as a bucket without a record.
	p.table.Delete(slot)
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
