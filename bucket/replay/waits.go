package replay

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/bucket/queue"
)

// A room lets checks wait for the buckets of a book, as a node and an owner do between them, but
// with no time lost on the way.
type room struct {
	book   *adapt.Book
	source queue.Source
	lines  map[bucket.Key]*line
	alarms alarms
	now    bucket.Instant
	lastID queue.ID
	// trying is the place of the check that is being decided, if it has waited.
	trying queue.Place
	// started counts the requests that have run, and running those that have yet to end.
	started uint64
	running int
	// failure is the first error in answering a request that waited, or in ending one.
	failure error
}

type line struct {
	queue.Queue[*waiter]
	key bucket.Key
	// due is when it is next advanced.
	due bucket.Instant
}

// A waiter is a check with a wait, from its arrival to its answer.
type waiter struct {
	draws []bucket.Draw
	// ttl makes it a reservation.
	ttl  time.Duration
	wait time.Duration
	// answered is told once decision is final.
	answered func(*waiter)

	decision    bucket.Decision
	reservation bucket.Reservation
	place       queue.Place
	// line is the one that it stands in.
	line *line
}

func (w *waiter) deadline() bucket.Instant { return w.place.Since.Add(w.wait) }

func newRoom(book *adapt.Book) *room {
	r := &room{book: book, lines: map[bucket.Key]*line{}}
	r.source.Shares, r.source.Accounts = book.Shares()
	r.source.Load = func(c *bucket.Cell) { book.Load(c, r.now) }
	book.Gate = r.gate
	return r
}

func (r *room) gate(cells []bucket.Cell, passed bool) bool {
	if len(r.lines) == 0 {
		return passed
	}
	for i := range cells {
		if l := r.lines[cells[i].Key()]; l != nil && l.Gate(&cells[i], r.trying, r.now) {
			passed = false
		}
	}
	for i := range cells {
		if l := r.lines[cells[i].Key()]; l != nil && l.Decided(&cells[i], r.trying, passed) {
			r.wake(l, r.now)
		}
	}
	return passed
}

// admit takes a check that arrives now. It may be answered at once.
func (r *room) admit(w *waiter) {
	r.lastID++
	w.place = queue.Place{Since: r.now, ID: r.lastID}
	r.try(w)
	if w.line != nil {
		heap.Push(&r.alarms, alarm{at: w.deadline(), waiter: w})
	}
}

// try decides a check, and if it is denied finds it a place in the line of the cause.
func (r *room) try(w *waiter) {
	r.decide(w, true)
	if w.decision.Allowed {
		r.answer(w)
		return
	}
	if w.decision.Reason != bucket.Exhausted {
		r.giveUp(w)
		return
	}
	draw := w.draws[queue.Obstacle(&w.decision, w.deadline().Sub(r.now))]
	l := r.lines[draw.Key()]
	if l == nil {
		l = &line{key: draw.Key(), due: bucket.Never}
		r.lines[l.key] = l
	}
	r.wake(l, r.now)
	queued := &queue.Waiter[*waiter]{Place: w.place, Draw: draw, Deadline: w.deadline(), Reserves: w.ttl > 0, Caller: w}
	switch l.Join(queued, &r.source, r.now) {
	case queue.Joined:
		w.line = l
	case queue.Hopeless:
		r.giveUp(w)
	case queue.Full:
		r.decide(w, false)
		w.decision.Subreason = bucket.QueueFull
		r.answer(w)
	}
}

func (r *room) decide(w *waiter, mayWait bool) {
	r.trying, r.book.MayWait, w.line = w.place, mayWait, nil
	r.book.Metering(r.now, func() {
		if w.ttl > 0 {
			w.reservation = r.book.Reserve(w.draws, r.now, w.ttl, &w.decision)
		} else {
			r.book.Book.Decide(w.draws, r.now, &w.decision)
		}
	})
	r.trying, r.book.MayWait = queue.Place{}, false
}

func (r *room) giveUp(w *waiter) {
	r.decide(w, false)
	r.answer(w)
}

func (r *room) answer(w *waiter) {
	w.decision.Waited = r.now.Sub(w.place.Since)
	w.answered(w)
}

// wake has a line advanced at a time, unless it is due sooner.
func (r *room) wake(l *line, at bucket.Instant) {
	if at < l.due {
		l.due = at
		heap.Push(&r.alarms, alarm{at: at, line: l})
	}
}

// wakeAll follows a settlement or a refund.
func (r *room) wakeAll() {
	for _, l := range r.lines {
		r.wake(l, r.now)
	}
}

// runUntil ends the requests and serves the waiters that are due by a time, and moves on to it. With
// bucket.Never it leaves none.
func (r *room) runUntil(t bucket.Instant) {
	for len(r.alarms) > 0 && r.alarms[0].at <= t {
		a := heap.Pop(&r.alarms).(alarm)
		r.now = max(r.now, a.at)
		switch {
		case a.ending != nil:
			r.failure = cmp.Or(r.failure, r.end(a.ending))
		case a.line != nil && a.line.due == a.at:
			r.advance(a.line)
		case a.waiter != nil && a.waiter.line != nil:
			a.waiter.line.Leave(a.waiter.place.ID)
			r.wake(a.waiter.line, r.now)
			r.giveUp(a.waiter)
		}
	}
	r.now = max(r.now, t)
}

func (r *room) advance(l *line) {
	progress := l.Advance(&r.source, r.now)
	l.due = bucket.Never
	if l.Len() == 0 {
		delete(r.lines, l.key)
	} else {
		r.wake(l, progress.Next)
	}
	for _, w := range progress.Turns {
		r.try(w.Caller)
	}
	for _, w := range progress.Hopeless {
		r.giveUp(w.Caller)
	}
}

// An alarm is a request's end, a line that is due, or a waiter's deadline. It is stale if that has changed since.
type alarm struct {
	at     bucket.Instant
	line   *line
	waiter *waiter
	ending *running
}

// order breaks ties the same way in every run. Ends come first and then lines, so that a slot which is
// freed at a waiter's very deadline counts.
func (a *alarm) order() [4]uint64 {
	switch {
	case a.ending != nil:
		return [4]uint64{0, a.ending.number}
	case a.line != nil:
		return [4]uint64{1, uint64(a.line.key.Limit), a.line.key.Subject.Hi, a.line.key.Subject.Lo}
	}
	return [4]uint64{2, uint64(a.waiter.place.ID)}
}

// alarms is a heap, with the earliest first.
type alarms []alarm

func (as alarms) Len() int      { return len(as) }
func (as alarms) Swap(i, j int) { as[i], as[j] = as[j], as[i] }
func (as *alarms) Push(a any)   { *as = append(*as, a.(alarm)) }

func (as alarms) Less(i, j int) bool {
	if as[i].at != as[j].at {
		return as[i].at < as[j].at
	}
	first, second := as[i].order(), as[j].order()
	return slices.Compare(first[:], second[:]) < 0
}

func (as *alarms) Pop() any {
	last := len(*as) - 1
	a := (*as)[last]
	(*as)[last], *as = alarm{}, (*as)[:last]
	return a
}
