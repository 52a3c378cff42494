package bucket

import "time"

// MaxShares is the most that a lease can divide a limit by: 64 members, halved
// twice. More would overflow the longest period.
const MaxShares = 256

// Share is one member's part of every limit, while it serves from leases.
type Share struct {
	// Members is N, and Rank this member's place among them, from zero.
	Members, Rank int
	// Halvings is how often the share has halved as the outage went on.
	Halvings int
}

// dealing divides units among members, with the remainder going one each to
// those whose turn comes first. Its zero value divides nothing.
type dealing struct{ among, turn Units }

func (d dealing) of(units Units) Units {
	if d.among == 0 {
		return units
	}
	return (units + d.among - 1 - d.turn) / d.among
}

// Lease returns r as s has it for one subject: 1/N of the rate and the capacity.
// The subject picks whose turn is first, so remainders spread evenly.
func (s Share) Lease(r *Rule, subject Subject) *Rule {
	lease := *r
	members := uint64(s.Members)
	lease.share = dealing{
		among: Units(min(s.Members<<s.Halvings, MaxShares)),
		turn:  Units((subject.Lo%members + uint64(s.Rank)) % members),
	}
	if r.Limit.Algorithm.Refills() {
		lease.Rate.Period *= time.Duration(lease.share.among)
	}
	return &lease
}

// window is the period that a verdict reports.
func (r *Rule) window() time.Duration {
	if r.share.among != 0 && r.Limit.Algorithm.Refills() {
		return r.Rate.Period / time.Duration(r.share.among)
	}
	return r.Rate.Period
}

// Confine lowers b, a lease's bucket, to the lease's share of left: what is known
// to be left in the real bucket. So no lease gives what the limit no longer has.
// The rule must have come from Share.Lease, and is changed too.
func (b *Bucket) Confine(lease *Rule, left Units) {
	left = max(left, 0)
	if lease.Limit.Algorithm == Concurrency {
		lease.Capacity = min(lease.Capacity, left)
	} else if excess := b.Available(lease) - lease.share.of(left); excess > 0 {
		b.Charge(lease, excess)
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
