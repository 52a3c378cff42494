package bucket

// anchoredWindow counts Used until the instant Rest, which is one period after the first of those
// units. A bucket with nothing used has no window open, so it is the same as one that was dropped.
//
// It has no allowance. A first hit that the log did not show would leave the next owner unsure
// when the window ends, and no charge for a loss could make up for that.
type anchoredWindow struct{}

func (anchoredWindow) elapse(t Tally, _ *Rule, to Instant) Tally {
	t.At = to
	if to >= Instant(t.Rest) {
		t.Used, t.Rest = 0, 0
	}
	return t
}

// retune keeps the window's start under a longer period. Under a shorter one that could end the
// window in the past and forgive its latest units, so it then lasts for up to a period more.
func (anchoredWindow) retune(t Tally, _ *Rule, rate Rate) Tally {
	if t.Used > 0 {
		end := Instant(t.Rest).Add(max(rate.Period-t.Rate.Period, 0))
		t.Rest = int64(min(end, t.At.Add(rate.Period)))
	}
	t.Rate = rate
	return t
}

func (anchoredWindow) used(t Tally, _ *Rule) Units { return t.Used }

func (anchoredWindow) add(t Tally, n Units) Tally {
	wasOpen := t.Used > 0
	t.Used = t.Used.plus(n)
	switch {
	case t.Used == 0:
		t.Rest = 0
	case !wasOpen:
		t.Rest = int64(t.At.Add(t.Rate.Period))
	}
	return t
}

// merge counts u's units in t's window if that is open, since they were all used before it ends.
func (c anchoredWindow) merge(t, u Tally) Tally {
	if t.Used == 0 {
		t.Used, t.Rest = u.Used, u.Rest
		return t
	}
	return c.add(t, u.Used)
}

func (c anchoredWindow) dropOldest(t Tally, _ *Rule, n Units) Tally { return c.add(t, -n) }

func (anchoredWindow) until(t Tally, r *Rule, most Units) Instant {
	return fixedWindow{}.until(t, r, most)
}

func (anchoredWindow) shift(t Tally, _ *Rule, by Instant) Tally {
	if t.Used > 0 {
		t.Rest += int64(by)
	}
	return t
}
