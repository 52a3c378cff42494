package lease

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/promise"
)

// Outages times how long the owners of one region's partitions have been out of reach.
type Outages struct {
	// since has the monotonic time plus one at which each went out of reach, or zero.
	since [bucket.Partitions]atomic.Int64
}

// Observe notes whether a partition's owner is in reach.
func (o *Outages) Observe(p bucket.Partition, inReach bool, now clock.Reading) {
	if inReach {
		o.since[p].Store(0)
	} else {
		o.since[p].CompareAndSwap(0, int64(now.Mono)+1)
	}
}

// Over returns how many partitions have had no owner in reach for over a moment, and the
// longest time that one has.
func (o *Outages) Over(moment time.Duration, now clock.Reading) (partitions int, longest time.Duration) {
	for p := range bucket.Partition(bucket.Partitions) {
		if outage := o.of(p, now); outage > moment {
			partitions, longest = partitions+1, max(longest, outage)
		}
	}
	return partitions, longest
}

func (o *Outages) of(p bucket.Partition, now clock.Reading) time.Duration {
	if since := o.since[p].Load(); since != 0 {
		return now.Mono - time.Duration(since-1)
	}
	return 0
}

// Homes has the outages of the other regions that decide a limit.
type Homes struct {
	mu sync.Mutex
	of map[bucket.Region]*Outages
}

// Of returns a region's.
func (h *Homes) Of(region bucket.Region) *Outages {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.of == nil {
		h.of = map[bucket.Region]*Outages{}
	}
	if h.of[region] == nil {
		h.of[region] = new(Outages)
	}
	return h.of[region]
}

// Keep forgets those of all other regions, which nobody observes any more.
func (h *Homes) Keep(regions []bucket.Region) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.of, func(region bucket.Region, _ *Outages) bool { return !slices.Contains(regions, region) })
}

// Halvings returns how often a share has halved in an outage of some length.
func Halvings(v *state.View, outage time.Duration) int {
	if v.Policies.Current == nil {
		return 0
	}
	return promise.Halvings(outage, v.Policies.Current.Fallback.For)
}

// share returns this member's part of a bucket, and whether it has one.
func (l *Leases) share(v *state.View, key bucket.Key, now clock.Reading) (_ bucket.Share, has bool) {
	membership := promise.Membership{Self: l.Self.ID, Members: v.Members, Region: v.Region, Halvings: Halvings(v, l.outage(v, key, now))}
	if v.Homed[key.Limit] != nil {
		membership.Shared, membership.Regions = true, v.Policies.Current.Regions
	}
	return membership.Share()
}

// outage returns how long a bucket's owner has been out of reach.
func (l *Leases) outage(v *state.View, key bucket.Key, now clock.Reading) time.Duration {
	outages := &l.Outages
	if k := v.Homed[key.Limit]; k != nil && k.Holder != v.Region {
		outages = l.Homes.Of(k.Holder)
	}
	return outages.of(key.Subject.Partition(), now)
}
