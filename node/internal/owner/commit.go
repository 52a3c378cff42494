package owner

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
)

const (
	// linger gathers the records that no check is waiting for. An entry costs about
	// as much as a thousand decisions, whatever its size.
	linger = 20 * time.Millisecond
	// retryAfter is the pause after a round that failed, or left work behind.
	retryAfter = 2 * time.Millisecond
)

// committer is the state of the one goroutine that commits.
//
// Invariants:
//
//  1. At most two rounds are in flight, and they are settled in the order in which they began.
//  2. The log takes the second only directly after the first. So it never has a record, or a
//     release, without those that were sent before it.
//  3. When a round fails, so does the one behind it, and all that they had is due again.
type committer struct {
	// work is signalled when a record falls due, and urgent when an op waits for one.
	work, urgent chan struct{}
	// stuckSince is when the first round began that has not ended well, on the
	// monotonic clock plus one; zero if there is none.
	stuckSince atomic.Int64
	// index is the entry of the last commit.
	index   atomic.Uint64
	flushed atomic.Uint64

	sequence state.Sequence
	flush    flush
	// inFlight has the rounds that were sent and are not settled, oldest first.
	inFlight []*round
	senders  sync.WaitGroup
}

// failing reports whether commits have been stuck for longer than a check would
// wait, so that it need not.
func (o *Owner) failing(now clock.Reading) bool {
	since := o.committer.stuckSince.Load()
	return since != 0 && now.Mono-time.Duration(since-1) > o.Patience
}

// Commit commits what is due until ctx ends. Whatever falls due while a round is in flight makes
// the next: the busier the node, the larger the groups.
func (o *Owner) Commit(ctx context.Context) {
	defer o.committer.senders.Wait()
	o.committer.senders.Go(func() { o.logUsageInTime(ctx) })
	timer := time.NewTimer(linger)
	defer timer.Stop()
	for again := false; o.awaitDue(ctx, timer, again); {
		// The checks that can run now join this round. On an idle node there are none to wait for.
		runtime.Gosched()
		o.startRound(ctx)
		again = o.settleRounds(ctx)
	}
}

// awaitDue returns once it is time for a round, or false when ctx ends. again says that the last
// round failed, or left work behind.
func (o *Owner) awaitDue(ctx context.Context, timer *time.Timer, again bool) bool {
	c := &o.committer
	work, urgent := c.work, c.urgent
	timer.Stop()
	if again {
		work = nil
		timer.Reset(retryAfter)
		if c.stuckSince.Load() != 0 {
			urgent = nil
			timer.Reset(5 * retryAfter)
		}
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-work:
			work = nil
			timer.Reset(linger)
		case <-urgent:
			return true
		case <-timer.C:
			return true
		}
	}
	return false
}

// settleRounds returns once no round is in flight, and reports whether another is needed.
//
// Meanwhile it starts a round behind the one in flight, so that an op waits for one commit and
// not two. It does so only for as many ops as the first round has: a commit costs every replica a
// sync, and a busy node that split its groups would answer fewer.
func (o *Owner) settleRounds(ctx context.Context) (again bool) {
	c := &o.committer
	for len(c.inFlight) > 0 {
		oldest := c.inFlight[0]
		var crowded chan struct{}
		if len(c.inFlight) == 1 && oldest.mayBeFollowed && o.View().Level() >= state.Level2 {
			crowded = o.waiters.crowded
		}
		select {
		case <-crowded:
			o.startRound(ctx)
		case result := <-oldest.done:
			again = o.settle(result)
		}
	}
	return again
}

// startRound gathers all that is due, and sends it.
func (o *Owner) startRound(ctx context.Context) {
	c := &o.committer
	drain(c.urgent)
	r := &round{began: o.Now(), number: o.waiters.begin(), budget: roundBudget, done: make(chan outcome, 1)}
	r.gathered = spareGathered.Get().(*gathered)
	if len(c.inFlight) > 0 {
		r.ahead = c.inFlight[0]
	}
	r.flushed = o.flushStep(r)
	for i := range o.partitions {
		if p := &o.partitions[i]; p.busy.Load() {
			o.gather(p, r)
		}
	}
	entries := o.encode(r)
	c.stuckSince.CompareAndSwap(0, int64(r.began.Mono)+1)
	c.inFlight = append(c.inFlight, r)
	ctx, r.abandon = context.WithCancel(ctx)
	// Without the wait, the sender of a round behind this one would often run first.
	running := make(chan struct{})
	c.senders.Go(func() {
		close(running)
		r.done <- o.send(ctx, entries)
	})
	<-running
}

// outcome is what the log said of a round.
type outcome struct {
	// committed says that all of its entries are known to be in the log.
	committed bool
	// results has an answer for each of those that are.
	results []state.Result
}

func (o *Owner) send(ctx context.Context, entries []state.Commit) (out outcome) {
	for _, entry := range entries {
		attempt, cancel := context.WithTimeout(ctx, state.Term)
		result, err := o.Propose(attempt, state.Proposal(entry))
		cancel()
		if err != nil || result.Refusal != "" {
			return out
		}
		out.results = append(out.results, result)
	}
	out.committed = true
	return out
}

// settle ends the oldest round in flight, and reports whether another is needed.
func (o *Owner) settle(out outcome) (again bool) {
	c := &o.committer
	r := c.inFlight[0]
	for _, result := range out.results {
		c.index.Store(uint64(result.Index))
		o.disown(r, result.Disowned)
	}
	if !out.committed {
		for len(c.inFlight) > 0 {
			o.retireOldest(false)
		}
		return true
	}
	o.retireOldest(true)
	var stuckSince int64
	if len(c.inFlight) > 0 {
		stuckSince = int64(c.inFlight[0].began.Mono) + 1
	}
	c.stuckSince.Store(stuckSince)
	c.flushed.Store(uint64(max(r.flushed, o.Flushed())))
	o.finish(true, func(w *waiter) bool { return w.round <= r.number })
	if len(out.results) > 0 {
		o.Commits.Add(o.Now().Mono-r.began.Mono, 1)
	}
	return r.more
}

func (o *Owner) retireOldest(committed bool) {
	c := &o.committer
	r := c.inFlight[0]
	c.inFlight = c.inFlight[1:]
	r.abandon()
	o.accountInRoom(r, committed)
	r.recycle()
}

func drain(c chan struct{}) {
	select {
	case <-c:
	default:
	}
}
