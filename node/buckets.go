package node

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/abroad"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/route"
)

// BucketInfo is one subject's bucket under one limit.
type BucketInfo struct {
	Limit, Variant string
	Subject        bucket.Subject
	// Owner is the node that has its partition, if any. Home is its region, for a limit with one.
	Owner, Home string
	Rate        bucket.Rate
	Unlimited   bool
	// Remaining includes credit. Debt is how far Used is past Capacity.
	Capacity, Remaining, Used, Held, Debt bucket.Units
	Reset                                 time.Duration
	Credits                               []bucket.Credit
	Override                              *bucket.Override
	// Scale is what a schedule, demand and Repute make of Rate now; zero without a refill.
	Scale  bucket.Scale
	Repute *bucket.Repute
	// Stale says that the owner is out of reach, and this is what the replica shows.
	Stale bool
}

// Grant is bought credit.
type Grant struct {
	// ID makes a grant that is sent again count once.
	ID    string
	Units bucket.Units
	// Expires is zero for never.
	Expires time.Time
}

// Bucket returns the bucket that some attributes name under a limit.
func (n *Node) Bucket(ctx context.Context, limit string, attrs []bucket.Attribute) (BucketInfo, error) {
	d, err := n.selectBucket(limit, attrs)
	if err != nil {
		return BucketInfo{}, err
	}
	info, _, err := n.administer(ctx, d, op.Request{Kind: op.Inspect})
	return info, err
}

// Replica returns a bucket as this node's replica has it: without its unlogged units, and for
// a limit whose home is elsewhere, as far as the copies have come.
func (n *Node) Replica(limit string, attrs []bucket.Attribute) (BucketInfo, error) {
	d, err := n.selectBucket(limit, attrs)
	if err != nil {
		return BucketInfo{}, err
	}
	return n.describeBucket(d, route.Inspected{Inspection: n.router.Replica(d), Stale: n.Stale()}), nil
}

// ResetBucket forgets what a subject has used, debt included. Its credit and its open
// reservations stay.
func (n *Node) ResetBucket(ctx context.Context, limit string, attrs []bucket.Attribute) (BucketInfo, error) {
	d, err := n.selectToChange(limit, attrs)
	if err != nil {
		return BucketInfo{}, err
	}
	info, _, err := n.administer(ctx, d, op.Request{Kind: op.Reset})
	return info, err
}

// Grant gives a subject credit, to be spent after its regular units, and reports whether
// it was applied: it is not if the bucket has had a grant of that ID. After an error, send
// it again.
func (n *Node) Grant(ctx context.Context, limit string, attrs []bucket.Attribute, g Grant) (_ BucketInfo, applied bool, _ error) {
	d, err := n.selectToChange(limit, attrs)
	if err != nil {
		return BucketInfo{}, false, err
	}
	credit := bucket.Credit{ID: bucket.CreditNamed(g.ID), Left: g.Units, Expires: bucket.Never}
	switch now := n.Now(); {
	case g.ID == "" || len(g.ID) > bucket.MaxNameBytes:
		err = bucket.Invalid("id", "must have from 1 to %d bytes; it makes a grant that is sent again count once", bucket.MaxNameBytes)
	case g.Units < 1 || g.Units > bucket.MaxUnits:
		err = bucket.Invalid("units", "must be from 1 to %d", bucket.MaxUnits)
	case d.Rule.Limit.Algorithm == bucket.Concurrency:
		err = bucket.Invalid("limit", "%q counts slots, which are not spent: give the subject more with an override", limit)
	case d.Rule.Counting(n.view().Override(d.Key(), n.agreement.Time(n.now()))) == nil:
		err = bucket.Invalid("limit", "%q is unlimited, so credit would never be spent", limit)
	case g.Expires.IsZero():
	case !g.Expires.After(now) || g.Expires.After(now.AddDate(100, 0, 0)):
		err = bucket.Invalid("expires", "must be in the next 100 years, and %s is not", g.Expires.Format(time.RFC3339))
	default:
		credit.Expires = moved(bucket.At(g.Expires), n.lead())
	}
	if err != nil {
		return BucketInfo{}, false, err
	}
	return n.administer(ctx, d, op.Request{Kind: op.Grant, Credit: credit})
}

func (n *Node) selectBucket(limit string, attrs []bucket.Attribute) (bucket.Draw, error) {
	switch p := n.Policy(); {
	case !n.answering.Load():
		return bucket.Draw{}, n.notReady()
	case p == nil:
		return bucket.Draw{}, fail.NoPolicy()
	default:
		return p.Select(limit, attrs)
	}
}

func (n *Node) selectToChange(limit string, attrs []bucket.Attribute) (bucket.Draw, error) {
	d, err := n.selectBucket(limit, attrs)
	if err != nil {
		return d, err
	}
	return d, n.writable()
}

func (n *Node) administer(ctx context.Context, d bucket.Draw, request op.Request) (_ BucketInfo, changed bool, _ error) {
	b, err := n.router.Administer(ctx, d, request)
	if err != nil {
		return BucketInfo{}, false, unavailable(err)
	}
	return n.describeBucket(d, b), b.Changed, nil
}

func (n *Node) describeBucket(d bucket.Draw, b route.Inspected) BucketInfo {
	v := n.view()
	info := BucketInfo{
		Limit: d.Rule.Limit.Name, Variant: d.Rule.Variant, Subject: d.Subject, Rate: b.Rate, Unlimited: b.Unlimited,
		Capacity: b.Capacity, Remaining: b.Remaining, Used: b.Used, Held: b.Held, Debt: max(b.Used-b.Capacity, 0),
		Reset: b.Reset, Credits: b.Credits, Override: v.Override(d.Key(), n.agreement.Time(n.now())), Stale: b.Stale,
		Scale: b.Scale, Repute: b.Repute,
	}
	if lead := n.lead(); lead > 0 {
		info.showExpiries(-lead)
	}
	owner := n.router.OwnerOf(d.Key())
	if m := v.Member(owner); m != nil {
		info.Owner = m.Name
	} else if p := abroad.Peer(v, owner); p != nil {
		info.Owner = p.Name
	}
	if k := v.Homed[d.Rule.Limit.ID]; k != nil {
		info.Home = string(k.Holder)
	}
	return info
}
