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
	// notInPolicy says that the numbers are no variant's. They are a lease's, an overflow
	// bucket's, or those of a record of format 1 that fits no rule.
	notInPolicy
	// inFormat1 says that the bucket must stay one that format 1 can hold. It is never stored.
	inFormat1
)

// params are the numbers of a rule that a bucket runs by between checks. A record stores them.
type params struct {
	rate Rate
	Mark
}

func (l *Level) params() params { return params{l.Rate, l.Under} }

func (r *Rule) params() params {
	return params{r.Rate, Mark{
		Capacity: r.Capacity, Variant: r.VariantID, Zone: r.Limit.zoneHash(), StartsOn: uint8(r.StartsOn), Flags: marked | r.flags,
	}}
}

func (t *params) has(flags MarkFlags) bool { return t.Flags&flags != 0 }

// counts is Rule.counts.
func (t *params) counts() bool { return t.Capacity > 0 }

// updatedTo returns t with the numbers that its variant has now, except for those that are the subject's
// own, from an override or a caller. If the variant has become unlimited or zero, t stays as it is,
// because what was used must still come back at some rate.
func (t params) updatedTo(variant params) params {
	if !variant.counts() {
		return t
	}
	t.Variant = variant.Variant
	if !t.has(ownRate | callersRate) {
		t.rate = variant.rate
	}
	if !t.has(ownRate | callersRate | ownCapacity) {
		t.Capacity = variant.Capacity
	}
	if !t.has(ownDay) {
		t.StartsOn = variant.StartsOn
	}
	return t
}

// switchTo puts b under r, from b's own time. A rule of zero, such as a block, leaves b under its old rule,
// so that what was used before the block goes on refilling during it.
func (b *Bucket) switchTo(r *Rule) {
	if r.resting || !r.counts() {
		return
	}
	if next := r.params(); next != b.params() {
		b.setParams(r, next)
	}
	if b.overrideEnds() != r.overrideEnds && b.Under.Flags&inFormat1 == 0 {
		b.editPast().OverrideEnds = r.overrideEnds
		b.dropEmptyPast()
	}
}

// setParams makes b run by other params from its own time. Of r it uses only the limit.
func (b *Bucket) setParams(r *Rule, next params) {
	old := b.params()
	next.Flags |= old.Flags & inFormat1
	switch algorithm := r.Limit.Algorithm; {
	case old.has(inFormat1), algorithm == Concurrency:
	case algorithm.Refills():
		b.noteExcess(next)
	case !old.sameWindows(next):
		b.changePeriod(r, next)
		return
	}
	b.Tally = r.retuned(b.Tally, next)
}

// retuned returns t under other params. What was used stays used.
func (r *Rule) retuned(t Tally, next params) Tally {
	t.Under = next.Mark
	return r.counter().retune(t, r, next.rate)
}

// overrideEnds returns when the override that b runs by ends, or zero.
func (b *Bucket) overrideEnds() Instant {
	if b.Past == nil {
		return 0
	}
	return b.Past.OverrideEnds
}

// endOverrideBy puts b back under its variant if its override ends by the given time. Otherwise an
// override of 1/s for two seconds would go on refilling a monthly quota until the subject's next check.
func (b *Bucket) endOverrideBy(r *Rule, to Instant) {
	at := b.overrideEnds()
	if at == 0 || at > to {
		return
	}
	b.elapseUnderOneRule(r, at)
	plain := b.params()
	plain.Flags &^= ownRate | ownCapacity | ownDay
	b.setParams(r, plain.updatedTo(variantIn(r.Limit.rulesAt(b.At), plain.Variant)))
	b.editPast().OverrideEnds = 0
	b.dropEmptyPast()
}

// lastParams returns the params that b was last under, as the changes of policy since have updated them.
func (l *Limit) lastParams(b *Bucket) params {
	t := b.params()
	if !t.has(marked) {
		t = l.guessParams(&b.Level, nil)
	}
	for _, e := range l.changesAfter(b.At) {
		if e.pendingFor(l.Algorithm, t, b.At) {
			t = e.paramsAfter(l.Algorithm, t)
		}
	}
	return t
}

// Resting fills in a rule for looking at b when there is no check to say which variant applies, as in a
// sweep. Advancing b under it changes b's rule to no other. It errs toward keeping use: b is full no
// sooner than under its real rule, and the capacity is the largest that b could have. The subject's
// override may be nil.
func (l *Limit) Resting(b *Bucket, o *Override, into *Rule) {
	t := l.lastParams(b)
	*into = Rule{
		Limit: l, VariantID: t.Variant, Rate: t.rate, Capacity: max(l.largest(t.Capacity), 1), StartsOn: int(t.StartsOn),
		pacing: slowest, resting: true,
	}
	if into.Rate.Period == 0 { // It never counted anything.
		into.Rate = Rate{Count: 1, Period: MinPeriod}
	}
	if own := o.NumbersAlone(); own != nil {
		into.Capacity = max(into.Capacity, own.Capacity, own.Rate.Count)
	}
}

// Likeliest is Resting with the capacity of the rule that b was last under, for showing how
// full it is.
func (l *Limit) Likeliest(b *Bucket, o *Override, into *Rule) {
	l.Resting(b, o, into)
	into.pacing = unvaried
	o = o.NumbersAlone()
	switch t := l.lastParams(b); {
	case o != nil && o.Capacity > 0:
		into.Capacity = o.Capacity
	case o != nil && o.Rate.Count > 0:
		into.Capacity = o.Rate.Count
	case t.counts():
		into.Capacity = t.Capacity
	}
}

// Unvaried returns the rule under which an operator's change, such as a grant, is made to b. An operator
// often leaves out the attributes that select a variant, and r is then the limit's own rule. Moving b to
// that could forgive use, so the rule is the one that b was last under instead.
//
// o is the subject's override, or nil. With repriced set, the change is the setting or deleting of o.
func (r *Rule) Unvaried(b *Bucket, o *Override, repriced bool) *Rule {
	o = o.NumbersAlone()
	counting := r.Counting(o)
	if r.VariantID != 0 || b.At == 0 || counting == nil {
		return counting
	}
	l := r.Limit
	t := l.lastParams(b)
	givesRate := o != nil && o.Rate.Period != 0
	switch {
	case givesRate, repriced && !t.has(callersRate|notInPolicy):
		return l.Rule(t.Variant).Counting(o)
	case repriced && t.has(notInPolicy):
		return counting.strictest(Rate{}) // Its rate may have been the override's.
	}
	resting := new(Rule)
	l.Likeliest(b, o, resting)
	return resting
}
