package bucket

// fixedWindow counts Used until its window ends, at the instant Rest.
type fixedWindow struct{}

func (fixedWindow) elapse(t Tally, r *Rule, to Instant) Tally {
	t.At = to
	if to >= Instant(t.Rest) {
		t.Used, t.Rest = 0, int64(r.Limit.windowEnd(to, t.Rate.Period, int(t.Under.StartsOn)))
	}
	return t
}

// retune finds the end again even at the same rate: the billing day may have changed.
func (fixedWindow) retune(t Tally, r *Rule, rate Rate) Tally {
	t.Rate, t.Rest = rate, int64(r.Limit.windowEnd(t.At, rate.Period, int(t.Under.StartsOn)))
	return t
}

func (fixedWindow) used(t Tally, _ *Rule) Units { return t.Used }
func (fixedWindow) add(t Tally, n Units) Tally  { t.Used = t.Used.plus(n); return t }
func (c fixedWindow) merge(t, u Tally) Tally    { return c.add(t, u.Used) }

func (c fixedWindow) dropOldest(t Tally, _ *Rule, n Units) Tally { return c.add(t, -n) }

func (fixedWindow) until(t Tally, _ *Rule, most Units) Instant {
	if t.Used <= most {
		return t.At
	}
	return Instant(t.Rest)
}

// shift finds the end again, since windows are on the clock. A record of format 1 has no billing day.
func (fixedWindow) shift(t Tally, r *Rule, _ Instant) Tally {
	startsOn := int(t.Under.StartsOn)
	if t.Under.Flags&marked == 0 {
		startsOn = r.StartsOn
	}
	t.Rest = int64(r.Limit.windowEnd(t.At, t.Rate.Period, startsOn))
	return t
}
