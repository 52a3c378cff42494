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

// dealing divides units, with the remainder going one each to those whose turn comes
// first. Its zero value divides nothing.
type dealing struct{ among, turn int32 }

func deal(among, rank int, subject uint64) dealing {
	n := uint64(max(among, 1))
	return dealing{among: int32(n), turn: int32((subject%n + uint64(rank)) % n)}
}

func (d dealing) of(units Units) Units {
	if d.among == 0 {
		return units
	}
	return (units + Units(d.among-1-d.turn)) / Units(d.among)
}

// portion deals among the regions first, so that a region's members together have no
// more than its share.
type portion struct {
	regions, members dealing
	// stretch is what a refill's period was multiplied by.
	stretch int64
}

func (p portion) of(units Units) Units { return p.members.of(p.regions.of(units)) }

// Lease returns r as s has it for one subject: 1/N of the rate and the capacity, or of
// its region's 1/R. The subject picks whose turn is first, so remainders spread evenly.
func (s Share) Lease(r *Rule, subject Subject) *Rule {
	lease := *r
	if r.pacing != steady {
		lease.pacing = slowest // A member that is cut off does not hear of a lower rate.
	}
	lease.share = portion{regions: deal(s.Regions, s.RegionRank, subject.Lo>>32), members: deal(s.Members, s.Rank, subject.Lo)}
	lease.share.members.among <<= s.Halvings
	if r.Limit.Algorithm.Refills() && r.Rate.Period > 0 {
		// Its rate is no variant's, and it is not this member's to say when an override ends.
		lease.flags, lease.lapses = lease.flags|unnamed, 0
		// A period ends at 292 years. Past that the count gives way, down to one.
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

// Confine lowers b, a lease's bucket, to the lease's share of left: what is known
// to be left in the real bucket. So no lease gives what the limit no longer has.
// The rule must have come from Share.Lease, and is changed too.
func (b *Bucket) Confine(lease *Rule, left Units) {
	left = max(left, 0)
	if lease.Limit.Algorithm == Concurrency {
		lease.Capacity = min(lease.Capacity, left)
	} else if excess := b.Available(lease) - lease.share.of(left); excess > 0 {
		b.Tally = lease.counter().add(b.Tally, excess) // Other periods have their own share.
	}
}

// Redeal carries b, a lease's bucket, over to another share of the same rule. It gains only
// as much as its share of left does. The rest of a larger capacity would undo Confine.
func (b *Bucket) Redeal(from, to *Rule, left Units) {
	earned := to.share.of(max(left, 0)) - from.share.of(max(left, 0))
	if unearned := b.Capacity(to) - b.Capacity(from) - earned; unearned > 0 {
		b.Tally = to.counter().add(b.Tally, unearned)
	}
}

// Empty makes b, which nobody has touched, a lease's bucket that was used up at
// the given time. Slots are taken to be held for as long as a reservation is by
// default.
func (b *Bucket) Empty(lease *Rule, at Instant) {
	b.pass(lease, at)
	b.Charge(lease, b.Capacity(lease))
	if lease.Limit.Algorithm == Concurrency {
		b.hold(Hold{Units: b.Capacity(lease), Deadline: at.Add(DefaultTTL)})
	}
}
