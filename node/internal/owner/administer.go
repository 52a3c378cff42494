package owner

import (
	"encoding/json"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/queue"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

// administer carries out an operator's op on one bucket. A change is answered once
// it is on record.
func (o *Owner) administer(x *op.Op, v *state.View, c *bucket.Cell, at *place) *waiter {
	p, key := at.partition, c.Key() // A limit that counts nobody leaves c without a rule, and so without a key.
	override := v.Override(key, p.now)
	named, shown := c.Rule, c.Rule
	c.Rule = named.Counting(override)
	if c.Rule != nil {
		if p.find(key, c.Rule, nil, &c.Bucket, at) {
			shown = named.LastUsed(&c.Bucket)
			if x.Kind == op.Inspect {
				c.Rule = shown.Counting(override)
			} else {
				c.Rule = named.Unvaried(&c.Bucket, override, x.Kind == op.Retune)
			}
		}
		o.load(p, c, at, nil, false)
	}
	shown = v.Overridden(shown, c.Subject, p.now)
	losses := p.shard.Losses(named.Limit.ID)
	if c.Rule == nil || x.Kind == op.Inspect {
		inspect(x, &c.Bucket, shown, losses, p.sharing(c, named), p.waiting(key))
		return nil
	}
	if p.audit.full(at.key) {
		x.Outcome = op.Overloaded
		return nil
	}
	entry := state.AuditEntry{Action: actions[x.Kind], Before: balanceText(c)}
	switch x.Kind {
	case op.Reset, op.Lift:
		// A lift forgets the use too, or the subject's next check would get it banned again.
		x.Passed = x.Kind == op.Reset || c.Bucket.Banned(c.Rule.Limit)
		if !x.Passed {
			break
		}
		if len(losses) > 0 && v.Level() >= state.Level2 {
			c.Bucket.ForgiveLosses()
		}
		c.Bucket.Reset(c.Rule)
	case op.Grant:
		credit := x.Credit
		if x.Origin != nil && v.Level() >= state.Level2 {
			credit.CreditDetails = x.Origin.Grant
		}
		var err error
		x.Passed, err = c.Bucket.Grant(credit)
		if err != nil {
			x.Outcome, x.Payload = op.Refused, []byte(err.Error())
			return nil
		}
	case op.Revoke:
		revoked := c.Bucket.Revoke(x.Credit.ID)
		x.Passed, entry.Note = revoked > 0, "amount "+c.Rule.Limit.Currency.Amount(revoked)
	default: // Loading the bucket has retuned it.
		x.Passed = true
	}
	inspect(x, &c.Bucket, shown, losses, nil, queue.Summary{})
	if !x.Passed {
		at.reload(c)
	} else if entry.Action != "" {
		audit(x, v, c, at, entry)
	}
	// Even a repeat waits: the first may not be on record yet.
	o.store(at, &c.Bucket, true)
	wait := &waiter{op: x}
	wait.add(at)
	return wait
}

// inspect answers x with how a bucket stands.
func inspect(x *op.Op, b *bucket.Bucket, r *bucket.Rule, losses []bucket.Loss, sharing *bucket.Sharing, waiting queue.Summary) {
	in := op.InspectionOf(b, r)
	in.Lost, in.Sharing, in.Queue = b.Lost(r, losses), sharing, waiting
	x.Payload, _ = json.Marshal(in) // It has only numbers and text.
}
