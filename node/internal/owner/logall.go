package owner

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

// LogAll commits all that was admitted before the call, and reports whether the log has
// it. Checks go on, and wait behind no more of it than of a handover.
//
// Without a term it reports false: the log may not know yet that an earlier process of
// this member was lost.
func (o *Owner) LogAll(ctx context.Context) bool {
	for next := 0; next < bucket.Partitions; {
		for budget := roundBudget; next < bucket.Partitions && budget > 0; next++ {
			budget -= o.makeAllDue(&o.partitions[next])
		}
		if !o.awaitRound(ctx) {
			return false
		}
	}
	return o.InTerm(o.Now())
}

// makeAllDue returns how many buckets it looked at.
func (o *Owner) makeAllDue(p *partition) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	o.markChanges(p)
	return p.table.Len()
}

// awaitRound reports whether what is due now gets committed within a term.
func (o *Owner) awaitRound(ctx context.Context) bool {
	done := make(op.Signal, 1)
	x := &op.Op{Request: op.Request{Kind: op.Flush, Patience: state.Term}, Sink: done}
	return o.await(&waiter{op: x}, o.Now()) && done.Wait(ctx) == nil && x.Outcome == op.Done
}

// markChanges makes a record due for every bucket that differs from its last, and all usage.
func (o *Owner) markChanges(p *partition) {
	o.makeUsageDue(p)
	for slot := range bucket.Slot(p.table.Len()) {
		if p.table.Note(slot).Changed() {
			o.markDirty(p, slot)
		}
	}
}
