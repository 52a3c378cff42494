package state

import (
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// Lineage is the revisions of the main policy, or of one part, with the limits that they have had. No
// limit is in two lineages. So however often one changes, it neither ages another's history nor touches
// its limits.
type Lineage struct {
	// Part is empty for the main policy.
	Part string
	// History is oldest first, and Latest is what its last revision means, or nil.
	History []Revision
	Latest  *policy.Policy
	// Missed has other regions' revisions that were never in force here, in order.
	Missed []Revision
	// retired has the limits that left within History. Their buckets refill as before, so that a
	// rollback forgives nobody.
	retired map[bucket.LimitID]retiredLimit
	// summary is set for a part, since every digest and query looks at it.
	summary PartSummary
}

type retiredLimit struct {
	*bucket.Limit
	last RevisionNumber
}

// Last returns the revision that is in force, or a zero one.
func (l Lineage) Last() Revision {
	if len(l.History) == 0 {
		return Revision{}
	}
	return l.History[len(l.History)-1]
}

// Stamp returns that of the last revision, or zero.
func (l Lineage) Stamp() Stamp { return l.Last().Stamp }

func (l Lineage) number() RevisionNumber { return l.Last().Number }

// All returns every revision that is kept, the one in force last.
func (l Lineage) All() []Revision {
	all := slices.Concat(l.History, l.Missed)
	slices.SortFunc(all, byStamp)
	return all
}

// Has reports whether a revision is kept.
func (l Lineage) Has(stamp Stamp) bool {
	is := func(r Revision) bool { return r.Stamp == stamp }
	return slices.ContainsFunc(l.History, is) || slices.ContainsFunc(l.Missed, is)
}

// floor returns a stamp below which no revision would be kept.
func (l Lineage) floor() (floor Stamp) {
	for _, list := range [][]Revision{l.History, l.Missed} {
		if len(list) == KeptRevisions && list[0].Stamp.Compare(floor) > 0 {
			floor = list[0].Stamp
		}
	}
	return floor
}

// known returns the limits of the last revision, and those that are retired.
func (l Lineage) known() (all []*bucket.Limit) {
	if l.Latest != nil {
		all = slices.Clone(l.Latest.Limits)
	}
	for _, old := range l.retired {
		all = append(all, old.Limit)
	}
	return all
}

// oldChanges returns the changes of each limit that History is too short to show.
func (l Lineage) oldChanges() map[bucket.LimitID]*bucket.OldChanges {
	all := map[bucket.LimitID]*bucket.OldChanges{}
	for _, limit := range l.known() {
		if old := limit.ChangesUntil(l.History[0].At); old != nil {
			all[limit.ID] = old
		}
	}
	return all
}

// then returns l with one more revision, which means meant. It tells each of meant's limits what it was before.
func (l Lineage) then(r Revision, meant *policy.Policy) Lineage {
	r.loaded = nil
	kept := l.History[max(0, len(l.History)-KeptRevisions+1):]
	next := l
	next.History, next.Latest, next.retired = append(slices.Clip(kept), r), meant, map[bucket.LimitID]retiredLimit{}
	for id, old := range l.retired {
		if limit := meant.Limit(id); limit != nil {
			limit.Follow(old.Limit, r.At)
		} else if old.last >= next.History[0].Number {
			next.retired[id] = old
		}
	}
	if l.Latest == nil {
		return next
	}
	for _, old := range l.Latest.Limits {
		if limit := meant.Limit(old.ID); limit != nil {
			limit.Follow(old, r.At)
		} else {
			next.retired[old.ID] = retiredLimit{old, l.number()}
		}
	}
	return next
}

// missing returns l with a revision that loses to its last.
func (l Lineage) missing(r Revision) Lineage {
	r.loaded = nil
	l.Missed = append(slices.Clip(l.Missed), r)
	slices.SortFunc(l.Missed, byStamp)
	l.Missed = l.Missed[max(0, len(l.Missed)-KeptRevisions):]
	return l
}

// renumber raises every RevisionNumber in place.
func (l Lineage) renumber(raise RevisionNumber) {
	for i := range l.History {
		l.History[i].Number += raise
	}
	for id, old := range l.retired {
		old.last += raise
		l.retired[id] = old
	}
}
