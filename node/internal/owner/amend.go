package owner

import (
	"sync/atomic"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
)

// amendAll settles or extends a reservation. It answers after the commit, or a
// crash would bring the hold back and its slot would be lost until it ran out.
func (o *Owner) amendAll(x *op.Op, v *state.View, w *work, now clock.Reading) *waiter {
	wait := &waiter{op: x}
	for i := range w.cells {
		c, p := &w.cells[i], w.places[i].partition
		a := bucket.Amendment{Hold: x.Hold, Used: c.Cost, At: p.now}
		if x.TTL > 0 {
			a.Deadline = now.Wall.Add(x.TTL)
		}
		rule, held := c.Rule.Counting(v.Override(c.Key(), now.Wall)), false
		for _, key := range [...]bucket.Key{c.Key(), c.Key().Overflow()} {
			if rule != nil && o.amend(p, key, rule, a) {
				x.Passed, held = true, true
				wait.add(&place{partition: p, key: key})
				if l := rule.Limit; l.Tuning != nil && x.Hold.IsBlock() && c.Cost > 0 {
					p.meter(l.ID).Spent(l, c.Subject, c.Cost, p.now)
				}
			}
		}
		if c.Rule.Limit.KeepUsage > 0 && (held || p.heldForUsage(c.Key(), x.Hold, p.now)) {
			x.Passed = true
			o.billAmendment(p, c.Key(), v.Overridden(c.Rule, c.Subject, now.Wall), a)
			wait.add(&place{partition: p, key: c.Key()})
		}
	}
	if !x.Passed {
		x.Settled = o.settled.has(x.Hold)
		return nil
	}
	if x.TTL == 0 && !x.Hold.IsBlock() {
		o.settled.add(x.Hold)
	}
	return wait
}

// settledHolds remembers the reservations that this node settled lately, so that a repeat is not
// mistaken for a settlement that came too late. Each has one place, until a later one takes it.
type settledHolds [1 << settledBits]atomic.Uint64

// settledBits makes settledHolds 512 KiB.
const settledBits = 16

func (s *settledHolds) place(id bucket.HoldID) *atomic.Uint64 {
	const golden = 0x9e3779b97f4a7c15 // Fibonacci hashing spreads IDs that differ in any of their bits.
	return &s[uint64(id)*golden>>(64-settledBits)]
}

func (s *settledHolds) add(id bucket.HoldID) { s.place(id).Store(uint64(id)) }

func (s *settledHolds) has(id bucket.HoldID) bool { return s.place(id).Load() == uint64(id) }

// amend applies a to the bucket of a key, if there is one and it has the hold.
func (o *Owner) amend(p *partition, key bucket.Key, r *bucket.Rule, a bucket.Amendment) bool {
	var at place
	b := &p.spare
	if !p.find(key, r, nil, b, &at) || len(b.Holds) == 0 {
		return false
	}
	if key == key.Overflow() {
		r = r.Crowded(b.Rate)
	}
	credits := creditsAt(*b, r, a.At)
	if !b.Amend(r, a) {
		return false
	}
	o.billCredit(p, key, r, spentSince(b, credits))
	p.shares.Amend(key, a)
	o.store(&at, b, true)
	return true
}
