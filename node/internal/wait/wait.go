// Package wait lets a denied check wait for its turn, on the node that received it.
//
// The check takes a place in the queue of the bucket that denied it, on that bucket's owner, and sleeps.
// The owner answers when the units are there, and keeps them for a moment. The check is then decided
// again, on all of its limits at once. So a waiter holds nothing, and one whose caller or node has gone
// takes nothing. If another limit denies it then, it goes on to that one's queue, with the same place.
//
// Owners count no denial of a check that may still wait. One that gives up is decided a last time,
// and that answer counts.
package wait

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/queue"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/route"
)

// ErrAbandoned comes beside the error of a wait that its caller left, or that its node's stop cut short.
var ErrAbandoned = errors.New("the wait was abandoned")

// abandoned adds ErrAbandoned to an error, and nothing to its text.
type abandoned struct{ error }

func (a abandoned) Unwrap() []error { return []error{a.error, ErrAbandoned} }

var errStopping = fail.Unchanged(fail.NotReady("it is stopping: wait at another"))

// Service has the waiters that one node has received.
type Service struct {
	router   *route.Router
	stopping context.Context
	stop     context.CancelFunc
	lookouts lookouts
	counters counters
}

// New returns a service whose waits end with running, at the latest.
func New(running context.Context, router *route.Router) *Service {
	s := &Service{router: router}
	s.stopping, s.stop = context.WithCancel(running)
	return s
}

// Stop ends every wait, and any that begins later.
func (s *Service) Stop() { s.stop() }

// Decide is route.Router.Decide for a check with a Wait.
func (s *Service) Decide(ctx context.Context, ask route.Ask, c *bucket.Check, d *bucket.Decision) error {
	w := s.newWaiter(ask, c, d)
	ask.MayWait = true
	if err := s.router.Decide(ctx, ask, c, d); err != nil || d.Allowed {
		return err
	}
	return w.run(ctx)
}

// DecideAll is route.Router.DecideAll for a batch in which some checks have a Wait. They wait side by
// side. If some check has taken its units, an error would hide that, so a wait that fails then ends
// in its last denial.
func (s *Service) DecideAll(ctx context.Context, ask route.Ask, cs []bucket.Check, ds []bucket.Decision) error {
	waiters := make([]waiter, len(cs))
	for i := range cs {
		waiters[i] = s.newWaiter(ask, &cs[i], &ds[i])
	}
	ask.MayWait = true
	if err := s.router.DecideAll(ctx, ask, cs, ds); err != nil {
		return err
	}
	var waiting sync.WaitGroup
	failures := make([]error, len(cs))
	for i := range cs {
		if cs[i].Wait > 0 && !ds[i].Allowed {
			waiting.Go(func() { failures[i] = waiters[i].run(ctx) })
		}
	}
	waiting.Wait()
	if slices.ContainsFunc(ds, func(d bucket.Decision) bool { return d.Allowed }) {
		return nil
	}
	return cmp.Or(failures...)
}

// quickTries is how many turns in quick succession a waiter uses in vain before it pauses between them.
const quickTries = 4

// A waiter is one check, from its arrival to its answer.
type waiter struct {
	*Service
	ask      route.Ask
	check    *bucket.Check
	decision *bucket.Decision
	place    queue.Place
	// began is monotonic.
	began time.Duration
	// waited says that it has stood in a queue, or waited for an owner.
	waited bool
	// hindered says that it has been without an owner for some of its time.
	hindered bool
}

func (s *Service) newWaiter(ask route.Ask, c *bucket.Check, d *bucket.Decision) waiter {
	return waiter{Service: s, ask: ask, check: c, decision: d, place: s.router.NewPlace(), began: s.router.Now().Mono}
}

func (w *waiter) elapsed() time.Duration { return w.router.Now().Mono - w.began }

// run takes a check that was denied to its answer.
func (w *waiter) run(caller context.Context) (err error) {
	// A try is never cut short by the deadline or a stop, which would leave its units in doubt.
	waiting, cancel := context.WithTimeout(caller, w.check.Wait-w.elapsed())
	defer cancel()
	defer context.AfterFunc(w.stopping, cancel)()

	end, err := w.takeTurns(caller, waiting)
	if err == nil && end != Served {
		err = w.giveUp(caller, end)
	}
	switch {
	case err != nil && (caller.Err() != nil || errors.Is(err, errStopping)):
		end, err = Abandoned, abandoned{err}
	case err != nil:
		end = Abandoned
	case w.decision.Allowed:
		end = Served
	}
	if w.waited {
		w.decision.Waited = w.elapsed()
	}
	w.counters.count(end, w.decision.Waited)
	return err
}

// takeTurns waits and tries until the check passes, or should give up.
func (w *waiter) takeTurns(caller, waiting context.Context) (End, error) {
	for setbacks := 0; ; {
		if reason := w.decision.Reason; reason != bucket.Exhausted && reason != bucket.Partitioned {
			return Hopeless, nil
		}
		w.hindered = w.hindered || w.decision.Degraded
		if w.check.RoomToWait != nil && !w.check.RoomToWait() {
			return QueueFull, nil
		}
		queuedAt := w.elapsed()
		leave, end := w.awaitTurn(waiting)
		if end != Served {
			return end, nil
		}
		ask := w.ask
		ask.MayWait, ask.Place = true, w.place
		err := caller.Err()
		if err == nil {
			err = w.router.Decide(caller, ask, w.check, w.decision)
		}
		if err == nil && w.decision.Allowed {
			return Served, nil
		}
		leave() // The try may not have reached the owner that gave the turn.
		if err != nil {
			return Abandoned, err
		}
		// Turns that keep coming at once and in vain, as from an owner that is too slow to decide, must not spin.
		setbacks++
		if !w.decision.Degraded && w.elapsed()-queuedAt > longestPause {
			setbacks = 0
		}
		if setbacks > quickTries {
			pause(waiting, setbacks-quickTries)
		}
	}
}

// awaitTurn returns Served once the bucket that denied the check may have room for it.
func (w *waiter) awaitTurn(waiting context.Context) (leave func(), _ End) {
	cause := &w.decision.Limits[queue.Obstacle(w.decision, w.check.Wait-w.elapsed())]
	key := bucket.Key{Limit: cause.Rule.Limit.ID, Subject: cause.Subject}
	for setbacks := 0; waiting.Err() == nil; setbacks++ {
		request, draws := w.request(key)
		if !draws {
			return func() {}, Served
		}
		request.Rejoins = setbacks > 0
		spot := w.router.Queue(request)
		select {
		case <-spot.Answered:
		case <-waiting.Done():
			w.waited = true
			spot.Leave()
			return nil, TimedOut
		}
		x := spot.Op
		w.waited = w.waited || x.Queued
		switch {
		case x.Outcome == op.Done && x.Passed:
			return spot.Leave, Served
		case x.Outcome == op.Done && x.Queued:
			return nil, TimedOut
		case x.Outcome == op.Done, x.Outcome == op.Refused:
			return nil, Hopeless
		case x.Outcome == op.Overloaded:
			return nil, QueueFull
		}
		w.waited, w.hindered = true, true
		w.awaitOwner(waiting, key)
	}
	return nil, TimedOut
}

// request returns the op.Wait for the check's draw on a bucket. The policy may have changed, so
// that it has none.
func (w *waiter) request(key bucket.Key) (_ op.Request, draws bool) {
	v := w.router.Owner.View()
	p := v.Policies.Current
	if p == nil {
		return op.Request{}, false
	}
	all, _ := p.Match(w.check, nil) // The next try reports a fault.
	i := slices.IndexFunc(all, func(d bucket.Draw) bool { return d.Key() == key && !d.Rule.Limit.Shadow })
	if i < 0 {
		return op.Request{}, false
	}
	draw := op.DrawOf(&all[i])
	draw.Whose = p.Label(draw.Rule.Limit, w.check.Attributes)
	return op.Request{
		Kind: op.Wait, Revision: v.Policies.Number, Draws: []op.Draw{draw},
		Waiting: op.Waiting{Place: w.place, Reserves: w.ask.TTL > 0}, Patience: max(w.check.Wait-w.elapsed(), time.Nanosecond),
	}, true
}

// giveUp gets the answer that counts.
func (w *waiter) giveUp(caller context.Context, end End) error {
	if end == TimedOut && w.stopping.Err() != nil {
		return cmp.Or(caller.Err(), errStopping)
	}
	if err := caller.Err(); err != nil {
		return err
	}
	ask := w.ask
	ask.GaveUp, ask.Excused = true, w.hindered || end == QueueFull
	if w.waited {
		ask.Place = w.place
	}
	err := w.router.Decide(caller, ask, w.check, w.decision)
	if err == nil && end == QueueFull && w.decision.Reason == bucket.Exhausted && w.decision.Subreason != bucket.Blocked {
		w.decision.Subreason = bucket.QueueFull
	}
	return err
}
