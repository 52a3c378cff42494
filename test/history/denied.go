package history

import (
	"slices"
	"time"
)

// remembered is how long a node may repeat an owner's denial without asking.
const remembered = 500 * time.Millisecond

// inquiry looks for the causes of one bucket's denials.
type inquiry struct {
	*ledger
	model   model
	carries *carries
	// everyRule has the numbers of all variants, whether or not the bucket met them.
	everyRule rules
	scratch   []charge
}

func (v *verifier) inquiryInto(l *ledger, course rules) *inquiry {
	q := &inquiry{ledger: l, model: model{limit: l.limit, rules: course, start: v.Start, skew: v.Skew}, carries: v.carriesOf(l.limit, course)}
	q.everyRule = v.rulesOf(l.tenures, nil)
	return q
}

// denials checks that each of an owner's denials has an explanation: the subject was blocked,
// or the units were admitted, in flight, of unknown outcome, charged for a lost node, or kept for waiters.
func (v *verifier) denials(l *ledger, calls []drawing, course rules) {
	q := v.inquiryInto(l, course)
	for i, r := range l.refusals {
		if r.op.Degraded || r.op.doubtful || r.draw.Banned || r.draw.OverShare || !slices.Contains([]Answer{Exhausted, TooLarge, Banned}, r.op.Answer) {
			continue
		}
		s := span{decidedSince(l.refusals[:i], r), r.op.Return}
		if left, caused := q.cause(r, s); !caused && !v.keptForWaiters(r, calls) {
			v.broken(NothingLost, l, r.op.Return, "%v, though at least %v were left", r.op, left)
			return
		}
	}
}

// cause reports whether any rule that r may have met in s could have denied it, and if not,
// the least that was left.
func (q *inquiry) cause(r drawing, s span) (least amount, caused bool) {
	least = plenty
	met := q.tenures.met(r.draw.Variant, s)
	// The node that was called works out the cost, and may be a revision apart from the owner.
	_, need := met.costs().of(r.draw.Units)
	for _, e := range met {
		if e.blocked {
			return 0, true
		}
		if e.unlimited {
			continue
		}
		left := q.left(&e, r.op, s)
		if r.op.Answer == TooLarge && len(r.op.Draws) == 1 {
			left = max(left, e.capacity) // it says that the draw will never fit
		}
		if need > left {
			return left, true
		}
		least = min(least, left)
	}
	return least, false
}

// left returns the least that o can have found in s under one rule, credit included.
func (q *inquiry) left(e *tenure, o *Op, s span) amount {
	q.model.calendar = e.calendar
	left := e.capacity - q.mostUsed(o, s)
	for _, g := range q.grants {
		if !g.coversSurely(s) {
			continue
		}
		// Each unit since the grant came out of the limit or of credit, never both. Old use
		// that is carried into this calendar may take the limit's part.
		var free amount
		if len(q.carries.all) == 0 {
			free = max(e.capacity-q.mostUsed(o, span{g.from, g.from}), 0)
		}
		left = max(left, free+q.creditLeft(g.from, o, s))
	}
	return left
}

// decidedSince returns the earliest that r's denial can have been decided: at
// its own call, or at that of an earlier one which its node still remembered.
func decidedSince(earlier []drawing, r drawing) time.Duration {
	since := r.op.Call
	for _, e := range earlier {
		lasts := remembered
		if e.op.Answer == Exhausted {
			lasts = min(lasts, e.op.RetryAfter)
		}
		if e.draw.Tenant != r.draw.Tenant { // A node repeats a fair limit's denial for one tenant only.
			continue
		}
		if r.op.Call <= e.op.Return+lasts && e.op.Node == r.op.Node && e.draw.Units <= r.draw.Units {
			since = min(since, e.op.Call)
		}
	}
	return since
}

// mostUsed returns the most that others than o can have had in use at any time in s.
func (q *inquiry) mostUsed(o *Op, s span) amount {
	var held amount
	charges := q.scratch[:0]
	for _, e := range q.possible {
		switch {
		case e.op == o || e.begins > s.until:
		case e.loss && e.ends < s.from && q.limit.Algorithm.refills() && len(q.limit.variantNames()) > 1:
			// A bucket that has refilled has no record, so its next check is charged the loss as if that
			// check's variant had been the bucket's all along.
			held += e.charged - min(e.charged, q.slowestRefill(span{e.ends, s.from}))
			charges = append(charges, charge{e.ends, e.charged})
		case e.ends < s.from:
			charges = append(charges, charge{e.ends, e.charged})
		case q.limit.Algorithm == Concurrency:
			held += e.held
		default:
			held += max(e.held, e.charged)
		}
	}
	if s.until < q.carries.overflow { // a refund does not reach a count that was dropped
		charges = withSureRefunds(charges, q.refunds, s.from)
	}
	q.scratch = charges
	if len(q.carries.all) > 0 {
		if oldest, carried := q.carries.reach(q.model.calendar, s); carried {
			return held + since(net(charges), oldest) + q.lossesGivenBack(span{oldest, s.from})
		}
	}
	used, _ := q.model.used(charges, s.from, mostUsed)
	return held + used
}

// slowestRefill returns the least that any variant's rules give back over s.
func (q *inquiry) slowestRefill(s span) amount {
	return plenty - q.everyRule.drain(plenty, s, mostUsed)
}

// lossesGivenBack returns the losses in s that a reset or a refund followed. A count that starts
// afterwards includes them all the same.
func (q *inquiry) lossesGivenBack(s span) (lost amount) {
	for _, e := range q.possible {
		followed := slices.ContainsFunc(q.refunds, func(r refund) bool { return r.until > e.begins && r.from < s.until })
		if e.loss && e.ends >= s.from && e.ends < s.until && followed {
			lost += e.charged
		}
	}
	return lost
}
