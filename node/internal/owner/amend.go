package owner

import (
	"encoding/json"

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
		rule := c.Rule.Counting(v.Override(c.Key(), now.Wall))
		if rule == nil {
			continue
		}
		a := bucket.Amendment{Hold: x.Hold, Used: c.Cost, At: p.now}
		if x.TTL > 0 {
			a.Deadline = now.Wall.Add(x.TTL)
		}
		for _, key := range [...]bucket.Key{c.Key(), c.Key().Overflow()} {
			if o.amend(p, key, rule, a) {
				x.Passed = true
				wait.add(&place{partition: p, key: key})
				if l := rule.Limit; l.Tuning != nil && x.Hold.IsBlock() && c.Cost > 0 {
					p.meter(l.ID).Spent(l, c.Subject, c.Cost, p.now)
				}
			}
		}
	}
	if !x.Passed {
		return nil
	}
	return wait
}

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
	if !b.Amend(r, a) {
		return false
	}
	o.store(&at, b, true)
	return true
}

// administer carries out an operator's op on one bucket. A change is answered once
// it is on record.
func (o *Owner) administer(x *op.Op, v *state.View, c *bucket.Cell, at *place) *waiter {
	p := at.partition
	shown := v.Overridden(c.Rule, c.Subject, p.now)
	override := v.Override(c.Key(), p.now)
	named := c.Rule
	c.Rule = named.Counting(override)
	if c.Rule != nil {
		if x.Kind != op.Inspect && p.find(c.Key(), c.Rule, nil, &c.Bucket, at) {
			c.Rule = named.Unvaried(&c.Bucket, override, x.Kind == op.Retune)
		}
		o.load(p, c, at, nil, false)
	}
	entry := state.AuditEntry{Action: actions[x.Kind]}
	if c.Rule != nil && x.Kind != op.Inspect {
		if p.audit.full(at.key) {
			x.Outcome = op.Overloaded
			return nil
		}
		x.Passed, entry.Before = true, balanceText(c)
		switch x.Kind {
		case op.Reset:
			c.Bucket.Reset(c.Rule)
		case op.Grant:
			var err error
			x.Passed, err = c.Bucket.Grant(x.Credit)
			if err != nil {
				x.Outcome, x.Payload = op.Refused, []byte(err.Error())
				return nil
			}
		}
	}
	x.Payload, _ = json.Marshal(op.InspectionOf(&c.Bucket, shown)) // It has only numbers.
	if c.Rule == nil || x.Kind == op.Inspect {
		return nil
	}
	if !x.Passed {
		at.reload(c)
	} else if entry.Action != "" {
		audit(x, v, c, at, entry)
	}
	// Even a repeated grant waits: the first may not be on record yet.
	o.store(at, &c.Bucket, true)
	wait := &waiter{op: x}
	wait.add(at)
	return wait
}
