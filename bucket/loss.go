package bucket

import (
	"iter"
	"slices"
)

// Lose charges b for an owner that was lost at the given time. That owner may have admitted up to an
// allowance of units that the log does not show, so b is charged the whole allowance, but not past empty:
// the owner could not have admitted more than the capacity. With a capacity of 100, a record of 30 used
// and an allowance of 10, b has 40 used. With a record of 95, it has 100.
//
// "Empty" is by the largest capacity of any variant, and of any policy since b was recorded, because the
// owner may have admitted under that one. Holds are not subtracted, because the owner may have given them
// back and admitted more. Credit is never touched, because an owner logs before it spends any.
func (b *Bucket) Lose(r *Rule, at Instant, allowance Units) {
	capacity := r.Limit.largest(max(r.peakCapacity(), b.Under.Capacity))
	for _, e := range r.Limit.changes {
		if e.since.Add(changeGrace) > b.At {
			capacity = max(capacity, e.capacityBefore)
		}
	}
	b.advanceKeepingRule(r, at)
	b.Tally = r.lose(b.Tally, allowance, capacity)
	b.noteUnproven(r.Limit, min(allowance, b.Used))
	if b.Past == nil {
		return
	}
	p := b.editPast()
	for i := range p.Periods {
		p.Periods[i].Tally = r.lose(p.Periods[i].Tally, allowance, capacity)
	}
	if floor := &p.Dropped; floor.Units > 0 { // The owner may have admitted under a count that it stands for.
		floor.Units = max(floor.Units, min(floor.Units.plus(allowance), capacity))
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

// Lost returns the most of what b counts under r that was charged for lost owners, and not used by its
// subject. It is derived, since a loss is charged to every bucket: it is what a bucket that nobody has
// touched would count of the losses since b was last reset. So it drains first in a bucket that refills,
// and ends with its window. A bucket that had less than an allowance left was charged less than this.
func (b *Bucket) Lost(r *Rule, losses []Loss) Units {
	if r.Bucketless() {
		return 0
	}
	var untouched Bucket
	for _, loss := range losses {
		if b.Past == nil || loss.At > b.Past.Forgiven {
			untouched.Lose(r, loss.At, loss.Allowance)
		}
	}
	untouched.Advance(r, b.At)
	return min(untouched.Counted(r), b.Counted(r))
}

// ForgiveLosses notes that b is being reset, so that Lost leaves out the losses so far. It needs format 2.
func (b *Bucket) ForgiveLosses() { b.editPast().Forgiven = b.At }

// Outlived reports whether some losses have stopped mattering to buckets that have no record. Each of
// those is charged for every loss when it is first used, so the losses must be kept until such a bucket
// would be full again, under every rule that the lost units could have been admitted under.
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

// formerWindows returns a rule for each window of an earlier policy that could still count at some time.
// If a limit went from 1000/month to 1000/s, a rollback would bring the month back, losses and all.
func (l *Limit) formerWindows(at Instant) (rules []*Rule) {
	if l.Algorithm.Refills() {
		return nil
	}
	var seen []params
	for _, e := range slices.Backward(l.changes) {
		for _, t := range e.before {
			if !t.counts() || e.since.Add(changeGrace).Add(2*t.rate.Period) < at || slices.ContainsFunc(seen, t.sameWindows) {
				continue
			}
			seen = append(seen, t)
			rules = append(rules, &Rule{Limit: l, Rate: t.rate, Capacity: t.Capacity, StartsOn: int(t.StartsOn), flags: ownRate | ownDay})
		}
	}
	return rules
}

// Allowance returns how many units an owner may admit under r without logging them. It is zero for a
// subject whose own rate is slower than all of the policy's, such as an override of 10/month under a limit
// of 100/s. A loss is forgotten once the policy's rules have refilled it (see Outlived), which would be
// too soon for that subject.
func (r *Rule) Allowance() Units {
	if r.noAllowance {
		return 0
	}
	return r.Limit.BucketAllowance()
}

// withAllowanceChecked sets noAllowance on a rule that an override or a caller has changed.
func (r *Rule) withAllowanceChecked() *Rule {
	r.noAllowance = !slices.ContainsFunc(r.Limit.Rules, func(own *Rule) bool {
		if r.Limit.Algorithm.Refills() {
			return own.counts() && own.Rate.slower(r.Rate) == own.Rate
		}
		return own.counts() && own.Rate.Period == r.Rate.Period && own.StartsOn == r.StartsOn
	})
	return r
}
