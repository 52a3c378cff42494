package bucket

import (
	"slices"
	"time"
)

// A policyChange is one change of a limit's numbers. Applying a policy touches no bucket. Instead the
// limit remembers its changes, and each bucket goes through those that it missed when it is next advanced.
// If 10/s became 100/s at noon, a bucket last touched at 11:59 refills for a minute at 10/s, and then at
// 100/s.
type policyChange struct {
	since Instant
	// before and after have each rule's params, the limit's own first.
	before, after []params
	// capacityBefore is the largest that the limit had until then.
	capacityBefore Units
	// scheduleBefore has the schedule and the zone that it had until then, and nothing else.
	scheduleBefore *Limit
	// merged says that it stands for several old changes, of which since is the last. before then has the
	// strictest that each rule ever was, and a bucket that missed them runs by that until since.
	merged bool
}

// maxChanges bounds the work of bringing a bucket up to date.
const maxChanges = 32

// changeGrace is how late an owner may hear of a change: longer than its term.
const changeGrace = 3 * time.Second

// Follow records that l took the place of old at the given time. Call it before l is in use.
func (l *Limit) Follow(old *Limit, at Instant) {
	l.followSpans(old, at)
	l.changes = old.changes
	before, after := old.rules(), l.rules()
	if slices.Equal(before, after) && l.Zone.String() == old.Zone.String() && slices.Equal(l.Schedule, old.Schedule) {
		return
	}
	kept := old.changes
	if len(kept) >= maxChanges {
		kept = append([]policyChange{l.merge(kept[:2])}, kept[2:]...)
	}
	l.changes = append(slices.Clip(kept), policyChange{
		since: at, before: before, after: after, capacityBefore: old.largest(0),
		scheduleBefore: &Limit{Schedule: old.Schedule, Zone: old.Zone},
	})
}

// rules returns the params of l's rules, the limit's own first.
func (l *Limit) rules() []params {
	if cached := l.ruleParams.Load(); cached != nil {
		return *cached
	}
	all := make([]params, len(l.Rules))
	for i, r := range l.Rules {
		all[i] = r.params()
	}
	l.ruleParams.Store(&all)
	return all
}

// rulesAt is rules under the policy that was in force at t.
func (l *Limit) rulesAt(t Instant) []params {
	for i := range l.changes {
		if t < l.changes[i].since {
			return l.changes[i].before
		}
	}
	return l.rules()
}

func indexOf(rules []params, id VariantID) int {
	return slices.IndexFunc(rules, func(t params) bool { return t.Variant == id })
}

// variantIn returns the params of a variant. If there is no such variant, it has the limit's own numbers,
// and keeps its ID so that a rollback puts its buckets back under it.
func variantIn(rules []params, id VariantID) params {
	t := rules[max(indexOf(rules, id), 0)]
	t.Variant = id
	return t
}

// successor returns the params that e gives the buckets of a variant. If e removes that variant and adds
// others, its subjects may now be in any of those. They go to the one with the same numbers, as after a
// change of name, or else to the strictest.
func (e *policyChange) successor(a Algorithm, id VariantID) params {
	next, was := variantIn(e.after, id), indexOf(e.before, id)
	if was < 0 || indexOf(e.after, id) >= 0 {
		return next
	}
	for _, added := range e.after {
		if indexOf(e.before, added.Variant) >= 0 || !added.counts() {
			continue
		}
		if old := e.before[was]; added.rate == old.rate && added.Capacity == old.Capacity {
			return added
		}
		if !next.counts() || a.stricter(next.rate, added.rate) != next.rate {
			next = added
		}
	}
	return next
}

// changesAfter returns the changes that a bucket last touched at t may have missed: the later ones, and
// one from just before t, which the bucket's owner may not have heard of yet.
func (l *Limit) changesAfter(t Instant) []policyChange {
	first := len(l.changes)
	for first > 0 && l.changes[first-1].since > t {
		first--
	}
	if first > 0 && t < l.changes[first-1].since.Add(changeGrace) {
		first--
	}
	return l.changes[first:]
}

// pendingFor reports whether a bucket with params t has yet to go through e, which is one of changesAfter.
// It has if it was last touched before e, or if it still has the numbers from before e.
func (e *policyChange) pendingFor(a Algorithm, t params, touched Instant) bool {
	switch {
	case touched < e.since:
		return true
	case t.has(notInPolicy):
		return !slices.ContainsFunc(e.after, func(rule params) bool { return rule.rate == t.rate })
	}
	return t.updatedTo(e.successor(a, t.Variant)) != t
}

// paramsAfter returns what a bucket's params become in e. A bucket that names no variant keeps its rate if
// some rule still has it. Otherwise it gets the strictest, since it could be any variant's.
func (e *policyChange) paramsAfter(a Algorithm, t params) params {
	if !t.has(notInPolicy) {
		return t.updatedTo(e.successor(a, t.Variant))
	}
	alike := func(rule params) bool {
		return rule.rate == t.rate || !a.Refills() && rule.rate.Period == t.rate.Period
	}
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

// applyChanges takes b through each change of policy up to a time, and leaves it at the last of them.
func (b *Bucket) applyChanges(r *Rule, changes []policyChange, to Instant) {
	touched := b.At
	for i := range changes {
		e := &changes[i]
		if e.since > to || !e.pendingFor(r.Limit.Algorithm, b.params(), touched) {
			continue
		}
		if e.merged {
			b.slowDownFor(r, e)
		}
		b.endOverrideBy(r, e.since)
		b.elapseUnderOneRule(r, e.since)
		next := e.paramsAfter(r.Limit.Algorithm, b.params())
		if next.has(notInPolicy) && i == len(changes)-1 && !r.resting && r.counts() {
			next = r.params() // The rule at hand is the best sign of what it would have had.
		}
		b.setParams(r, next)
	}
}

// ChangedAt reports whether l's numbers last changed at t.
func (l *Limit) ChangedAt(t Instant) bool {
	return len(l.changes) > 0 && l.changes[len(l.changes)-1].since == t
}

// EnterEra takes b through l's last change of policy, before b is copied to another region. That region
// put the policy in force at a slightly different time, and would otherwise refill the copy by that time.
// The subject's override may be nil.
func (l *Limit) EnterEra(b *Bucket, o *Override) {
	if changes := l.changesAfter(b.At); len(changes) > 0 && b.At != 0 {
		var rule Rule
		l.Resting(b, o, &rule)
		b.Advance(&rule, changes[len(changes)-1].since)
	}
}

// scheduledAt is ScaleAt under the policy that was in force at t.
func (l *Limit) scheduledAt(t Instant) (Scale, Instant) {
	then, ends := l, Never
	for i := len(l.changes) - 1; i >= 0 && t < l.changes[i].since; i-- {
		then, ends = l.changes[i].scheduleBefore, l.changes[i].since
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
