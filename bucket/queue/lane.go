package queue

import (
	"cmp"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// laneKey is zero for every check of a limit that is not fair.
type laneKey struct {
	priority bucket.Priority
	tenant   bucket.Tenant
}

func laneOf(d *bucket.Draw) laneKey { return laneKey{d.Rule.Priority, d.Tenant} }

// A lane is the waiters of one tenant and priority.
type lane[Caller any] struct {
	laneKey
	// waiters has those without a turn, in order of place. They spend so many units in all, and
	// rule is the one that they all came under, or nil.
	waiters []*Waiter[Caller]
	spends  bucket.Units
	rule    *bucket.Rule
	// So many others have a turn, for so many units.
	turns    int
	promised bucket.Units
	// finish is the virtual time of self-clocked fair queueing: it rises by each need that is
	// served, over its weight. tag is what it will be once the first waiter is.
	finish, tag float64
}

func perWeight(n bucket.Units, r *bucket.Rule) float64 { return float64(n) / float64(max(r.Weight, 1)) }

func (l *lane[Caller]) find(p Place) int {
	i, _ := slices.BinarySearchFunc(l.waiters, p, func(w *Waiter[Caller], p Place) int { return w.compare(p) })
	return i
}

func (l *lane[Caller]) add(w *Waiter[Caller]) {
	if len(l.waiters) == 0 {
		l.rule = w.Rule
	} else if !sameRule(l.rule, w.Rule) {
		l.rule = nil
	}
	l.waiters, l.spends = slices.Insert(l.waiters, l.find(w.Place), w), l.spends+w.spends()
}

func (l *lane[Caller]) remove(w *Waiter[Caller]) {
	l.spends -= w.spends()
	if i := l.find(w.Place); i > 0 {
		l.waiters = slices.Delete(l.waiters, i, i+1)
		return
	}
	l.waiters[0] = nil
	l.waiters = l.waiters[1:]
}

func sameRule(a, b *bucket.Rule) bool { return a != nil && a.Ref() == b.Ref() }

// maxBehind bounds the work of spentBefore. Only a waiter that comes back stands further ahead.
const maxBehind = 64

// spentBefore returns units that are sure to be spent before a place is served, if those ahead of it
// are served. Waiters under other rules prove nothing, since the bucket may run faster for them.
// l may be nil.
func (l *lane[Caller]) spentBefore(p Place, r *bucket.Rule) bucket.Units {
	switch {
	case l == nil || !sameRule(l.rule, r):
		return 0
	case p == Place{}:
		return l.spends
	}
	behind, ahead := l.waiters[l.find(p):], l.spends
	if len(behind) > maxBehind {
		return 0
	}
	for _, w := range behind {
		ahead -= w.spends()
	}
	return ahead
}

func (l *lane[Caller]) compare(other *lane[Caller]) int {
	return cmp.Or(cmp.Compare(other.priority, l.priority), cmp.Compare(l.tag, other.tag), l.waiters[0].compare(other.waiters[0].Place))
}

// change edits a lane, and keeps it at its place in the order. A lane that nobody is left in is forgotten.
func (q *Queue[Caller]) change(l *lane[Caller], edit func()) {
	if len(l.waiters) > 0 {
		i, _ := slices.BinarySearchFunc(q.order, l, (*lane[Caller]).compare)
		q.order = slices.Delete(q.order, i, i+1)
	}
	edit()
	switch {
	case len(l.waiters) > 0:
		first := l.waiters[0]
		l.tag = l.finish + perWeight(l.promised+first.Need, first.Rule)
		i, _ := slices.BinarySearchFunc(q.order, l, (*lane[Caller]).compare)
		q.order = slices.Insert(q.order, i, l)
	case l.turns == 0:
		delete(q.lanes, l.laneKey)
	}
}
