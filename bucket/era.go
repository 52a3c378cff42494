package bucket

import (
	"slices"
	"time"
)

// An era is the time from one change of a limit's numbers to the next. Eras let a
// bucket that nobody touched refill at each rate for as long as it was in force.
type era struct {
	since Instant
	// before and after have each rule's terms, the limit's own first.
	before, after []terms
	// capacityBefore is the largest that the limit had until then.
	capacityBefore Units
	// scheduleBefore has the schedule and the zone that it had until then, and nothing else.
	scheduleBefore *Limit
}

// maxEras bounds the work of bringing a bucket up to date.
const maxEras = 32

// eraGrace is how late an owner may hear of a change: longer than its term.
const eraGrace = 3 * time.Second

// Follow records that l took the place of old at the given time. Call it before
// l is in use.
func (l *Limit) Follow(old *Limit, at Instant) {
	l.followSpans(old, at)
	l.eras = old.eras
	before, after := old.rules(), l.rules()
	if slices.Equal(before, after) && l.Zone.String() == old.Zone.String() && slices.Equal(l.Schedule, old.Schedule) {
		return
	}
	kept := old.eras[max(0, len(old.eras)-maxEras+1):]
	l.eras = append(slices.Clip(kept), era{
		since: at, before: before, after: after, capacityBefore: old.largest(0),
		scheduleBefore: &Limit{Schedule: old.Schedule, Zone: old.Zone},
	})
}

// rules returns the terms of l's rules, the limit's own first.
func (l *Limit) rules() []terms {
	if cached := l.ruleTerms.Load(); cached != nil {
		return *cached
	}
	all := make([]terms, len(l.Rules))
	for i, r := range l.Rules {
		all[i] = r.terms()
	}
	l.ruleTerms.Store(&all)
	return all
}

// rulesAt is rules under the policy that was in force at t.
func (l *Limit) rulesAt(t Instant) []terms {
	for i := range l.eras {
		if t < l.eras[i].since {
			return l.eras[i].before
		}
	}
	return l.rules()
}

// heirIn returns the terms of a variant, or the limit's own if there is no such variant.
func heirIn(rules []terms, id VariantID) terms {
	return rules[max(slices.IndexFunc(rules, func(t terms) bool { return t.Variant == id }), 0)]
}

// erasAfter returns the eras that a bucket last touched at t may have yet to enter: those that
// began later, and the one that had just begun.
func (l *Limit) erasAfter(t Instant) []era {
	first := len(l.eras)
	for first > 0 && l.eras[first-1].since > t {
		first--
	}
	if first > 0 && t < l.eras[first-1].since.Add(eraGrace) {
		first--
	}
	return l.eras[first:]
}

// awaits reports whether a bucket has yet to enter e, which is one of erasAfter: it was last
// touched before the change, or just after it by an owner that had not heard.
func (e *era) awaits(t terms, touched Instant) bool {
	switch {
	case touched < e.since:
		return true
	case t.has(unnamed):
		return !slices.ContainsFunc(e.after, func(rule terms) bool { return rule.rate == t.rate })
	}
	return t.following(heirIn(e.after, t.Variant)) != t
}

// successor returns what a bucket's terms become in e. Those of no variant get the strictest
// rate, unless some rule counts as they do.
func (e *era) successor(a Algorithm, t terms) terms {
	if !t.has(unnamed) {
		return t.following(heirIn(e.after, t.Variant))
	}
	alike := func(rule terms) bool { return rule.rate == t.rate || !a.Refills() && rule.rate.Period == t.rate.Period }
	if t.has(ownRate|callersRate) || slices.ContainsFunc(e.after, alike) {
		return t
	}
	for _, rule := range e.after {
		if rule.counts() {
			t.rate = a.stricter(t.rate, rule.rate)
		}
	}
	return t
}

// enterEras moves b through the changes of policy up to a time, as far as the last of them.
func (b *Bucket) enterEras(r *Rule, eras []era, to Instant) {
	touched := b.At
	for i := range eras {
		e := &eras[i]
		if e.since > to || !e.awaits(b.terms(), touched) {
			continue
		}
		b.lapseBy(r, e.since)
		b.flow(r, e.since)
		next := e.successor(r.Limit.Algorithm, b.terms())
		if next.has(unnamed) && i == len(eras)-1 && !r.resting && r.counts() {
			next = r.terms() // The rule at hand is the best sign of what it would have had.
		}
		b.move(r, next)
	}
}

// ChangedAt reports whether l's numbers last changed at t.
func (l *Limit) ChangedAt(t Instant) bool { return len(l.eras) > 0 && l.eras[len(l.eras)-1].since == t }

// EnterEra brings b past l's last change, for another region. That one heard of the change at
// another time, and must not go by its own. The subject's override may be nil.
func (l *Limit) EnterEra(b *Bucket, o *Override) {
	if eras := l.erasAfter(b.At); len(eras) > 0 && b.At != 0 {
		var rule Rule
		l.Resting(b, o, &rule)
		b.Advance(&rule, eras[len(eras)-1].since)
	}
}

// scheduledAt is ScaleAt under the policy that was in force at t.
func (l *Limit) scheduledAt(t Instant) (Scale, Instant) {
	then, ends := l, Never
	for i := len(l.eras) - 1; i >= 0 && t < l.eras[i].since; i-- {
		then, ends = l.eras[i].scheduleBefore, l.eras[i].since
	}
	scale, until := then.ScaleAt(t)
	return scale, min(until, ends)
}

// stricter returns the rate under which what was used counts for longer.
func (a Algorithm) stricter(r, s Rate) Rate {
	if a.Refills() {
		return r.slower(s)
	}
	if s.Period > r.Period {
		return s
	}
	return r
}
