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
	capacity := r.Limit.largest(r.peakCapacity())
	for _, e := range r.Limit.eras {
		if e.since.Add(eraGrace) > b.At {
			capacity = max(capacity, e.capacityBefore)
		}
	}
	b.pass(r, at)
	room := capacity - b.Counted(r)
	if room < 0 {
		return
	}
	b.Tally = r.counter().add(b.Tally, min(allowance, room))
	if allowance > room && r.Limit.Algorithm.Refills() {
		b.Rest = 0 // empty means without a part of the next unit, too
	}
}

// Loss is the charge for one owner that was lost, under one limit.
type Loss struct {
	At        Instant `json:"at"`
	Allowance Units   `json:"allowance"`
}

// Outlived reports whether a bucket that nobody had touched is full again by now,
// under every rule of l, after all of the losses.
func (l *Limit) Outlived(losses iter.Seq[Loss], now Instant) bool {
	for _, r := range l.Rules {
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
		if b.Advance(r, now); !b.Full(r) {
			return false
		}
	}
	return true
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

// Resting makes into a rule for looking at b between checks, when its variant is
// not known. Under it b is full no sooner than under its real one. The subject's
// override may be nil.
func (l *Limit) Resting(b *Bucket, o *Override, into *Rule) {
	*into = Rule{Limit: l, Rate: b.Rate, Capacity: max(l.largest(0), 1), StartsOn: l.Rules[0].StartsOn, pacing: slowest}
	if n := len(l.eras); n > 0 && l.eras[n-1].awaits(b) {
		into.Rate = l.eras[n-1].rateFor(l.Algorithm, b.Rate)
	}
	if into.Rate.Period == 0 { // It never counted anything.
		into.Rate = Rate{Count: 1, Period: MinPeriod}
	}
	if o != nil {
		into.Capacity = max(into.Capacity, o.Capacity, o.Rate.Count)
		if o.StartsOn != 0 {
			into.StartsOn = o.StartsOn
		}
		if o.Rate.Period != 0 {
			into.Rate = l.Algorithm.stricter(into.Rate, o.Rate)
		}
	}
}

// Unvaried returns the rule for an operator's change to b that names no variant. It
// keeps b's own rate, so that the change forgives nothing. With repriced set, a rate
// that the policy does not have was an override's, and gives way to the strictest.
func (r *Rule) Unvaried(b *Bucket, o *Override, repriced bool) *Rule {
	if r.VariantID != 0 || b.At == 0 || o != nil && o.Rate.Period != 0 {
		return r
	}
	resting := new(Rule)
	if r.Limit.Resting(b, o, resting); repriced && !slices.Contains(r.Limit.rates(), resting.Rate) {
		return r.Crowded(Rate{})
	}
	resting.pacing = unvaried
	return resting
}

// Crowded returns r for an overflow bucket. Subjects of every variant share that
// one, so it runs at the slowest rate: a fast variant must not refill it for a
// slow one.
func (r *Rule) Crowded(current Rate) *Rule {
	if r.Limit.Algorithm == Concurrency {
		return r
	}
	rate := r.Rate
	if r.Limit.Algorithm.Refills() {
		if rate = r.Limit.slowest(rate); r.FromCaller && current.Period != 0 {
			rate = rate.slower(current)
		}
	} else {
		for _, other := range r.Limit.Rules {
			rate.Period = max(rate.Period, other.Rate.Period, current.Period)
		}
	}
	if rate == r.Rate && !r.Limit.Paced() {
		return r
	}
	own := r.atSlowest()
	own.Rate = rate
	return own
}
