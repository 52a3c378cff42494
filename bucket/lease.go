package bucket

import (
	"math"
	"time"
)

// Share is one member's part of a limit, while it serves from leases.
type Share struct {
	// Members is N, and Rank this member's place among them, from zero.
	Members, Rank int
	// Regions is R for a limit with a home, and otherwise zero. RegionRank is this
	// region's place among them.
	Regions, RegionRank int
	// Halvings is how often the share has halved as the outage went on.
	Halvings int
}

// division splits units among several takers, and gives the remainder, one unit each, to those whose turn
// comes first: 10 among 3 is 4, 3 and 3. Its zero value splits nothing.
type division struct{ among, turn int32 }

func divide(among, rank int, subject uint64) division {
	n := uint64(max(among, 1))
	return division{among: int32(n), turn: int32((subject%n + uint64(rank)) % n)}
}

func (d division) of(units Units) Units {
	if d.among == 0 {
		return units
	}
	return (units + Units(d.among-1-d.turn)) / Units(d.among)
}

// portion divides among the regions first, so that a region's members together have no more than its
// share.
type portion struct {
	regions, members division
	// stretch is what a refill's period was multiplied by.
	stretch int64
}

func (p portion) of(units Units) Units { return p.members.of(p.regions.of(units)) }

// Lease returns the rule that this member's lease has for one subject: 1/N of r's rate and capacity, or
// for a limit with a home, 1/N of its region's 1/R. A refill is divided by stretching its period, so 10/s
// among 3 becomes 10 in 3 s, with no rounding. The subject's hash picks who gets the remainder of the
// capacity, so that no member is favoured.
func (s Share) Lease(r *Rule, subject Subject) *Rule {
	lease := *r
	if r.pacing != steady {
		lease.pacing = slowest // A member that is cut off does not hear of a lower rate.
	}
	lease.share = portion{regions: divide(s.Regions, s.RegionRank, subject.Lo>>32), members: divide(s.Members, s.Rank, subject.Lo)}
	lease.share.members.among <<= s.Halvings
	if r.Limit.Algorithm.Refills() && r.Rate.Period > 0 {
		// The stretched rate is none of the policy's. The lease must not jump to a variant's full
		// rate when the policy changes or an override ends.
		lease.flags, lease.overrideEnds = lease.flags|notInPolicy, 0
		// A Duration holds 292 years. What does not fit in the period divides the count, down to one.
		parts := int64(lease.share.regions.among * lease.share.members.among)
		lease.share.stretch = min(parts, math.MaxInt64/int64(r.Rate.Period))
		lease.Rate.Period *= time.Duration(lease.share.stretch)
		if slower := (parts + lease.share.stretch - 1) / lease.share.stretch; slower > 1 && r.Rate.Count > 0 {
			lease.Rate.Count = max(r.Rate.Count/Units(slower), 1)
		}
	}
	return &lease
}

// window is the period that a verdict reports.
func (r *Rule) window() time.Duration {
	return r.Rate.Period / time.Duration(max(r.share.stretch, 1))
}

// Confine lowers b, a lease's bucket, to the lease's share of left, which is what the real bucket is known
// to have. With 30 left and three members, b has at most 10, whatever its capacity. So a subject that was
// exhausted before an outage stays so. The rule must have come from Share.Lease, and for a concurrency
// limit is changed too.
func (b *Bucket) Confine(lease *Rule, left Units) {
	left = max(left, 0)
	if lease.Limit.Algorithm == Concurrency {
		lease.Capacity = min(lease.Capacity, left)
	} else if excess := b.Available(lease) - lease.share.of(left); excess > 0 {
		b.Tally = lease.counter().add(b.Tally, excess) // Other periods have their own share.
	}
}

// Redeal carries b, a lease's bucket, over to another share of the same rule, as when a member leaves. A
// larger share has a larger capacity, which by itself would hand out units that Confine took away. So b
// gains only as much as its share of left grows.
func (b *Bucket) Redeal(from, to *Rule, left Units) {
	earned := to.share.of(max(left, 0)) - from.share.of(max(left, 0))
	if unearned := b.Capacity(to) - b.Capacity(from) - earned; unearned > 0 {
		b.Tally = to.counter().add(b.Tally, unearned)
	}
}

// Empty makes b, which nobody has touched, a lease's bucket that was used up at the given time. It is for
// a node that cannot know what its lease admitted before a crash. A concurrency limit's slots count as
// held for DefaultTTL.
func (b *Bucket) Empty(lease *Rule, at Instant) {
	b.advanceKeepingRule(lease, at)
	b.Charge(lease, b.Capacity(lease))
	if lease.Limit.Algorithm == Concurrency {
		b.hold(Hold{Units: b.Capacity(lease), Deadline: at.Add(DefaultTTL)})
	}
}
