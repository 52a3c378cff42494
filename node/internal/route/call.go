package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/owner"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// Ask is what a caller wants done with its checks.
type Ask struct {
	// Kind is op.Check, op.Peek or op.Spend.
	Kind op.Kind
	// TTL makes each check a reservation.
	TTL time.Duration
	// Charge is the ID of an op.Spend, if it has one.
	Charge bucket.ChargeID
	// Origin goes with an op.Spend that refunds.
	Origin *op.Origin
	// WithoutOwners leaves an op.Check to its limits' on_partition, as if no owner were in reach.
	WithoutOwners bool
	// Waiting goes to the owners. Its MayWait is only for the checks that have a Wait.
	op.Waiting
}

// A call is the checks of one request on their way. All go out before any is
// waited for, so a batch costs one round trip and one commit. Calls are pooled with
// all that they have grown.
type call struct {
	router *Router
	Ask
	view  *state.View
	began clock.Reading
	span  op.Span
	jobs  []job
	// pending counts the ops that have yet to finish, plus one until all are sent.
	pending atomic.Int32
	done    chan struct{}
	links   []*peer.Link
	batch   owner.Batch
	// open has the indexes of the jobs that have no answer yet.
	open []int
	// confirmations are yet to be sent.
	confirmations []confirmation
}

// Decide answers one check.
func (r *Router) Decide(ctx context.Context, ask Ask, check *bucket.Check, d *bucket.Decision) error {
	c := r.begin(ask, 1)
	err := c.jobs[0].match(c, check, d)
	if err != nil {
		r.end(c)
		return err
	}
	return c.run(ctx)
}

// DecideAll answers several, each on its own. One that is not valid refuses all.
func (r *Router) DecideAll(ctx context.Context, ask Ask, checks []bucket.Check, ds []bucket.Decision) error {
	c := r.begin(ask, len(checks))
	for i := range checks {
		if err := c.jobs[i].match(c, &checks[i], &ds[i]); err != nil {
			r.end(c)
			if bad, ok := errors.AsType[*bucket.InputError](err); ok {
				return &bucket.InputError{Field: fmt.Sprintf("checks[%d].%s", i, bad.Field), Problem: bad.Problem}
			}
			return err
		}
	}
	return c.run(ctx)
}

func (r *Router) begin(ask Ask, checks int) *call {
	c, ok := r.poolFor(checks).Get().(*call)
	if !ok {
		c = &call{router: r, done: make(chan struct{}, 1)}
	}
	c.Ask, c.view, c.began = ask, r.Owner.View(), r.Now()
	c.jobs, c.open = slices.Grow(c.jobs[:0], checks)[:checks], c.open[:0]
	for i := range checks {
		c.open = append(c.open, i)
	}
	return c
}

func (r *Router) end(c *call) {
	for i := range c.jobs {
		c.jobs[i].check, c.jobs[i].decision = nil, nil
	}
	r.poolFor(len(c.jobs)).Put(c)
}

// poolFor keeps calls of like size together. In one pool, each of the thousands of calls that
// single checks have in flight would in time grow to the size of the largest batch.
func (r *Router) poolFor(checks int) *sync.Pool {
	return &r.calls[min(bits.Len(uint(checks))/2, len(r.calls)-1)]
}

// run takes every job to its answer, and ends the call.
func (c *call) run(ctx context.Context) (err error) {
	r, now := c.router, c.began
	c.span = r.spanIn(ctx)
	for attempt := 0; len(c.open) > 0 && err == nil; attempt++ {
		if attempt > 0 {
			err = pause(ctx, attempt)
			if err != nil {
				break
			}
			now = r.Now()
		}
		now, err = c.attempt(ctx, now)
		if errors.Is(err, errAbandoned) {
			return ctx.Err()
		}
	}
	r.end(c)
	return err
}

var errAbandoned = errors.New("the caller has gone")

// attempt sends the open jobs, and keeps open those that need another attempt. Jobs
// that blocked each other with their holds go one at a time.
func (c *call) attempt(ctx context.Context, now clock.Reading) (_ clock.Reading, err error) {
	open := c.open
	c.open = c.open[:0]
	for len(open) > 0 {
		n := 1
		for n < len(open) && c.jobs[open[n]].contended == 0 && c.jobs[open[0]].contended == 0 {
			n++
		}
		group := open[:n]
		open = open[n:]

		c.pending.Store(1)
		for _, i := range group {
			c.jobs[i].start(c, now)
		}
		c.flush()
		if c.pending.Add(-1) > 0 {
			select {
			case <-c.done:
				now = c.router.Now()
			case <-ctx.Done():
				go c.abandon(group)
				return now, errAbandoned
			}
		}
		for _, i := range group {
			again, failure := c.jobs[i].finish(c, now)
			err = cmp.Or(err, failure)
			if again {
				c.open = append(c.open, i)
			}
		}
		c.flush()
		if len(c.confirmations) > 0 {
			c.confirm(now)
		}
		if err != nil {
			return now, err
		}
	}
	return now, nil
}

// abandon gives back what the jobs hold, once their owners have answered.
func (c *call) abandon(group []int) {
	<-c.done
	now := c.router.Now()
	for _, i := range group {
		c.jobs[i].check = nil // It is the caller's again.
		c.jobs[i].conclude(c, bucket.Abandoned, now)
	}
	c.flush()
	c.router.end(c)
}

// send gives one of the call's ops to a member.
func (c *call) send(to state.MemberID, x *op.Op, now clock.Reading) {
	x.Sink, x.Span = c, c.span
	c.pending.Add(1)
	var awaited bool
	var link *peer.Link
	if r := c.router; to == r.Self && !x.Span.Traced() {
		awaited = !r.Owner.DoIn(&c.batch, x, now)
	} else {
		awaited, link = r.send(to, x, now)
	}
	if !awaited {
		c.pending.Add(-1)
	}
	if link != nil && !slices.Contains(c.links, link) {
		c.links = append(c.links, link)
	}
}

// flush follows any sends, before their responses are read.
func (c *call) flush() {
	for _, link := range c.links {
		link.Flush()
	}
	c.router.Owner.End(&c.batch)
	c.links = c.links[:0]
}

// Finish implements op.Sink.
func (c *call) Finish(*op.Op) {
	if c.pending.Add(-1) == 0 {
		c.done <- struct{}{}
	}
}
