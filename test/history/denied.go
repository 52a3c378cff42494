package history

import "time"

// remembered is how long a node may repeat an owner's denial without asking.
const remembered = 500 * time.Millisecond

// denials checks that each of an owner's denials has an explanation: the units
// were admitted, in flight, of unknown outcome, or charged for a lost node.
func (v *verifier) denials(l *ledger, m *model) {
	var scratch []charge
	for i, r := range l.refusals {
		if r.op.Degraded || r.op.Answer != Exhausted && r.op.Answer != TooLarge {
			continue
		}
		s := span{decidedSince(l.refusals[:i], r), r.op.Return}
		used, capacity := m.mostUsed(l.possible, r.op, s, &scratch), m.rules.during(s).least.capacity
		if r.op.Answer == TooLarge && len(r.op.Draws) == 1 {
			used = 0
		}
		if used+units(r.draw.Units) <= capacity {
			v.broken(NothingLost, l, r.op.Return, "%v, though at most %v of %v can have been in use", r.op, used, capacity)
			return
		}
	}
}

// decidedSince returns the earliest that r's denial can have been decided: at
// its own call, or at that of an earlier one which its node still remembered.
func decidedSince(earlier []refusal, r refusal) time.Duration {
	since := r.op.Call
	for _, e := range earlier {
		lasts := remembered
		if e.op.Answer == Exhausted {
			lasts = min(lasts, e.op.RetryAfter)
		}
		if e.op.Node == r.op.Node && e.draw.Units <= r.draw.Units && r.op.Call <= e.op.Return+lasts {
			since = min(since, e.op.Call)
		}
	}
	return since
}

// mostUsed returns the most that others than o can have had in use at any time
// in s.
func (m *model) mostUsed(entries []possible, o *Op, s span, scratch *[]charge) amount {
	var held amount
	charges := (*scratch)[:0]
	for _, e := range entries {
		switch {
		case e.op == o || e.begins > s.until:
		case e.ends < s.from:
			charges = append(charges, charge{e.ends, e.charged})
		case m.limit.Algorithm == Concurrency:
			held += e.held
		default:
			held += max(e.held, e.charged)
		}
	}
	*scratch = charges
	return held + m.used(charges, s.from, mostUsed)
}
