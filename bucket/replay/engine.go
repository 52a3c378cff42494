package replay

import (
	"cmp"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// An engine is one policy at work.
type engine struct {
	policy  *policy.Policy
	options Options
	book    *adapt.Book
	room    *room
	tally   *tally

	// These are the current request's.
	draws    []bucket.Draw
	decision bucket.Decision
}

func newEngine(p *policy.Policy, options Options) *engine {
	e := &engine{policy: p, options: options, book: adapt.NewBook(p.Limits), tally: newTally(p, options.Reveal)}
	e.book.Changed, e.room = e.tally.changed, newRoom(e.book)
	return e
}

// match finds r's draws, and changes nothing else: another policy may yet refuse r.
func (e *engine) match(r *traffic.Request) (err error) {
	e.draws, err = e.policy.Match(&r.Under(e.policy).Check, e.draws[:0])
	return err
}

// decide decides the request that was matched last, which has no wait.
func (e *engine) decide(r *traffic.Request) error {
	r = r.Under(e.policy)
	now := bucket.At(r.Time)
	if err := e.runUntil(now); err != nil {
		return err
	}
	ttl := ttlOf(r, e.draws)
	if ttl == 0 {
		e.book.Decide(e.draws, now, &e.decision)
		return e.tally.count(r, e.draws, &e.decision)
	}
	var made bucket.Reservation
	e.book.Metering(now, func() { made = e.book.Reserve(e.draws, now, ttl, &e.decision) })
	if e.decision.Allowed {
		if err := e.room.start(r, e.draws, made); err != nil {
			return err
		}
	}
	return e.tally.count(r, e.draws, &e.decision)
}

// An answer is one policy's decision of a request.
type answer struct {
	request  *traffic.Request
	draws    []bucket.Draw
	decision *bucket.Decision
}

// submit decides the request that was matched last, and calls answered once that is final. For
// a request that waits, that is within a later call.
func (e *engine) submit(r *traffic.Request, answered func(answer) error) error {
	if r.Check.Wait == 0 {
		if err := e.decide(r); err != nil {
			return err
		}
		return answered(answer{r.Under(e.policy), e.draws, &e.decision})
	}
	kept := keep(r.Under(e.policy))
	e.room.runUntil(bucket.At(r.Time))
	e.room.admit(&waiter{draws: slices.Clone(e.draws), ttl: ttlOf(r, e.draws), wait: r.Check.Wait, answered: func(w *waiter) {
		if e.room.failure == nil && w.ttl > 0 && w.decision.Allowed {
			e.room.failure = e.room.start(kept, w.draws, w.reservation)
		}
		if e.room.failure == nil {
			e.room.failure = cmp.Or(e.tally.count(kept, w.draws, &w.decision), answered(answer{kept, w.draws, &w.decision}))
		}
	}})
	return e.room.failure
}

// keep returns a copy of a request that outlasts the reader's next.
func keep(r *traffic.Request) *traffic.Request {
	c := r.Check
	c.Attributes, c.Units, c.Rates = slices.Clone(c.Attributes), slices.Clone(c.Units), slices.Clone(c.Rates)
	return &traffic.Request{File: r.File, Line: r.Line, Time: r.Time, Duration: r.Duration, Check: c}
}

// runUntil settles the requests that end by a time, and answers those whose waits do.
func (e *engine) runUntil(t bucket.Instant) error {
	e.room.runUntil(t)
	return e.room.failure
}

// report passes an answer on to Options.Decided.
func (e *engine) report(a answer) error {
	if e.options.Decided == nil {
		return nil
	}
	return e.options.Decided(a.request, a.decision)
}
