package owner

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// startBans bans the subjects of a denied check from the limits that they have run into. A ban is never
// taken back: if its commit fails, it goes with the bucket's next record. So an owner whose commits are
// failing already starts none.
func (o *Owner) startBans(x *op.Op, w *work, now clock.Reading) {
	if x.Excused {
		return
	}
	for i := range w.cells {
		c, at := &w.cells[i], &w.places[i]
		if !c.Rule.Limit.Bans() || c.Verdict.Reason != bucket.Exhausted {
			continue
		}
		if o.failing(now) || at.partition.overflows(c.Key()) {
			continue
		}
		offence := bucket.Offence{
			Whose: x.Draws[i].Whose, Losses: at.partition.shard.Losses(c.Rule.Limit.ID), GaveUp: x.GaveUp,
			Crowded: o.reached(o.MaxBuckets / 2), // Bans are remembered for days, and must not crowd out other buckets.
		}
		if c.StartBan(offence) {
			o.store(at, &c.Bucket, true)
			at.ledger = *at.partition.table.Note(at.slot) // It is due now, and take may store it again.
		}
	}
}

// overflows reports whether a key's limit has an overflow bucket here. Its subjects may then have been
// charged for each other.
func (p *partition) overflows(key bucket.Key) bool {
	_, listed := p.table.Find(key.Overflow())
	return listed || p.shard.Has(key.Overflow())
}

// awaitBans returns the waiter of a denied op that meets a ban which the log may not have yet. So nobody
// is told of a ban that a crash could undo.
func (o *Owner) awaitBans(x *op.Op, w *work, now clock.Reading) (wait *waiter) {
	for i := range w.cells {
		at := &w.places[i]
		if w.cells[i].Verdict.Reason != bucket.Banned || !at.ledger.Committing() {
			continue
		}
		if o.failing(now) {
			x.Outcome = op.NoOwner
			return nil
		}
		if wait == nil {
			wait = &waiter{op: x}
		}
		wait.add(at)
	}
	return wait
}
