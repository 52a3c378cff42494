package bucket

// A subject's rule can change: it fits another variant, gets or loses an override, or the
// policy changes. Its bucket says which rule it was last under, and runs by that one until
// something moves it. What a move does depends on the algorithm:
//
//   - A window keeps the old period's count beside the new one's (periods.go).
//   - A token or leaky bucket keeps its level, and refills at the new rate (excess.go).

// Mark says which rule a bucket was last under. With Level.Rate it has all of that rule that
// matters between checks. It is zero in a record of format 1.
type Mark struct {
	Capacity Units
	Variant  VariantID
	// Zone is a hash of the time zone that placed a window's edges.
	Zone     uint16
	StartsOn uint8
	Flags    MarkFlags
}

// MarkFlags say where a mark's numbers came from. The values are stored.
type MarkFlags uint8

const (
	// marked is set in every mark.
	marked MarkFlags = 1 << iota
	// The subject's own numbers, which a change of policy leaves alone. The first three are
	// an override's.
	ownRate
	ownCapacity
	ownDay
	callersRate
	// unnamed says that the rule is none of the policy's: a lease's, or an overflow bucket's.
	unnamed
	// inFormat1 says that the bucket must stay one that format 1 can hold. It is never stored.
	inFormat1
)

// terms are the numbers that a bucket runs by.
type terms struct {
	rate Rate
	Mark
}

func (l *Level) terms() terms { return terms{l.Rate, l.Under} }

func (r *Rule) terms() terms {
	return terms{r.Rate, Mark{
		Capacity: r.Capacity, Variant: r.VariantID, Zone: r.Limit.zoneHash(), StartsOn: uint8(r.StartsOn), Flags: marked | r.flags,
	}}
}

func (t *terms) has(flags MarkFlags) bool { return t.Flags&flags != 0 }

// counts is Rule.counts.
func (t *terms) counts() bool { return t.Capacity > 0 }

// following returns t once its variant has become heir. It keeps the subject's own numbers.
// A variant that now blocks, or is unlimited, leaves t as it is: what was used must still
// come back.
func (t terms) following(heir terms) terms {
	if !heir.counts() {
		return t
	}
	t.Variant = heir.Variant
	if !t.has(ownRate | callersRate) {
		t.rate = heir.rate
	}
	if !t.has(ownRate | callersRate | ownCapacity) {
		t.Capacity = heir.Capacity
	}
	if !t.has(ownDay) {
		t.StartsOn = heir.StartsOn
	}
	return t
}

// enter puts b under r, from b's own time. A rule that blocks moves nothing, so that a block
// does not also stop the refill of what was used before it.
func (b *Bucket) enter(r *Rule) {
	if r.resting || !r.counts() {
		return
	}
	if next := r.terms(); next != b.terms() {
		b.move(r, next)
	}
	if b.lapses() != r.lapses && b.Under.Flags&inFormat1 == 0 {
		b.edit().Lapses = r.lapses
		b.tidy()
	}
}

// move makes b run by other terms from its own time. The rule gives only the limit.
func (b *Bucket) move(r *Rule, next terms) {
	old := b.terms()
	next.Flags |= old.Flags & inFormat1
	switch algorithm := r.Limit.Algorithm; {
	case old.has(inFormat1), algorithm == Concurrency:
	case algorithm.Refills():
		b.spareExcess(next)
	case !old.sameWindows(next):
		b.changePeriod(r, next)
		return
	}
	b.Tally = r.retuned(b.Tally, next)
}

// retuned returns t under other terms. What was used stays used.
func (r *Rule) retuned(t Tally, next terms) Tally {
	t.Under = next.Mark
	return r.counter().retune(t, r, next.rate)
}

// lapses returns when the override that b runs by ends, or zero.
func (b *Bucket) lapses() Instant {
	if b.Past == nil {
		return 0
	}
	return b.Past.Lapses
}

// lapseBy puts b back under its variant if its override ends by the given time. Otherwise a
// fast override of two seconds would refill an idle bucket for ever.
func (b *Bucket) lapseBy(r *Rule, to Instant) {
	at := b.lapses()
	if at == 0 || at > to {
		return
	}
	b.flow(r, at)
	plain := b.terms()
	plain.Flags &^= ownRate | ownCapacity | ownDay
	b.move(r, plain.following(heirIn(r.Limit.rulesAt(b.At), plain.Variant)))
	b.edit().Lapses = 0
	b.tidy()
}

// lastTerms returns the terms that b would run by under the policy in force, if nothing else
// moved it.
func (l *Limit) lastTerms(b *Bucket) terms {
	t := b.terms()
	if !t.has(marked) {
		t = l.guess(&b.Level, nil)
	}
	for _, e := range l.erasAfter(b.At) {
		if e.awaits(t, b.At) {
			t = e.successor(l.Algorithm, t)
		}
	}
	return t
}

// Resting makes into a rule for looking at b between checks. It moves b to no other rule.
// Under it b is full no sooner than under its real one, and its capacity is the largest that
// b could have. The subject's override may be nil.
func (l *Limit) Resting(b *Bucket, o *Override, into *Rule) {
	t := l.lastTerms(b)
	*into = Rule{
		Limit: l, VariantID: t.Variant, Rate: t.rate, Capacity: max(l.largest(t.Capacity), 1), StartsOn: int(t.StartsOn),
		pacing: slowest, resting: true,
	}
	if into.Rate.Period == 0 { // It never counted anything.
		into.Rate = Rate{Count: 1, Period: MinPeriod}
	}
	if o != nil {
		into.Capacity = max(into.Capacity, o.Capacity, o.Rate.Count)
	}
}

// Likeliest is Resting with the capacity of the rule that b was last under, for showing how
// full it is.
func (l *Limit) Likeliest(b *Bucket, o *Override, into *Rule) {
	l.Resting(b, o, into)
	into.pacing = unvaried
	switch t := l.lastTerms(b); {
	case o != nil && o.Capacity > 0:
		into.Capacity = o.Capacity
	case o != nil && o.Rate.Count > 0:
		into.Capacity = o.Rate.Count
	case t.counts():
		into.Capacity = t.Capacity
	}
}

// Unvaried is Counting for an operator's change to b. If r is no variant's, the operator named
// none, and the rule is the one that b was last under, so that the change forgives nothing.
// With repriced set, the change is to the subject's override, which is now o, or nil.
func (r *Rule) Unvaried(b *Bucket, o *Override, repriced bool) *Rule {
	counting := r.Counting(o)
	if r.VariantID != 0 || b.At == 0 || counting == nil {
		return counting
	}
	l := r.Limit
	t := l.lastTerms(b)
	givesRate := o != nil && o.Rate.Period != 0
	switch {
	case givesRate, repriced && !t.has(callersRate|unnamed):
		return l.Rule(t.Variant).Counting(o)
	case repriced && t.has(unnamed):
		return counting.strictest(Rate{}) // Its rate may have been the override's.
	}
	resting := new(Rule)
	l.Likeliest(b, o, resting)
	return resting
}
