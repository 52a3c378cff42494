package promise

import (
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// Membership is who may serve one bucket from leases, as one member sees it.
type Membership struct {
	Self    state.MemberID
	Members []state.Member
	// Shared says that the limit has a home. Regions is then the policy's list, and Region
	// the member's own.
	Shared  bool
	Region  bucket.Region
	Regions []bucket.Region
	// Halvings is how often the outage has halved the share.
	Halvings int
}

// Share returns the member's part of the limit, and whether it has one: a region that the
// policy does not list has none of a shared limit. A node that is not yet a member counts
// itself as one more.
func (s Membership) Share() (_ bucket.Share, has bool) {
	share := bucket.Share{Members: len(s.Members), Halvings: s.Halvings}
	share.Rank = slices.IndexFunc(s.Members, func(m state.Member) bool { return m.ID == s.Self })
	if share.Rank < 0 {
		share.Rank = share.Members
		share.Members++
	}
	if !s.Shared {
		return share, true
	}
	rank := slices.Index(s.Regions, s.Region)
	share.Regions, share.RegionRank = len(s.Regions), max(rank, 0)
	return share, rank >= 0
}

// Halvings returns how often a share has halved in an outage: once after each step, twice at most.
func Halvings(outage, step time.Duration) int { return int(min(outage/step, 2)) }

// Lease is one member's bucket for a subject whose owner is out of reach.
//
// Invariants:
//
//  1. It has the member's share of the rate and the capacity, and the shares add up to the limit.
//  2. It never has more than the member's share of what the replica shows left, less one
//     allowance, which the owner may have admitted unlogged. What is exhausted stays so.
//  3. Its level outlives the outage, so a link that comes and goes gains nothing.
//  4. If the member may have forgotten what it admitted, the lease starts empty.
//  5. Running out of it never tells a caller to pay, or that it is forbidden.
type Lease struct {
	// Used says that the member has the lease already. Bucket is then its level, and Share
	// the one that it was last used under.
	Used   bool
	Bucket bucket.Bucket
	Share  bucket.Share
	// EmptiedAt, if set, is when all of the member's leases were last empty.
	EmptiedAt bucket.Instant
}

// Judge answers a draw under on_partition: lease. known is the draw beside the replica's
// bucket, and judged. The result is the draw beside the lease, under the lease's rule. With
// usable false, as when the disk is full, the lease admits nothing.
func (l *Lease) Judge(known *bucket.Cell, share bucket.Share, now bucket.Instant, usable bool) bucket.Cell {
	c := bucket.Cell{Draw: known.Draw}
	c.Rule = share.Lease(known.Rule, known.Subject)
	c.Bucket = l.level(c.Rule, now)
	left := known.Bucket.Available(known.Rule) - known.Rule.Allowance()
	if l.Used && l.Share != share {
		c.Bucket.Redeal(l.Share.Lease(known.Rule, known.Subject), c.Rule, left)
	}
	c.Bucket.Confine(c.Rule, left)
	c.Judge()

	switch {
	case nothingLeft(&known.Verdict):
		c.Verdict = known.Verdict
	case c.Verdict.Reason == bucket.Fits && usable:
	case c.Verdict.Reason == bucket.Exhausted && !known.Rule.HasOwnStatus():
		// The wait is the lease's own. The owner may be back sooner, but nobody can tell.
	default:
		c.Verdict = Partitioned(&known.Verdict)
	}
	return c
}

// nothingLeft reports whether the replica's verdict is a denial by the limit itself.
func nothingLeft(known *bucket.Verdict) bool { return known.Reason != bucket.Fits && !known.Held }

// Shed returns what a caller is told of a lease's verdict when only overload kept the owner from
// being asked. The lease's own wait may be days, but the owner can answer as soon as there is room.
func Shed(leased, known *bucket.Verdict) bucket.Verdict {
	if leased.Reason == bucket.Exhausted && leased.Retry > bucket.PartitionedRetry && !nothingLeft(known) {
		return Partitioned(known)
	}
	return *leased
}

// level returns the lease's bucket as of now.
func (l *Lease) level(rule *bucket.Rule, now bucket.Instant) bucket.Bucket {
	b := l.Bucket
	if !l.Used && l.EmptiedAt != 0 {
		b.Empty(rule, l.EmptiedAt)
	}
	b.Advance(rule, now)
	if newPeriod := b.Started(); newPeriod { // A lease that began empty did so in every period.
		b.CoverLosses(rule, slices.Values([]bucket.Loss{{At: l.EmptiedAt, Allowance: b.Capacity(rule)}}))
	}
	return b
}

// Partitioned returns the denial for want of an owner, with the limit's figures from a verdict.
func Partitioned(known *bucket.Verdict) bucket.Verdict {
	return bucket.Verdict{Reason: bucket.Partitioned, Retry: bucket.PartitionedRetry, Capacity: known.Capacity, Window: known.Window}
}

// Allowed returns the verdict of on_partition: allow, with the limit's figures from a verdict.
func Allowed(known *bucket.Verdict) bucket.Verdict {
	return bucket.Verdict{Capacity: known.Capacity, Credit: known.Credit, Window: known.Window, Before: known.Before, After: known.After}
}
