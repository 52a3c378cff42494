package route

import (
	"context"
	"encoding/json"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

// Inspected is one bucket after an operator's op.
type Inspected struct {
	op.Inspection
	// Changed is false for a grant or a revocation that had been made before.
	Changed bool
	// Stale says that this is the replica's word, not the owner's.
	Stale bool
}

// Administer carries out an operator's op, such as op.Inspect or op.Grant, on one bucket.
// If the owner is out of reach, an inspection is answered from the replica.
func (r *Router) Administer(ctx context.Context, d bucket.Draw, request op.Request) (Inspected, error) {
	request.Revision, request.Draws = r.Owner.View().Policies.Number, []op.Draw{op.DrawOf(&d)}
	request.Draws[0].Rule = nil // The caller's view may have been an older one.
	x, err := r.ask(ctx, request, state.Term)
	if err != nil {
		return Inspected{}, err
	}
	switch {
	case x.Outcome == op.Done:
		r.denials.forget(d.Key())
		result := Inspected{Changed: x.Passed}
		return result, json.Unmarshal(x.Payload, &result.Inspection)
	case x.Outcome == op.Refused:
		return Inspected{}, bucket.Invalid("id", "%s", x.Payload)
	case request.Kind == op.Inspect:
		return Inspected{Inspection: r.Replica(d), Stale: true}, nil
	case request.Kind == op.Retune:
		r.retuneThroughLog(d)
	}
	return Inspected{}, ErrNoOwner
}

// retuneThroughLog has a bucket put under its subject's new override, or back under the policy, as
// soon as it has an owner. Otherwise it would refill at the old rate until its next check. An owner
// does that for every report, so this one only amends a hold that does not exist.
func (r *Router) retuneThroughLog(d bucket.Draw) {
	override := r.Owner.View().Override(d.Key(), r.Leases.Time(r.Now()))
	rule := d.Rule.Counting(override)
	if rule == nil {
		return
	}
	var record bucket.Bucket
	r.Owner.Machine.Shard(d.Subject.Partition()).Load(d.Key(), rule, nil, &record)
	rule = d.Rule.Unvaried(&record, override, true) // The report must name the variant that it was last under.
	r.Leases.Amend(d.Key(), rule, bucket.Amendment{Hold: r.nextHold()})
}

// Replica returns a bucket as this node's replica has it.
func (r *Router) Replica(d bucket.Draw) op.Inspection {
	shard := r.Owner.Machine.Shard(d.Subject.Partition())
	var record bucket.Bucket
	if rule := d.Rule.Counting(nil); rule != nil && shard.Load(d.Key(), rule, nil, &record) {
		d.Rule = d.Rule.LastUsed(&record)
	}
	c := r.estimate(d, r.Now())
	in := op.InspectionOf(&c.Bucket, c.Rule)
	in.Lost = c.Bucket.Lost(c.Rule, shard.Losses(d.Rule.Limit.ID))
	return in
}
