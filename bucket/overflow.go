package bucket

// Crowded returns the rule for a check under r that draws on an overflow bucket, which has run at the rate
// current so far. Subjects of every variant share that bucket. A token bucket therefore refills at the
// slowest of their rates, or a fast variant's checks would refill it for a slow one. A window needs no
// change, since it keeps a count for each period.
func (r *Rule) Crowded(current Rate) *Rule {
	if r.Limit.Algorithm.Refills() || r.Limit.format1.Load() {
		return r.strictest(current)
	}
	return r
}

// strictest returns r at the rate under which units count for longest, of its limit's rates
// and another, which may be zero.
func (r *Rule) strictest(current Rate) *Rule {
	l, rate := r.Limit, r.Rate
	switch {
	case l.Algorithm == Concurrency:
		return r
	case l.Algorithm.Refills():
		rate = l.slowest(rate)
		if r.FromCaller && current.Period != 0 {
			rate = rate.slower(current)
		}
	default:
		for _, other := range l.Rules {
			rate.Period = max(rate.Period, other.Rate.Period, current.Period)
		}
	}
	if rate == r.Rate && len(l.Rules) == 1 && !l.Paced() {
		return r
	}
	own := r.atSlowest()
	own.Rate, own.flags = rate, own.flags|notInPolicy
	return own
}
