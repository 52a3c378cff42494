package route

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/queue"
	"github.com/varco-limiter/varco/node/internal/op"
)

// NewPlace returns a place behind every waiter that this node has had.
func (r *Router) NewPlace() queue.Place {
	return queue.Place{Since: r.Now().Wall, ID: queue.ID(r.nextHold() | 1)} // No ID is zero.
}

// A Spot is an op.Wait on its way, or in its queue.
type Spot struct {
	// Answered is signalled once Op has its outcome.
	Answered op.Signal
	Op       *op.Op
	// Leave gives up the place, and any turn that came with it.
	Leave func()
}

// Queue sends an op.Wait to its bucket's owner.
func (r *Router) Queue(request op.Request) Spot {
	to := r.OwnerOf(request.Draws[0].Key)
	post := func(request op.Request) *op.Op {
		x := &op.Op{Request: request, Sink: make(op.Signal, 1)}
		if awaited, link := r.send(to, x, r.Now()); awaited {
			link.Flush()
		} else {
			x.Sink.Finish(x)
		}
		return x
	}
	x := post(request)
	leave := op.Request{Kind: op.Leave, Draws: request.Draws, Waiting: op.Waiting{Place: request.Place}}
	return Spot{Answered: x.Sink.(op.Signal), Op: x, Leave: func() { post(leave) }}
}

// CanQueue reports whether a bucket has an owner that would take an op.Wait.
func (r *Router) CanQueue(ctx context.Context, key bucket.Key) bool {
	request := op.Request{Kind: op.Leave, Revision: r.Owner.View().Policies.Number, Draws: []op.Draw{{Key: key}}}
	x, err := r.tell(ctx, r.OwnerOf(key), request, r.Now())
	return err == nil && x.Outcome == op.Done
}

// needsOwnersToWait reports whether a check that has waited lacks an owner's word. It never draws on a
// lease, or every waiter would at once when an owner is lost.
func (j *job) needsOwnersToWait(c *call) (needs bool) {
	for i := 0; c.Place.ID != 0 && i < len(j.draws); i++ {
		needs = needs || j.sources[i] == unanswered && stopsWaiter(c, j.draws[i].Rule.Limit)
	}
	return needs
}

// stopsWaiter reports whether a limit without an owner denies a check that has waited. At the end of the
// wait, one with `on_partition: allow` lets it pass as it would any check.
func stopsWaiter(c *call, l *bucket.Limit) bool {
	return !l.Shadow && (c.MayWait || l.OnPartition != bucket.Allow)
}

// denyUnanswered answers the draws that have no owner in reach, with the replica's figures. A block or a
// ban that the replica knows of stands.
func (j *job) denyUnanswered(c *call) {
	for i, d := range j.draws {
		if j.sources[i] != unanswered {
			continue
		}
		cell := c.router.estimate(d, c.router.Now())
		cell.Judge()
		v := cell.Verdict
		if v.Subreason != bucket.Blocked && v.Reason != bucket.Banned {
			v = bucket.Verdict{Capacity: v.Capacity, Window: v.Window, Before: v.Before, After: v.Before}
			if stopsWaiter(c, d.Rule.Limit) {
				v.Reason, v.Retry = bucket.Partitioned, bucket.PartitionedRetry
			}
		}
		v.Degraded = true
		j.verdicts[i], j.sources[i] = v, fromHere
	}
}
