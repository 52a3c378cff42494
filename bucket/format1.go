package bucket

import "slices"

// All that only data format 1 needs of this package. Its records have no Mark and no Past, so
// their rule is told from their rate. A region that has yet to rise above feature level 1 must
// go on writing such records: there a bucket has a mark only while it is being advanced, and a
// change of period still replaces its one count.

// KeepFormat1 says whether l's buckets must stay ones that format 1 can hold. It may be
// turned off while l is in use.
func (l *Limit) KeepFormat1(keep bool) { l.format1.Store(keep) }

// NeedsFormat2 reports whether b has anything that format 1 cannot hold.
func (b *Bucket) NeedsFormat2() bool {
	return b.Under != Mark{} || b.Past != nil || b.HasCreditDetails()
}

// InFormat1 returns b without that, for a region that cannot read it.
func (b *Bucket) InFormat1() Bucket {
	plain := *b
	plain.Under, plain.Past = Mark{}, nil
	if b.HasCreditDetails() {
		plain.Credits = slices.Clone(b.Credits)
		for i := range plain.Credits {
			plain.Credits[i].CreditDetails = CreditDetails{}
		}
	}
	return plain
}

// addMark gives a mark to a bucket that has none, by a guess in which r, the check's rule, is the
// favourite.
func (b *Bucket) addMark(r *Rule) {
	if b.Under.Flags&marked != 0 {
		return
	}
	b.Under = r.Limit.guessParams(&b.Level, r).Mark
	if r.Limit.format1.Load() {
		b.Under.Flags |= inFormat1
	}
}

// dropMarkInFormat1 undoes addMark in a region that still writes format 1.
func (b *Bucket) dropMarkInFormat1() {
	if b.Under.Flags&inFormat1 != 0 {
		b.Under = Mark{}
	}
}

// guessParams returns the params that a record of format 1 was most likely written under. The rule of
// the check at hand, which may be nil, is the likeliest if it fits.
func (l *Limit) guessParams(record *Level, atHand *Rule) params {
	fits := func(t params) bool {
		return t.rate == record.Rate && (l.Algorithm != FixedWindow || t.rate.Period != Month ||
			l.windowEnd(record.At, Month, int(t.StartsOn)) == Instant(record.Rest))
	}
	if atHand != nil && !atHand.resting && fits(atHand.params()) {
		return atHand.params()
	}
	guess := params{record.Rate, Mark{Capacity: record.Rate.Count, Zone: l.zoneHash(), Flags: marked | notInPolicy}}
	if l.Algorithm == FixedWindow && record.Rate.Period == Month {
		offset, _ := l.zoneAt(Instant(record.Rest))
		guess.StartsOn = uint8(Instant(record.Rest).Add(offset).Time().Day())
	}
	if l.CallerRate { // A caller's rate could be mistaken for a variant's.
		return guess
	}
	// An owner may have heard of a change of policy late.
	for _, rules := range [...][]params{l.rulesAt(record.At), l.rulesAt(record.At.Add(-changeGrace))} {
		if slices.ContainsFunc(rules, fits) {
			return l.strictestOf(rules, fits)
		}
	}
	return guess
}

// strictestOf chooses among the variants that had one rate: the one under which what was used
// now counts for longest, with the largest capacity of them all.
func (l *Limit) strictestOf(rules []params, fits func(params) bool) (chosen params) {
	var chosenRate Rate
	for _, t := range rules {
		if !fits(t) {
			continue
		}
		rate := t.updatedTo(l.Rule(t.Variant).params()).rate
		if !chosen.has(marked) {
			chosen, chosenRate = t, rate
			continue
		}
		if l.Algorithm.stricter(chosenRate, rate) != chosenRate {
			chosen.Variant, chosenRate = t.Variant, rate
		}
		chosen.Capacity = max(chosen.Capacity, t.Capacity)
		if l.Paced() {
			chosen.Flags |= notInPolicy // They may differ in how far demand moves them.
		}
	}
	chosen.Zone = l.zoneHash()
	return chosen
}
