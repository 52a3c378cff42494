package bucket

import "slices"

// A bucket can be older than the changes that its limit remembers one by one: a limit keeps maxChanges of
// them, and a replica that starts from a snapshot knows only the revisions in its history. Older changes
// are merged into one, which errs toward denial. Say 1000/hour became 1000/month, and then 1000/day, and
// both were long ago. A bucket that missed the two refills at 1000/month until the second.

// merge returns one change that stands for several, which are oldest first.
func (l *Limit) merge(changes []policyChange) policyChange {
	all := changes[len(changes)-1]
	all.merged, all.before = true, slices.Clone(all.before)
	for _, e := range changes {
		all.capacityBefore = max(all.capacityBefore, e.capacityBefore)
		for _, t := range e.before {
			switch i := indexOf(all.before, t.Variant); {
			case !t.counts():
			case i < 0:
				all.before = append(all.before, t)
			case !all.before[i].counts(), l.Algorithm.stricter(all.before[i].rate, t.rate) != all.before[i].rate:
				all.before[i] = t
			}
		}
	}
	return all
}

// slowDownFor gives b the strictest rate that its variant had in a merged change, unless its own is stricter.
func (b *Bucket) slowDownFor(r *Rule, e *policyChange) {
	t := b.params()
	t.rate = r.Limit.Algorithm.stricter(t.rate, t.updatedTo(variantIn(e.before, t.Variant)).rate)
	if t != b.params() {
		b.setParams(r, t)
	}
}

// OldChanges is a limit's changes up to some time, merged, as a snapshot stores them.
type OldChanges struct {
	Until Instant `json:"until"`
	// Largest is the largest capacity that the limit had, and Strictest the strictest that each rule was.
	Largest   Units     `json:"largest"`
	Strictest []OldRule `json:"strictest"`
}

// OldRule is the numbers that a limit's own rule, or a variant, once had.
type OldRule struct {
	Variant  VariantID `json:"variant"`
	Rate     Rate      `json:"rate"`
	Capacity Units     `json:"capacity"`
	StartsOn uint8     `json:"starts_on,omitempty"`
}

// ChangesUntil returns l's changes up to a time, or nil if there were none.
func (l *Limit) ChangesUntil(t Instant) *OldChanges {
	count := 0
	for count < len(l.changes) && l.changes[count].since <= t {
		count++
	}
	if count == 0 {
		return nil
	}
	all := l.merge(l.changes[:count])
	old := &OldChanges{Until: all.since, Largest: all.capacityBefore}
	for _, t := range all.before {
		old.Strictest = append(old.Strictest, OldRule{Variant: t.Variant, Rate: t.rate, Capacity: t.Capacity, StartsOn: t.StartsOn})
	}
	return old
}

// Recall puts old changes before those that l has. It reports false if they are not what ChangesUntil
// gives. Call it before l is in use.
func (l *Limit) Recall(old *OldChanges) bool {
	e := policyChange{
		since: old.Until, after: l.rules(), capacityBefore: old.Largest, merged: true,
		scheduleBefore: &Limit{Schedule: l.Schedule, Zone: l.Zone},
	}
	if len(l.changes) > 0 {
		e.after, e.scheduleBefore = l.changes[0].before, l.changes[0].scheduleBefore
	}
	for _, r := range old.Strictest {
		hasRate := r.Rate.Count >= 0 && r.Rate.Period >= MinPeriod
		if r.Capacity > 0 && !hasRate && l.Algorithm != Concurrency {
			return false
		}
		mark := Mark{Capacity: r.Capacity, Variant: r.Variant, Zone: l.zoneHash(), StartsOn: r.StartsOn, Flags: marked}
		e.before = append(e.before, params{r.Rate, mark})
	}
	if len(e.before) == 0 {
		return false
	}
	l.changes = append([]policyChange{e}, l.changes...)
	return true
}
