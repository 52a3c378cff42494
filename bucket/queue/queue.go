// Package queue orders the checks that wait for one bucket. It is pure: an owner, or a replay, tells
// it the time and shows it the bucket.
//
// A queue never takes a unit, so it cannot break the promise. It gives a waiter a turn once the
// units are there, and keeps them from other checks until the waiter's check comes again. That
// check is decided like any other, on all of its limits at once.
//
// Waiters stand in lanes, one for each priority and tenant, in the order in which they came. Of the
// lanes' first waiters, the turn goes to the highest priority, then to the tenant that owes least,
// and then to the lane that has been served least. If the bucket lacks the units for that one, it is
// the head: the bucket fills up for it, and smaller checks cannot take the units away.
package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// MaxLane is how many checks of one tenant and priority may wait for one bucket.
const MaxLane = 16_384

// ID names a waiter.
type ID uint64

// Place orders waiters by when they first came. A waiter keeps it from one queue to the next. The
// zero value is that of a check which has not waited, and comes last.
type Place struct {
	Since bucket.Instant
	ID    ID
}

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Since, other.Since), cmp.Compare(p.ID, other.ID))
}

func (p Place) before(other Place) bool { return p != Place{} && p.compare(other) < 0 }

// A Waiter is one check's draw on the bucket. Caller is whatever its answer needs.
type Waiter[Caller any] struct {
	Place
	bucket.Draw
	Deadline bucket.Instant
	// Reserves says that its units will be held, and so may come back at any time.
	Reserves bool
	Caller   Caller

	lane *lane[Caller]
	// turnEnds is set once it has its turn.
	turnEnds bucket.Instant
	// overtaken has the units that each other tenant has taken while it was the head.
	overtaken map[bucket.Tenant]bucket.Units
}

// spends returns the units that are gone for good once w is served. The sum of a full lane's
// cannot overflow.
func (w *Waiter[Caller]) spends() bucket.Units {
	if l := w.Rule.Limit; l.Algorithm == bucket.Concurrency || w.Reserves && l.Holds() {
		return 0
	}
	return min(w.Cost, bucket.MaxUnits/10)
}

// Queue is the waiters of one bucket. Its zero value is empty.
type Queue[Caller any] struct {
	waiters map[ID]*Waiter[Caller]
	lanes   map[laneKey]*lane[Caller]
	// order has the lanes in which somebody waits for a turn, by priority and then by tag.
	order []*lane[Caller]
	// served is the virtual time of each priority: the tag of the last lane that was served.
	served map[bucket.Priority]float64
	// turns has the waiters that have one, oldest first, and promised is the sum of their needs.
	turns    []*Waiter[Caller]
	promised bucket.Units
	// head is the waiter that the bucket is filling up for, if any. It fits at headFits.
	head     *Waiter[Caller]
	headFits bucket.Instant
	// opens is when the first turn may be given.
	opens bucket.Instant
}

// Len returns how many wait, those with a turn included.
func (q *Queue[Caller]) Len() int { return len(q.waiters) }

// OpenAt gives no turn before a time. It lets the waiters of a queue that has moved find their places again.
func (q *Queue[Caller]) OpenAt(t bucket.Instant) { q.opens = t }

// Joining is what became of a waiter that asked for a place.
type Joining uint8

// The results of Join.
const (
	Joined   Joining = iota
	Hopeless         // it cannot be served by its deadline
	Full             // its lane has MaxLane waiters
)

// Join gives w its place, instead of any that it had. Advance must follow.
func (q *Queue[Caller]) Join(w *Waiter[Caller], source *Source, now bucket.Instant) Joining {
	q.Leave(w.ID)
	key := laneOf(&w.Draw)
	l := q.lanes[key]
	switch {
	case hopeless(source.judge(w.Draw), l.spentBefore(w.Place, w.Rule), w.Deadline.Sub(now)):
		return Hopeless
	case l == nil:
		if q.lanes == nil {
			q.waiters, q.lanes, q.served = map[ID]*Waiter[Caller]{}, map[laneKey]*lane[Caller]{}, map[bucket.Priority]float64{}
		}
		l = &lane[Caller]{laneKey: key, finish: q.served[key.priority]}
		q.lanes[key] = l
	case len(l.waiters) >= MaxLane:
		return Full
	}
	q.waiters[w.ID], w.lane = w, l
	q.change(l, func() { l.add(w) })
	return Joined
}

// Leave takes a waiter out, and returns it if it was still without a turn. Advance must follow.
func (q *Queue[Caller]) Leave(id ID) (unanswered *Waiter[Caller]) {
	w := q.waiters[id]
	if w == nil {
		return nil
	}
	q.remove(w, false)
	if w.turnEnds != 0 {
		return nil
	}
	return w
}

func (q *Queue[Caller]) remove(w *Waiter[Caller], served bool) {
	l := w.lane
	delete(q.waiters, w.ID)
	if q.head == w {
		q.head = nil
	}
	q.change(l, func() {
		if w.turnEnds == 0 {
			l.remove(w)
			return
		}
		i := slices.Index(q.turns, w)
		q.turns = slices.Delete(q.turns, i, i+1)
		q.promised, l.promised, l.turns = q.promised-w.Need, l.promised-w.Need, l.turns-1
		if served {
			l.finish += perWeight(w.Need, w.Rule)
			q.served[l.priority] = max(q.served[l.priority], l.finish)
		}
	})
}

// Waiting returns those that have yet to get a turn, lane by lane.
func (q *Queue[Caller]) Waiting() (all []*Waiter[Caller]) {
	for _, l := range q.order {
		all = append(all, l.waiters...)
	}
	return all
}

// Summary is a queue in figures.
type Summary struct {
	Waiters, Tenants int
	// Units is what they ask for together.
	Units bucket.Units
	// Longest is how long the first to come has waited.
	Longest time.Duration
}

// Summary leaves out the waiters that have their turn.
func (q *Queue[Caller]) Summary(now bucket.Instant) (s Summary) {
	tenants := map[bucket.Tenant]bool{}
	for _, l := range q.order {
		tenants[l.tenant] = true
		s.Waiters, s.Longest = s.Waiters+len(l.waiters), max(s.Longest, now.Sub(l.waiters[0].Since))
		for _, w := range l.waiters {
			s.Units = min(s.Units+w.Need, bucket.MaxUnits)
		}
	}
	s.Tenants = len(tenants)
	return s
}
