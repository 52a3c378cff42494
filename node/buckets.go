package node

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/buckets"
)

type (
	// BucketInfo is one subject's bucket under one limit.
	BucketInfo buckets.Info
	// Grant is bought credit.
	Grant buckets.Grant
)

// Revocation is what became of a grant that was to be taken back.
type Revocation struct {
	// Applied is false if nothing was left: the grant had been spent, or revoked already.
	Applied bool
	Credit  bucket.Credit
	Bucket  BucketInfo
}

// Bucket returns the bucket that some attributes name under a limit.
func (n *Node) Bucket(ctx context.Context, limit string, attrs []bucket.Attribute) (BucketInfo, error) {
	info, err := n.buckets.Inspect(ctx, limit, attrs)
	return BucketInfo(info), err
}

// Replica returns a bucket as this node's replica has it: without its unlogged units, and for
// a limit whose home is elsewhere, as far as the copies have come.
func (n *Node) Replica(limit string, attrs []bucket.Attribute) (BucketInfo, error) {
	info, err := n.buckets.InspectReplica(limit, attrs)
	return BucketInfo(info), err
}

// ResetBucket forgets what a subject has used, debt included. Its credit and its open
// reservations stay.
func (n *Node) ResetBucket(ctx context.Context, limit string, attrs []bucket.Attribute) (BucketInfo, error) {
	info, err := n.buckets.Reset(ctx, limit, attrs)
	return BucketInfo(info), err
}

// Grant gives a subject credit, to be spent after its regular units, and reports whether
// it was applied: it is not if the bucket has had a grant of that ID. After an error, send
// it again.
func (n *Node) Grant(ctx context.Context, limit string, attrs []bucket.Attribute, g Grant) (_ BucketInfo, applied bool, _ error) {
	info, applied, err := n.buckets.Grant(ctx, limit, attrs, buckets.Grant(g))
	return BucketInfo(info), applied, err
}

// RevokeGrant takes back what is left of the grant with an ID, which the bucket goes on refusing.
// The error is ErrNotFound if the bucket knows no such grant. It is safe to repeat.
func (n *Node) RevokeGrant(ctx context.Context, limit string, attrs []bucket.Attribute, id, note string) (Revocation, error) {
	r, err := n.buckets.Revoke(ctx, limit, attrs, id, note)
	return Revocation{Applied: r.Applied, Credit: r.Credit, Bucket: BucketInfo(r.Bucket)}, err
}
