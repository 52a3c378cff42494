package bucket

// A token or leaky bucket that moves to a smaller, slower rule may be far past the new burst
// through no fault of its subject: 5,000 used under 10000/hour would take 82 hours to drain at
// 60/hour. So the excess, which is what was within the old burst and is above the new, drains
// first and at the faster rate. It stays in Used until it has, so moving back gives nothing
// back. Debt was never within a burst, and drains at the new rate.

// spareExcess notes the excess of a bucket that is about to move to other terms. The progress
// towards the next unit goes with whichever drains first, or frequent moves would lose it all.
func (b *Bucket) spareExcess(next terms) {
	old := b.terms()
	lawful, fastest := min(b.Used, old.Capacity), old.rate
	if b.Past != nil && b.Past.Excess.Used > 0 {
		excess := b.Past.Excess
		lawful, fastest = old.Capacity+excess.Used, excess.Rate
		b.Rest = max(b.Rest, progressAt(b.Rate, &excess))
		b.edit().Excess = Level{}
	}
	if lawful > next.Capacity && !old.has(unnamed) && !next.has(unnamed) && fastest.slower(next.rate) != fastest {
		b.edit().Excess = Level{Used: lawful - next.Capacity, Rest: progressAt(fastest, &b.Level), Rate: fastest}
		b.Rest = 0
	}
	b.tidy()
}

// excessScales is how an excess's time is stretched. Demand and conduct may slow it, and never
// hasten it: their range was set for the new rate.
func (b *Bucket) excessScales(r *Rule, t Instant) (Scale, Instant) {
	scheduled, _ := r.Limit.scheduledAt(t)
	scale, until := b.scaleAt(r, t)
	return min(scale, scheduled), until
}

// excessDrained returns when no more than most of b's excess is left.
func (b *Bucket) excessDrained(r *Rule, most Units) Instant {
	scales := func(t Instant) (Scale, Instant) { return b.excessScales(r, t) }
	return afterStretched(scales, b.At, tokens{}.wait(Tally{Level: b.Past.Excess}, most))
}

// drainExcess moves b on until its excess is gone, but no further than a time.
func (b *Bucket) drainExcess(r *Rule, to Instant) {
	excess := b.Past.Excess
	if gone := b.excessDrained(r, 0); gone <= to {
		to, excess = gone, Level{}
	} else {
		scales := func(t Instant) (Scale, Instant) { return b.excessScales(r, t) }
		excess.refill(stretched(scales, b.At, to, Never.Sub(0)), 0)
	}
	b.addTokens(excess.Used - b.Past.Excess.Used)
	b.At = to
	b.edit().Excess = excess
}

// untilWithExcess is until for a bucket that has an excess.
func (b *Bucket) untilWithExcess(r *Rule, most Units) Instant {
	if left := b.Past.Excess.Used - (b.Used - most); left >= 0 {
		return b.excessDrained(r, left)
	}
	after := *b
	after.drainExcess(r, Never-1)
	return after.until(r, most)
}
