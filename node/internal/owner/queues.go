package owner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/queue"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// This is the shell around package queue, which has the rules. Queues live in memory alone: when one
// cannot go on here, its waiters are told to ask again, and take their places along.

const (
	// maxQueued is how many checks may wait on one owner.
	maxQueued = 100_000
	// regroupFor is how long a queue that has moved here gives no turn, so that the first of its
	// waiters to arrive does not pass those that came before it.
	regroupFor = 50 * time.Millisecond
)

// A line is one bucket's queue, and the timer that advances it.
type line struct {
	queue.Queue[*op.Op]
	timer *time.Timer
	limit *bucket.Limit
	// whose says which subject it is.
	whose string
}

// queued is an op.Wait in its queue.
type queued = queue.Waiter[*op.Op]

// queues is what an owner knows of its partitions' lines without their locks.
type queues struct {
	// unanswered counts the ops in them.
	unanswered atomic.Int64
	// senders has the streams that have sent an op.Wait, and are still open.
	senders sync.Map
}

// wake has the line advanced at once, but not by the caller, who may hold other partitions' locks.
func (l *line) wake() { l.timer.Reset(0) }

// wake follows whatever may have given a bucket units back, or changed its rule.
func (p *partition) wake(key bucket.Key) {
	if l := p.lines[key]; l != nil {
		l.wake()
	}
}

// queue carries out an op.Wait or an op.Leave, and reports whether its response is ready.
func (o *Owner) queue(x *op.Op, term *promise.Term, now clock.Reading) (ready bool) {
	key := x.Draws[0].Key
	p := &o.partitions[key.Subject.Partition()]
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.lines[key]; l != nil && x.Place.ID != 0 {
		l.wake()
		if w := l.Leave(x.Place.ID); w != nil {
			go o.answer(op.Moving, false, w)
		}
	}
	v := o.View()
	x.Outcome = o.admissible(x, v, []bucket.Partition{p.id}, term, now)
	switch {
	case x.Outcome != op.Done:
	case o.failing(now): // A turn would be of no use.
		x.Outcome = op.NoOwner
	case x.Kind == op.Leave:
	case o.queues.unanswered.Load() >= maxQueued:
		x.Outcome = op.Overloaded
	default:
		return !o.join(p, x, v, now)
	}
	return true
}

func (o *Owner) join(p *partition, x *op.Op, v *state.View, now clock.Reading) (joined bool) {
	d := &x.Draws[0]
	p.now = max(p.now, now.Wall)
	w := &queued{
		Draw:  bucket.Draw{Rule: resolve(v, x.Revision, d), Subject: d.Key.Subject, Need: d.Need, Cost: d.Cost, Tenant: d.Tenant},
		Place: x.Place, Deadline: p.now.Add(x.Patience), Reserves: x.Reserves, Caller: x,
	}
	if w.Rule.Limit.ID != d.Key.Limit { // The limit is long gone, so nothing is in the check's way.
		x.Passed = true
		return false
	}
	l := o.lineOf(p, d.Key)
	l.limit, l.whose = w.Rule.Limit, d.Whose
	if x.Rejoins && l.Len() == 0 {
		l.OpenAt(p.now.Add(regroupFor))
	}
	l.wake()
	switch l.Join(w, o.source(p, v), p.now) {
	case queue.Full:
		x.Outcome = op.Overloaded
		return false
	case queue.Hopeless:
		return false
	}
	o.queues.unanswered.Add(1)
	o.watch(x.Sender)
	return true
}

func (o *Owner) lineOf(p *partition, key bucket.Key) *line {
	l := p.lines[key]
	if l == nil {
		l = new(line)
		l.timer = time.AfterFunc(0, func() { o.advance(p, key, l) })
		if p.lines == nil {
			p.lines = map[bucket.Key]*line{}
		}
		p.lines[key] = l
	}
	return l
}

// source is good for as long as the partition stays locked.
func (o *Owner) source(p *partition, v *state.View) *queue.Source {
	return &queue.Source{Shares: &p.shares, Accounts: &o.accounts, Load: func(c *bucket.Cell) {
		if p.retunings != nil {
			o.retune(p, c.Key(), v)
		}
		c.Rule = v.Overridden(c.Rule, c.Subject, p.now)
		if !c.Rule.Bucketless() {
			o.load(p, c, new(place), nil, false)
		}
	}}
}

// advance gives a line's turns, and sets its timer for the next. It does not look at the term, since
// a turn admits nothing.
func (o *Owner) advance(p *partition, key bucket.Key, l *line) {
	now := o.Now()
	p.mu.Lock()
	if p.lines[key] != l {
		p.mu.Unlock()
		return
	}
	v := o.View()
	p.now = max(p.now, now.Wall)
	frozen := fromFrozen(l.Lapse(p.now))
	if frozen != nil {
		o.dismissIn(p, frozen)
	}
	progress := l.Advance(o.source(p, v), p.now)
	next := min(progress.Next, overrideEnds(v.Override(key, p.now)))
	switch {
	case l.Len() == 0:
		p.closeLine(key)
	case next != bucket.Never:
		l.timer.Reset(next.Sub(now.Wall))
	}
	p.mu.Unlock()

	o.answer(op.Done, true, progress.Turns...)
	o.answer(op.Done, false, progress.Hopeless...)
	if frozen != nil {
		o.dismiss(frozen)
	}
}

// fromFrozen matches the waiters of the nodes that have missed some turns, or is nil if none has. Such a
// node may have frozen, and each of its other waiters would then waste a turn too.
func fromFrozen(lapsed []*queued) func(*queued) bool {
	senders := map[context.Context]bool{}
	for _, w := range lapsed {
		if sender := w.Caller.Sender; sender != nil {
			senders[sender] = true
		}
	}
	if len(senders) == 0 {
		return nil
	}
	return func(w *queued) bool { return senders[w.Caller.Sender] }
}

// overrideEnds returns when the first layer of an override in force does. It may be nil.
func overrideEnds(override *bucket.Override) bucket.Instant {
	ends := bucket.Never
	for ; override != nil; override = override.Beneath {
		if override.Expires != 0 {
			ends = min(ends, override.Expires)
		}
	}
	return ends
}

func (p *partition) closeLine(key bucket.Key) {
	p.lines[key].timer.Stop()
	delete(p.lines, key)
	if len(p.lines) == 0 {
		p.lines = nil // Checks look no further than this.
	}
}

// answer ends the ops of waiters that have left their lanes. No lock may be held.
func (o *Owner) answer(outcome op.Outcome, turn bool, waiters ...*queued) {
	o.queues.unanswered.Add(-int64(len(waiters)))
	for _, w := range waiters {
		x := w.Caller
		x.Outcome, x.Passed, x.Queued = outcome, turn, true
		x.Sink.Finish(x)
	}
}

// watch dismisses a stream's waiters when it breaks. This node's own have no stream.
func (o *Owner) watch(sender context.Context) {
	if sender == nil {
		return
	}
	if _, watched := o.queues.senders.LoadOrStore(sender, true); !watched {
		context.AfterFunc(sender, func() {
			o.queues.senders.Delete(sender)
			o.dismiss(func(w *queued) bool { return w.Caller.Sender == sender })
		})
	}
}

func everyone(*queued) bool { return true }

// dismiss tells the waiters that match to ask again.
func (o *Owner) dismiss(match func(*queued) bool) {
	if o.queues.unanswered.Load() == 0 {
		return
	}
	for i := range o.partitions {
		p := &o.partitions[i]
		p.mu.Lock()
		o.dismissIn(p, match)
		p.mu.Unlock()
	}
}

func (o *Owner) dismissIn(p *partition, match func(*queued) bool) {
	var dismissed []*queued
	for _, l := range p.lines {
		for _, w := range l.Waiting() {
			if match(w) {
				dismissed = append(dismissed, l.Leave(w.ID))
				l.wake()
			}
		}
	}
	if len(dismissed) > 0 {
		go o.answer(op.Moving, false, dismissed...)
	}
}

// followQueues keeps the queues true to a new view. After a change of policy or of a limit's home,
// only a waiter's own node can say what it now draws on, and where.
func (o *Owner) followQueues(before, v *state.View) {
	switch {
	case o.queues.unanswered.Load() == 0:
	case before.Policies.Number != v.Policies.Number, before.Regrouped != v.Regrouped:
		o.dismiss(everyone)
	default:
		for id, tuned := range v.Tuned {
			if before.Tuned[id] != tuned {
				o.wakeLimit(id)
			}
		}
	}
}

func (o *Owner) wakeLimit(id bucket.LimitID) {
	o.eachLine(func(_ *partition, key bucket.Key, l *line) {
		if key.Limit == id {
			l.wake()
		}
	})
}

func (o *Owner) eachLine(visit func(*partition, bucket.Key, *line)) {
	for i := range o.partitions {
		p := &o.partitions[i]
		p.mu.Lock()
		for key, l := range p.lines {
			visit(p, key, l)
		}
		p.mu.Unlock()
	}
}

// gate keeps from a judged op the units that waiters are due, and reports whether it still passes.
func (o *Owner) gate(x *op.Op, w *work) (passed bool) {
	passed = x.Passed
	for i := range w.cells {
		c, p := &w.cells[i], w.places[i].partition
		if l := p.lines[c.Key()]; l != nil && l.Gate(c, x.Place, p.now) && !c.Rule.Limit.Shadow {
			passed = false
		}
	}
	for i := 0; i < len(w.cells) && x.Kind == op.Check; i++ {
		c := &w.cells[i]
		if l := w.places[i].partition.lines[c.Key()]; l != nil && l.Decided(c, x.Place, passed) {
			l.wake()
		}
	}
	return passed
}

// postpone is take for a denied check that is going to wait. Such a denial counts for nothing, but like
// any check it moves its buckets to its rules.
func (o *Owner) postpone(w *work) {
	for i := range w.cells {
		if at := &w.places[i]; at.moved {
			o.store(at, &w.cells[i].Bucket, at.retuned && at.ledger.Recorded)
		}
	}
}

// waiting sums up the checks that wait for one bucket.
func (p *partition) waiting(key bucket.Key) queue.Summary {
	if l := p.lines[key]; l != nil {
		return l.Summary(p.now)
	}
	return queue.Summary{}
}

// Queues returns those that somebody waits in, in no order.
func (o *Owner) Queues() (all []meter.Queue) {
	now := o.Now()
	o.eachLine(func(_ *partition, key bucket.Key, l *line) {
		if summary := l.Summary(now.Wall); summary.Waiters > 0 {
			all = append(all, meter.Queue{Key: key, Limit: l.limit.Name, Currency: l.limit.Currency, Whose: l.whose, Summary: summary})
		}
	})
	return all
}
