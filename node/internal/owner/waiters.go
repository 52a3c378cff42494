package owner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// A waiter is an op whose answer waits for a commit.
//
// The op marks its buckets as due, and only then joins the list, noting the number of the next
// round of commits. That round takes everything that is due, so it has those buckets unless the
// round before it already took them. A round that fails makes its buckets due again, and takes
// the round behind it along. So once a round with the waiter's number or a later one succeeds,
// the log has the waiter's buckets.
type waiter struct {
	op    *op.Op
	round uint64
	// Both are monotonic.
	began, deadline time.Duration
	pending         []pendingChange
}

// pendingChange is what a waiter has changed in one bucket, to be confirmed or undone.
type pendingChange struct {
	partition *partition
	epoch     state.Epoch
	key       bucket.Key
	// pooled is its units in the one hold that the bucket's waiting plain checks under rule share.
	pooled bucket.Units
	rule   *bucket.Rule
}

// add makes w wait for a bucket's record, and returns its place in the list.
func (w *waiter) add(at *place) *pendingChange {
	w.pending = append(w.pending, pendingChange{partition: at.partition, epoch: at.partition.Epoch, key: at.key})
	at.partition.pending++
	return &w.pending[len(w.pending)-1]
}

// waiters needs no bound of its own: callers and links have theirs, and none waits
// longer than its patience.
type waiters struct {
	mu     sync.Mutex
	list   []*waiter
	begun  uint64
	closed bool
	// forLast counts those that were listed for the last round that began, and forNext those since.
	forLast, forNext int
	// crowded is signalled once the next round has as many as the last.
	crowded chan struct{}
}

// await lists a waiter, and reports whether it did. If not, it has failed.
func (o *Owner) await(w *waiter, now clock.Reading) bool {
	ws := &o.waiters
	ws.mu.Lock()
	listed := !ws.closed
	if listed {
		w.round, w.began, w.deadline = ws.begun+1, now.Mono, now.Mono+w.op.Patience
		ws.list = append(ws.list, w)
		ws.forNext++
		if ws.forNext >= ws.forLast {
			signal(ws.crowded)
		}
	}
	ws.mu.Unlock()
	if listed {
		signal(o.committer.urgent)
	} else {
		o.resolve(w, false)
	}
	return listed
}

// begin numbers a new round of commits.
func (ws *waiters) begin() uint64 {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.begun++
	ws.forLast, ws.forNext = ws.forNext, 0
	drain(ws.crowded)
	return ws.begun
}

// finish ends the waits that match.
func (o *Owner) finish(committed bool, match func(*waiter) bool) {
	var ended []*waiter
	o.waiters.mu.Lock()
	o.waiters.list = slices.DeleteFunc(o.waiters.list, func(w *waiter) bool {
		if !match(w) {
			return false
		}
		ended = append(ended, w)
		return true
	})
	o.waiters.mu.Unlock()
	if len(ended) == 0 {
		return
	}
	now := o.Now()
	for _, w := range ended {
		o.Waits.Add(now.Mono-w.began, 1)
		o.resolve(w, committed)
		w.op.Sink.Finish(w.op)
	}
}

// resolve ends a waiter's holds and sets its outcome. Without a commit its units
// are given back, though the log may yet show them: the next record corrects that.
func (o *Owner) resolve(w *waiter, committed bool) {
	x := w.op
	var few [8]bucket.Partition
	locked := o.lock(few[:0], x.Draws)
	for _, s := range w.pending {
		committed = committed && s.partition.Epoch == s.epoch && !s.partition.disowned
	}
	ending := bucket.Admitted
	if !committed {
		ending, x.Outcome = bucket.Abandoned, op.Uncommitted
		o.FailedWaits.Add(1)
	}
	for _, s := range w.pending {
		p := s.partition
		if p.Epoch != s.epoch {
			continue
		}
		p.pending--
		switch {
		case s.pooled > 0:
			o.finishHold(p, s.key, func(b *bucket.Bucket) bool { return b.UnpoolUnder(s.rule, s.pooled, ending, p.now) })
		case x.Hold != 0 && x.Kind != op.Amend && (!committed || !x.Tentative):
			o.finishHold(p, s.key, func(b *bucket.Bucket) bool { return b.Conclude(x.Hold, ending, p.now) })
		}
	}
	for _, p := range locked {
		o.partitions[p].mu.Unlock()
	}
}

// Expire fails the waiters whose patience has run out, until ctx ends, and then
// all of them. It also sends away the checks in its queues once the term has lapsed.
func (o *Owner) Expire(ctx context.Context) {
	ticker := time.NewTicker(o.Patience / 16)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			now := o.Now()
			o.finish(false, func(w *waiter) bool { return now.Mono >= w.deadline })
			if !o.InTerm(now) {
				o.dismiss(everyone)
			}
		case <-ctx.Done():
			o.waiters.mu.Lock()
			o.waiters.closed = true
			o.waiters.mu.Unlock()
			o.finish(false, func(*waiter) bool { return true })
			o.dismiss(everyone)
			return
		}
	}
}
