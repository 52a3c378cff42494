package history

import (
	"cmp"
	"slices"
	"time"
)

// touch is a time in which a call may have put its bucket under a variant.
type touch struct {
	span
	variant string
	// sure says that it did, and that no crash can have undone it.
	sure bool
}

// touch records what a call may have done to the variant that its bucket is under.
func (l *ledger) touch(t *timeline, c drawing, r *reservation) {
	o, variant := c.op, c.draw.Variant
	e := touch{span: o.span(), variant: variant}
	if o.Answer == Failed || o.Degraded || o.spansOwners() {
		e.until = max(t.delivered(o), t.released(o))
	} else {
		e.sure = l.reachedBucket(t, c)
	}
	l.touches = append(l.touches, e)
	// An operator need not name the variant, and a revision need not have it.
	if o.Verb >= Grant || slices.ContainsFunc(l.limit.Rules, func(r Rule) bool { return r.variant(variant).Name != variant }) {
		l.touches = append(l.touches, touch{span: e.span})
	}
	for i := 0; r != nil && i < len(r.amends); i++ {
		amended := span{r.amends[i].Call, t.delivered(r.amends[i])}
		l.touches = append(l.touches, touch{span: amended, variant: variant}, touch{span: amended})
	}
}

// reachedBucket reports whether a check that an owner answered surely put its bucket under
// its rule, and the log had time to hear of that.
func (l *ledger) reachedBucket(t *timeline, c drawing) bool {
	o := c.op
	_, troubled := t.trouble(span{o.Call, o.Return + t.Lag})
	switch {
	case o.Verb != Check && o.Verb != Reserve, troubled, t.mayForget(l.limit, o, o.Return):
		return false
	case !l.tenures.met(c.draw.Variant, o.span()).allCount(Charge):
		return false
	}
	return o.Answer == Allowed || len(o.Draws) == 1 && decidedSince(l.refusals, c) == o.Call
}

// nextTouch returns when the first sure touch after a time has ended.
func (l *ledger) nextTouch(after time.Duration) time.Duration {
	next := Forever
	for _, e := range l.touches {
		if e.sure && e.from > after {
			next = min(next, e.until)
		}
	}
	return next
}

// courseOf returns the rules that a bucket may have been under between its checks: those of
// the variant that it last met, with its override and the policy of each moment.
func (t *timeline) courseOf(l *ledger) rules {
	overrides := slices.Clone(l.overrides)
	for i := range overrides {
		// During a fault the bucket may not hear that its override was replaced, until its next check.
		o := &overrides[i]
		if _, troubled := t.trouble(span{o.until, o.until}.widened(2*t.Skew + t.Lag)); troubled {
			o.until = min(l.nextTouch(o.until)+2*t.Skew, o.life.until)
		}
	}
	all := t.tenuresOf(l.limit, overrides)
	variants := l.limit.variantNames()
	if len(variants) == 1 {
		return t.rulesOf(all, nil)
	}
	var course tenures
	for _, variant := range variants {
		for _, s := range t.timesUnder(l, variant) {
			for _, e := range all.met(variant, s) {
				e.span = e.within(s)
				course = append(course, e)
			}
		}
	}
	return t.rulesOf(course, nil)
}

// timesUnder returns when a bucket may have been under a variant. A fault may put it under
// any: a crash forgets moves, and a bucket without a record takes the rule of its next check.
func (t *timeline) timesUnder(l *ledger, variant string) (merged []span) {
	var all []span
	for _, e := range l.touches {
		if e.variant == variant {
			all = append(all, e.span)
		}
	}
	for _, trouble := range t.troubles {
		all = append(all, span{trouble.from - t.Lag, trouble.until})
	}
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	for _, s := range all {
		s = span{s.from, l.nextTouch(s.until)}.widened(2 * t.Skew)
		if last := len(merged) - 1; last >= 0 && s.from <= merged[last].until {
			merged[last].until = max(merged[last].until, s.until)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}
