package bucket

import "time"

// slidingWindow counts Used in this clock-aligned window, plus Rest, the last
// window's count, weighted by how much of that is still within one period.
type slidingWindow struct{}

func (slidingWindow) elapse(t Tally, r *Rule, to Instant) Tally {
	switch end := r.windowEnd(t.At, t.Rate.Period); {
	case to < end:
	case to < r.windowEnd(end, t.Rate.Period):
		t.Used, t.Rest = 0, int64(t.Used)
	default:
		t.Used, t.Rest = 0, 0
	}
	t.At = to
	return t
}

// retune moves the last window's part into this one when the period changes,
// since its weight would be another under the new edges.
func (c slidingWindow) retune(t Tally, r *Rule, rate Rate) Tally {
	if rate.Period != t.Rate.Period {
		t.Used, t.Rest = c.used(t, r), 0
	}
	t.Rate = rate
	return t
}

func (slidingWindow) used(t Tally, r *Rule) Units {
	if t.Rest == 0 {
		return t.Used
	}
	overlap := min(r.windowEnd(t.At, t.Rate.Period).Sub(t.At), t.Rate.Period)
	return t.Used.plus(Units(mulDivUp(t.Rest, int64(overlap), 0, int64(t.Rate.Period))))
}

// add refunds from this window first, then from the last.
func (slidingWindow) add(t Tally, n Units) Tally {
	t.Used, t.Rest = t.Used.plus(n), int64(Units(t.Rest).plus(min(t.Used+n, 0)))
	return t
}

// dropOldest takes from the last window's part first, by its weight.
func (c slidingWindow) dropOldest(t Tally, r *Rule, n Units) Tally {
	fading := c.used(t, r) - t.Used
	if n < fading {
		t.Rest = mulDivUp(t.Rest, int64(fading-n), 0, int64(fading))
	} else {
		t.Used, t.Rest = t.Used.plus(fading-n), 0
	}
	return t
}

func (slidingWindow) merge(t, u Tally) Tally {
	t.Used, t.Rest = t.Used.plus(u.Used), int64(Units(t.Rest).plus(Units(u.Rest)))
	return t
}

func (c slidingWindow) until(t Tally, r *Rule, most Units) Instant {
	if c.used(t, r) <= most {
		return t.At
	}
	from, end := t.At, r.windowEnd(t.At, t.Rate.Period)
	fading, room := t.Rest, most-t.Used
	if room < 0 {
		from, end = end, r.windowEnd(end, t.Rate.Period)
		fading, room = int64(t.Used), most
	}
	overlap, _ := mulDiv(int64(room), int64(t.Rate.Period), 0, fading)
	return max(from, end.Add(-time.Duration(overlap)))
}

func (slidingWindow) shift(t Tally, _ *Rule, _ Instant) Tally { return t }
