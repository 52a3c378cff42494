package history

import (
	"cmp"
	"slices"
	"time"
)

// tenure is a time in which draws of one variant may have met one set of numbers: a
// revision's, as an override and the schedule change them.
type tenure struct {
	span
	variant string
	numbers
	calendar calendar
	cost     int64
	// slowest and fastest are the rate at the schedule's extremes.
	slowest, fastest rate
	// Under either of these a check leaves the bucket alone. The numbers are then
	// those that the bucket goes on under.
	blocked, unlimited bool
	// overridden says that the allowance may be zero: a subject whose units count for
	// longer than the policy's has none.
	overridden bool
}

type tenures []tenure

// tenuresOf returns all the numbers that a subject with these overrides may have met.
func (t *timeline) tenuresOf(l *Limit, overrides []overriding) (all tenures) {
	variants := l.variantNames()
	for _, r := range l.Rules {
		// A change takes effect at a time read from some node's clock.
		inForce := span{r.From, cmp.Or(r.Until, Forever)}.widened(2 * t.Skew)
		if r.From <= 0 {
			inForce.from = -Forever
		}
		for _, scale := range t.scales(r.Schedule()) {
			for _, o := range overrides {
				s := inForce.within(scale.span).within(o.span)
				for i := 0; i < len(variants) && s.from < s.until; i++ {
					e := l.tenure(&r, variants[i], o.Override, scale.percent)
					e.span = s
					all = append(all, e)
				}
			}
		}
	}
	return all
}

// tenure works out the numbers of one variant, without their time.
func (l *Limit) tenure(r *Rule, variant string, o Override, percent int64) tenure {
	v := r.variant(variant)
	e := tenure{
		variant: variant, cost: cmp.Or(v.Cost, 1), blocked: o.Block, overridden: o != Override{},
		unlimited: v.Unlimited && o.Period == 0 && !o.Block,
	}
	if v.Unlimited {
		v = r.variant("")
	}
	if o.Period != 0 {
		v.Count, v.Period, v.Burst = o.Count, o.Period, 0
	}
	period := cmp.Or(v.Period, l.Period)
	scaled := func(percent int64) rate { return rate{units(v.Count) / 100 * amount(percent), period} }
	e.numbers = numbers{capacity: units(cmp.Or(o.Burst, v.Burst, v.Count)), allowance: units(r.Allowance)}
	switch {
	case l.Algorithm.refills():
		e.rate, e.slowest, e.fastest = scaled(percent), scaled(100), scaled(100)
		for _, s := range r.Schedule() {
			e.slowest = slower(e.slowest, scaled(s.Percent))
			e.fastest = faster(e.fastest, scaled(s.Percent))
		}
	case l.Algorithm.hasWindows():
		e.capacity = scaled(percent).count.floor()
		e.calendar.period = period
		if period == Month {
			e.calendar.billingDay = cmp.Or(o.StartsOn, v.StartsOn, 1)
		}
	}
	return e
}

// scale is a time in which a schedule may have stood at some percent.
type scale struct {
	span
	percent int64
}

// scales follows a schedule through the days of the history.
func (t *timeline) scales(schedule []Scaling) (all []scale) {
	if len(schedule) == 0 {
		return []scale{{always, 100}}
	}
	margin := day + 2*t.Skew
	for at := t.begin - margin; at <= t.end+margin; {
		clock := (time.Duration(t.Start.UnixNano()) + at) % day
		percent, lasts := int64(100), day
		for _, s := range slices.Backward(schedule) {
			if (clock-s.From+day)%day < (s.Until-s.From+day)%day {
				percent = s.Percent
			}
			for _, edge := range []time.Duration{s.From, s.Until} {
				lasts = min(lasts, (edge-clock+day-1)%day+1)
			}
		}
		all = append(all, scale{span{at, at + lasts}.widened(2 * t.Skew), percent})
		at += lasts
	}
	all[0].from = -Forever
	all[len(all)-1].until = Forever
	return all
}

func (all tenures) where(fits func(*tenure) bool) (some tenures) {
	for i := range all {
		if fits(&all[i]) {
			some = append(some, all[i])
		}
	}
	return some
}

// met returns those that a draw of a variant may have been decided by in s.
func (all tenures) met(variant string, s span) tenures {
	return all.where(func(e *tenure) bool { return e.variant == variant && e.overlaps(s) })
}

func (all tenures) in(c calendar) tenures {
	return all.where(func(e *tenure) bool { return e.calendar == c })
}

func (all tenures) calendars() (distinct []calendar) {
	for _, e := range all {
		if !slices.Contains(distinct, e.calendar) {
			distinct = append(distinct, e.calendar)
		}
	}
	return distinct
}

// calendar returns the one that they all have, or zero.
func (all tenures) calendar() calendar {
	if distinct := all.calendars(); len(distinct) == 1 {
		return distinct[0]
	}
	return calendar{}
}

// allCount reports whether an allowed call changes its bucket under each of them. A check
// that was allowed did not meet a block, but a charge is allowed even then.
func (all tenures) allCount(v Verb) bool {
	return !slices.ContainsFunc(all, func(e tenure) bool { return e.unlimited || e.blocked && v == Charge })
}

// allowance returns the largest in s.
func (all tenures) allowance(s span) (most amount) {
	for _, e := range all {
		if e.overlaps(s) {
			most = max(most, e.allowance)
		}
	}
	return most
}

// costs is the range of what a draw was multiplied by.
type costs struct{ least, most int64 }

func (all tenures) costs() costs {
	c := costs{least: maxCost}
	for _, e := range all {
		c = costs{min(c.least, e.cost), max(c.most, e.cost)}
	}
	return c
}

func (c costs) of(n int64) (least, most amount) { return units(n * c.least), units(n * c.most) }
