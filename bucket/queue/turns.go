package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// TurnLasts is how long units are kept for a waiter's check, which needs one round trip.
	TurnLasts = time.Second
	// maxCandidates is how many lanes are compared for a turn, so that one costs the same however
	// many tenants wait. They are the lanes that have been served least.
	maxCandidates = 64
	// maxFairTurns is how many turns one lane of a fair limit has at a time. What a tenant owes
	// changes only when it takes its units, so each further turn is more of a guess.
	maxFairTurns = 32
)

// A Source shows a queue its bucket as it is now.
type Source struct {
	// Load gives a cell, which has its draw, the rule in force and a copy of its bucket.
	Load     func(*bucket.Cell)
	Shares   *bucket.Shares
	Accounts *bucket.Accounts

	cell bucket.Cell
}

// judge returns a draw's cell, judged as if nobody waited. It is good until the next call.
func (s *Source) judge(d bucket.Draw) *bucket.Cell {
	c := &s.cell
	*c = bucket.Cell{Draw: d}
	s.Load(c)
	c.Judge()
	own := c.Verdict
	s.Shares.Judge(c, s.Accounts)
	if own.Reason != bucket.Fits {
		c.Verdict = own // A share's retry is a forecast, and may be later than the units come.
	}
	return c
}

// Progress is what Advance did.
type Progress[Caller any] struct {
	// Turns has the waiters that should now send their checks.
	Turns []*Waiter[Caller]
	// Hopeless has those that can no longer be served in time. They have left the queue.
	Hopeless []*Waiter[Caller]
	// Next is when Advance must be called again, unless the bucket or the queue changes first.
	Next bucket.Instant
}

// Lapse takes out the waiters that have not used their turns in time, and returns them. Advance must follow.
func (q *Queue[Caller]) Lapse(now bucket.Instant) (lapsed []*Waiter[Caller]) {
	for len(q.turns) > 0 && q.turns[0].turnEnds <= now {
		lapsed = append(lapsed, q.turns[0])
		q.remove(q.turns[0], false)
	}
	return lapsed
}

// Advance gives a turn to each waiter whose units are there.
func (q *Queue[Caller]) Advance(source *Source, now bucket.Instant) (p Progress[Caller]) {
	q.Lapse(now)
	p.Next = q.opens
	for more := now >= q.opens; more; {
		more = q.step(source, now, &p)
	}
	if len(q.turns) > 0 {
		p.Next = min(p.Next, q.turns[0].turnEnds)
	}
	return p
}

// step takes one waiter out of its lane, if it can. If not, it finds the head and when to look again.
func (q *Queue[Caller]) step(source *Source, now bucket.Instant, p *Progress[Caller]) (moved bool) {
	q.head, p.Next = nil, bucket.Never
	for _, w := range q.candidates(source) {
		if q.outranked(w.Rule) {
			break
		}
		c := source.judge(w.Draw)
		v := &c.Verdict
		overShare, lacks := v.Subreason == bucket.OverShare, v.Reason != bucket.Fits
		switch {
		case lacks && hopeless(c, 0, w.Deadline.Sub(now)):
			q.remove(w, false)
			p.Hopeless = append(p.Hopeless, w)
			return true
		case overShare: // Only its own tenant is in its way, so it holds up no other of its priority.
			p.Next = min(p.Next, soonest(source, c, now), w.Deadline+1)
		case lacks:
			q.head, q.headFits = w, now.Add(v.Retry)
			p.Next = min(p.Next, q.headFits, w.Deadline+1)
			return false
		case !q.leavesPromised(c):
			q.head, q.headFits = w, now // Whoever has the units will soon take them, or leave.
			return false
		case mayAddTurn(w, source):
			q.giveTurn(w, now)
			p.Turns = append(p.Turns, w)
			return true
		}
	}
	return false
}

// outranked reports whether somebody of a higher priority than a rule's waits for a turn.
func (q *Queue[Caller]) outranked(r *bucket.Rule) bool {
	return len(q.order) > 0 && q.order[0].priority > r.Priority
}

func soonest(source *Source, c *bucket.Cell, now bucket.Instant) bucket.Instant {
	at := bucket.Never
	if wait := source.Shares.Soonest(c); wait > 0 {
		at = now.Add(wait)
	}
	if holds := c.Bucket.Holds; len(holds) > 0 {
		at = min(at, holds[0].Deadline)
	}
	return at
}

// candidates returns the first waiters of the first lanes, in the order in which they should be served.
func (q *Queue[Caller]) candidates(source *Source) []*Waiter[Caller] {
	lanes := q.order[:min(len(q.order), maxCandidates)]
	if len(lanes) == 1 {
		return lanes[0].waiters[:1]
	}
	if len(lanes) > 0 {
		source.judge(lanes[0].waiters[0].Draw) // That brings what each tenant owes up to date.
	}
	type ranked struct {
		waiter *Waiter[Caller]
		rank   float64
	}
	all := make([]ranked, len(lanes))
	for i, l := range lanes {
		w := l.waiters[0]
		all[i] = ranked{w, source.Shares.Rank(w.Key(), w.Tenant, w.Rule) + perWeight(l.promised, w.Rule)}
	}
	slices.SortStableFunc(all, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.waiter.lane.priority, a.waiter.lane.priority), cmp.Compare(a.rank, b.rank))
	})
	waiters := make([]*Waiter[Caller], len(all))
	for i := range all {
		waiters[i] = all[i].waiter
	}
	return waiters
}

// leavesPromised reports whether a cell that fits would also fit once every turn is used.
func (q *Queue[Caller]) leavesPromised(c *bucket.Cell) bool {
	return q.promised == 0 || c.Rule.Bucketless() || c.Need+q.promised <= c.Verdict.Before.Remaining
}

// mayAddTurn reports whether a waiter that is within its share would be so after its lane's turns too.
func mayAddTurn[Caller any](w *Waiter[Caller], source *Source) bool {
	if w.lane.turns == 0 || !w.Rule.Limit.Fair {
		return true
	}
	together := w.Draw
	together.Need, together.Cost = w.Need+w.lane.promised, w.Cost+w.lane.promised
	return w.lane.turns < maxFairTurns && source.judge(together).Verdict.Reason == bucket.Fits
}

func (q *Queue[Caller]) giveTurn(w *Waiter[Caller], now bucket.Instant) {
	l := w.lane
	q.change(l, func() {
		l.remove(w)
		l.promised, l.turns = l.promised+w.Need, l.turns+1
	})
	w.turnEnds, q.turns, q.promised = now.Add(TurnLasts), append(q.turns, w), q.promised+w.Need
}
