package node

import (
	"github.com/varco-limiter/varco/bucket"
)

// Replica returns a bucket as this node's replica has it: without its unlogged units, and for
// a limit whose home is elsewhere, as far as the copies have come.
func (n *Node) Replica(limit string, attrs []bucket.Attribute) (BucketInfo, error) {
	d, err := n.selectBucket(limit, attrs)
	if err != nil {
		return BucketInfo{}, err
	}
	b := n.router.Replica(d)
	return BucketInfo{
		Limit: d.Rule.Limit.Name, Variant: d.Rule.Variant, Subject: d.Subject, Rate: b.Rate, Unlimited: b.Unlimited,
		Capacity: b.Capacity, Remaining: b.Remaining, Used: b.Used, Held: b.Held, Debt: max(b.Used-b.Capacity, 0),
		Reset: b.Reset, Credits: b.Credits, Stale: n.Stale(),
	}, nil
}
