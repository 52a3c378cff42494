package history

import (
	"slices"
	"time"
)

// turnLasts is how long an owner keeps units for a waiter whose check does not come.
const turnLasts = time.Second

// withWaits narrows the call of each check that waited to its last try, where that is known. So a waiter
// is held to the limit as of its answer, and does not count as in flight while it sleeps: it holds nothing.
// During a fault, or on several owners, an earlier try may have left a trace.
func (h *History) withWaits() *History {
	narrowed, t := *h, newTimeline(h, Crash, Pause, Fault, Divide)
	narrowed.Ops = slices.Clone(h.Ops)
	for i := range narrowed.Ops {
		o := &narrowed.Ops[i]
		o.arrived = o.Call
		if _, troubled := t.trouble(o.span()); o.Waited > 0 && !troubled && !o.spansOwners() {
			o.Call += max(o.Waited-2*h.Lag, 0) // Not from Return, which in a batch is that of its last check.
		}
	}
	return &narrowed
}

// wait checks what can be told from the answer of a check with a wait.
func (v *verifier) wait(o *Op) {
	if o.Wait == 0 || o.Answer == Failed {
		return
	}
	leased := len(o.Draws) == 1 && v.limit(o.Draws[0].Limit).OnPartition == Lease && !v.limit(o.Draws[0].Limit).mayBeUnlimited(o.Draws[0].Variant)
	if o.Waited > 0 && o.Answer == Allowed && o.Degraded && leased {
		v.broken(WaitsItsTurn, nil, o.Return, "%v, though a waiter never draws on a lease", o)
	}
	_, troubled := v.trouble(span{o.arrived, o.Return})
	if !troubled && o.Answer == Exhausted && o.Return+o.RetryAfter+v.Lag+2*v.Skew < o.arrived+o.Wait {
		v.broken(WaitsItsTurn, nil, o.Return, "%v, though it would have passed within its wait, after %v", o, o.RetryAfter)
	}
}

// keptForWaiters reports whether a denial may be that of a bucket which kept its units for another check.
// The answer says so, unless it gives another of its limits as the cause.
func (v *verifier) keptForWaiters(r drawing, calls []drawing) bool {
	if !r.op.Queued && len(r.op.Draws) == 1 {
		return false
	}
	return slices.ContainsFunc(calls, func(other drawing) bool {
		o := other.op
		if o == r.op || o.Wait == 0 {
			return false
		}
		until := o.Return + v.Lag
		if _, troubled := v.trouble(span{o.arrived, until}); troubled || o.Answer == Failed {
			until = max(until, o.arrived+o.Wait) + turnLasts // Its node may not have said that it left.
		}
		return r.op.span().overlaps(span{o.arrived, until})
	})
}
