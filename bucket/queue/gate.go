package queue

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// maxOvertakers is how many tenants may pass one head. Without a bound, invented ones could starve it.
const maxOvertakers = 1024

// Gate denies a cell that was judged, if its units are being kept for waiters. It reports whether it did.
// The cell is that of a check with a place, or with none.
func (q *Queue[Caller]) Gate(c *bucket.Cell, p Place, now bucket.Instant) (denied bool) {
	v := &c.Verdict
	if c.Need == 0 || c.Rule.Bucketless() || q.hasTurn(p.ID) || v.Reason != bucket.Fits && v.Reason != bucket.Exhausted {
		return false
	}
	l := q.lanes[laneOf(&c.Draw)]
	behindOwn := l != nil && len(l.waiters) > 0 && !p.before(l.waiters[0].Place)
	behindHead := q.head != nil && !q.mayPassHead(c, p)
	if !behindOwn && !behindHead && !q.outranked(c.Rule) && (v.Reason != bucket.Fits || q.leavesPromised(c)) {
		return false
	}
	retry, _ := earliest(c, l.spentBefore(p, c.Rule))
	if behindHead {
		retry = max(retry, q.headFits.Sub(now))
	}
	denied = v.Reason == bucket.Fits
	if denied {
		v.Reason, v.Subreason, v.Delay = bucket.Exhausted, bucket.Queued, 0
	}
	// Waiters may leave at any moment, as holds may end.
	v.Retry, v.Held, v.Contended = max(v.Retry, retry, time.Millisecond), true, false
	return denied
}

func (q *Queue[Caller]) hasTurn(id ID) bool {
	w := q.waiters[id]
	return w != nil && w.turnEnds != 0
}

// mayPassHead lets each other tenant take as much as the head waits for, by weight. So a modest
// tenant does not notice a large waiter, and a greedy one delays it by one share.
func (q *Queue[Caller]) mayPassHead(c *bucket.Cell, p Place) bool {
	head := q.head
	switch {
	case c.Rule.Priority != head.lane.priority:
		return c.Rule.Priority > head.lane.priority
	case p.before(head.Place):
		return true
	case c.Tenant == head.Tenant:
		return false
	}
	taken, known := head.overtaken[c.Tenant]
	if !known {
		return len(head.overtaken) < maxOvertakers
	}
	return perWeight(taken, c.Rule) < perWeight(head.Need, head.Rule)
}

// Decided tells q how a check came out. That ends its turn, if it had one, and Advance must then follow.
func (q *Queue[Caller]) Decided(c *bucket.Cell, p Place, passed bool) (endedTurn bool) {
	if q.hasTurn(p.ID) {
		q.remove(q.waiters[p.ID], passed)
		return true
	}
	if head := q.head; head != nil && passed && c.Cost > 0 && c.Rule.Priority == head.lane.priority {
		if head.overtaken == nil {
			head.overtaken = map[bucket.Tenant]bucket.Units{}
		}
		head.overtaken[c.Tenant] += c.Cost
	}
	return false
}
