package bucket

import (
	"iter"
	"slices"
)

// Lose charges b for an owner that was lost at the given time with up to an
// allowance of units unlogged: all of it, down to empty at most. Credit is never
// touched, because it is spent only once logged.
//
// Empty is by the largest capacity that those units could have been admitted under,
// of any variant or any policy since b was recorded: they count again if it comes back.
// Holds leave no less room, since the lost owner may have given them back and admitted more.
func (b *Bucket) Lose(r *Rule, at Instant, allowance Units) {
	capacity := r.Limit.largest(max(r.peakCapacity(), b.Under.Capacity))
	for _, e := range r.Limit.eras {
		if e.since.Add(eraGrace) > b.At {
			capacity = max(capacity, e.capacityBefore)
		}
	}
	b.pass(r, at)
	b.Tally = r.lose(b.Tally, allowance, capacity)
	if b.Past == nil {
		return
	}
	p := b.edit()
	for i := range p.Periods {
		p.Periods[i].Tally = r.lose(p.Periods[i].Tally, allowance, capacity)
	}
	if b.Used >= capacity {
		p.Excess.Rest = 0
	}
}

// lose charges one count an allowance, up to a capacity.
func (r *Rule) lose(t Tally, allowance, capacity Units) Tally {
	room := capacity - r.counter().used(t, r)
	if room < 0 {
		return t
	}
	t = r.counter().add(t, min(allowance, room))
	if allowance > room && r.Limit.Algorithm.Refills() {
		t.Rest = 0 // empty means without a part of the next unit, too
	}
	return t
}

// Loss is the charge for one owner that was lost, under one limit.
type Loss struct {
	At        Instant `json:"at"`
	Allowance Units   `json:"allowance"`
}

// Outlived reports whether a bucket that nobody had touched is full again by now, after all of
// the losses, under every rule that the lost units could have been admitted under.
func (l *Limit) Outlived(losses iter.Seq[Loss], now Instant) bool {
	first := Never
	for loss := range losses {
		first = min(first, loss.At)
	}
	for _, r := range slices.Concat(l.Rules, l.formerWindows(first)) {
		if !r.counts() {
			continue
		}
		if l.Paced() {
			r = r.atSlowest()
		}
		var b Bucket
		for loss := range losses {
			b.Lose(r, loss.At, loss.Allowance)
		}
		b.Advance(r, now)
		if !b.Full(r) {
			return false
		}
	}
	return true
}

// formerWindows returns a rule for each window of an earlier policy that could still count at
// some time. A rollback would bring it back.
func (l *Limit) formerWindows(at Instant) (rules []*Rule) {
	if l.Algorithm.Refills() {
		return nil
	}
	var seen []terms
	for _, e := range slices.Backward(l.eras) {
		for _, t := range e.before {
			if !t.counts() || e.since.Add(eraGrace).Add(2*t.rate.Period) < at || slices.ContainsFunc(seen, t.sameWindows) {
				continue
			}
			seen = append(seen, t)
			rules = append(rules, &Rule{Limit: l, Rate: t.rate, Capacity: t.Capacity, StartsOn: int(t.StartsOn), flags: ownRate | ownDay})
		}
	}
	return rules
}

// Allowance returns how many units may be unlogged under r. A loss is kept only
// while it counts under the policy's own rules, so a subject whose units would
// count for longer gets none.
func (r *Rule) Allowance() Units {
	if r.outlasts {
		return 0
	}
	return r.Limit.Allowance
}

// personal finishes a rule that an override or a caller has changed.
func (r *Rule) personal() *Rule {
	r.outlasts = !slices.ContainsFunc(r.Limit.Rules, func(own *Rule) bool {
		if r.Limit.Algorithm.Refills() {
			return own.counts() && own.Rate.slower(r.Rate) == own.Rate
		}
		return own.counts() && own.Rate.Period == r.Rate.Period && own.StartsOn == r.StartsOn
	})
	return r
}
