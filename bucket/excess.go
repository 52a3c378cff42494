package bucket

// A token or leaky bucket that moves to a smaller, slower rule may be far past the new burst
// through no fault of its subject: 5,000 used under 10000/hour would take 82 hours to drain at
// 60/hour. So the excess, which is what was within the old burst and is above the new, drains
// first and at the faster rate. It stays in Used until it has, so moving back gives nothing
// back. Debt was never within a burst, and drains at the new rate. A bucket that moves to a larger rule
// remembers how much that was, or two seconds under such a rule would turn it all into an excess.

// noteExcess works out the excess of a bucket that is about to get other params. The progress towards the
// next unit moves to the excess, which drains first. If it were dropped, a subject that changes rule at
// every check would never refill.
func (b *Bucket) noteExcess(next params) {
	old := b.params()
	lawful, fastest := min(b.Used, old.Capacity), old.rate
	if b.Past != nil && b.Past.Excess.Used > 0 {
		excess := b.Past.Excess
		lawful, fastest = old.Capacity+excess.Used, excess.Rate
		b.Rest = max(b.Rest, progressAt(b.Rate, &excess))
		b.editPast().Excess = Level{}
	}
	if b.Past != nil && b.Past.Debt > 0 {
		lawful = min(lawful, b.Used-b.Past.Debt)
	}
	inPolicy := !old.has(notInPolicy) && !next.has(notInPolicy)
	if inPolicy && b.Used > lawful && next.Capacity > lawful {
		b.editPast().Debt = b.Used - lawful
	}
	if inPolicy && lawful > next.Capacity && fastest.slower(next.rate) != fastest {
		b.editPast().Excess = Level{Used: lawful - next.Capacity, Rest: progressAt(fastest, &b.Level), Rate: fastest}
		b.Rest = 0
	}
	b.dropEmptyPast()
}

// payOffDebt follows anything that lowers Used.
func (b *Bucket) payOffDebt() {
	if b.Past.Debt > b.Used {
		b.editPast().Debt = b.Used
	}
}

// excessScales is scaleAt for an excess. A schedule, an adaptive rate or a reputation may slow its drain.
// They may have been chosen for the new rate and not for the old, faster one, so they do not speed that up:
// a schedule raises it only as far as it raises the new rate.
func (b *Bucket) excessScales(r *Rule, t Instant) (Scale, Instant) {
	scheduled, _ := r.Limit.scheduledAt(t)
	scale, until := b.scaleAt(r, t)
	scale = min(scale, scheduled)
	if scale > Unscaled {
		scale = min(scale, max(Unscaled, b.Past.Excess.Rate.scaleToMatch(b.Rate, scale)))
	}
	return scale, until
}

// scaleToMatch returns the least scale under which r is as fast as another rate is under its own.
func (r Rate) scaleToMatch(other Rate, otherScale Scale) Scale {
	scaledCount := mulDivUp(int64(other.Count), int64(otherScale), 0, 1)
	inPeriod := mulDivUp(scaledCount, int64(r.Period), 0, int64(other.Period))
	return Scale(mulDivUp(inPeriod, 1, 0, int64(r.Count)))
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
	b.editPast().Excess = excess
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
