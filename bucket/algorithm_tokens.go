package bucket

import "time"

// tokens is the token bucket, and the leaky bucket, which admits the same.
//
// It is short of exactly Used − Rest/Period units, with 0 ≤ Rest < Period: Rest
// is the progress towards the next whole unit. Carrying it is why frequent
// checks lose no refill.
//
// Most checks are of this kind, so Bucket changes its Level in place. Copying a tally
// through the interface would be a tenth of a decision.
type tokens struct{}

func (c tokens) elapse(t Tally, r *Rule, to Instant) Tally {
	elapsed := to.Sub(t.At)
	if t.Used > 0 && len(r.Limit.Schedule) > 0 {
		elapsed = stretched(r.Limit.ScaleAt, t.At, to, c.wait(t, 0))
	}
	t.refill(elapsed, to)
	return t
}

func (t *Level) refill(elapsed time.Duration, to Instant) {
	t.At = to
	if t.Used == 0 {
		return
	}
	refill, rest := mulDiv(int64(elapsed), int64(t.Rate.Count), t.Rest, int64(t.Rate.Period))
	if Units(refill) >= t.Used {
		t.Used, t.Rest = 0, 0
	} else {
		t.Used, t.Rest = t.Used-Units(refill), rest
	}
}

func (tokens) retune(t Tally, _ *Rule, rate Rate) Tally {
	t.Rest, t.Rate = progressAt(rate, &t.Level), rate
	return t
}

// progressAt returns a level's Rest as it is under another rate.
func progressAt(rate Rate, l *Level) int64 {
	if rate.Period == l.Rate.Period {
		return l.Rest
	}
	rest, _ := mulDiv(l.Rest, int64(rate.Period), 0, int64(l.Rate.Period))
	return rest
}

func (tokens) used(t Tally, _ *Rule) Units { return t.Used }

func (tokens) add(t Tally, n Units) Tally {
	t.addTokens(n)
	return t
}

func (t *Level) addTokens(n Units) {
	t.Used = t.Used.plus(n)
	if t.Used == 0 {
		t.Rest = 0
	}
}

func (c tokens) dropOldest(t Tally, _ *Rule, n Units) Tally { return c.add(t, -n) }

func (tokens) merge(t, u Tally) Tally {
	t.Used = t.Used.plus(u.Used)
	t.Rest += u.Rest - int64(t.Rate.Period)
	if t.Rest < 0 {
		t.Rest += int64(t.Rate.Period)
	} else {
		t.Used--
	}
	return t
}

// until is Never only without a refill. A debt may outlast the range of an Instant, and
// still ends.
func (c tokens) until(t Tally, r *Rule, most Units) Instant {
	at := r.Limit.after(t.At, c.wait(t, most))
	if t.Rate.Count > 0 {
		return min(at, Never-1)
	}
	return at
}

// wait is how long an unscaled refill takes to bring Used down to most.
func (tokens) wait(t Tally, most Units) time.Duration {
	switch period := int64(t.Rate.Period); {
	case t.Used <= most:
		return 0
	case t.Rate.Count == 0:
		return time.Duration(Never)
	default:
		return time.Duration(mulDivUp(int64(t.Used-most-1), period, period-t.Rest, int64(t.Rate.Count)))
	}
}

func (tokens) shift(t Tally, _ *Rule, _ Instant) Tally { return t }
