package route

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// RemoteTables has a table for each other region. They are kept by cluster, because a region that
// is founded again under its name counts its epochs from the start.
type RemoteTables struct {
	tables sync.Map
	// homes has the regions that checks go to, each with when this node began to dial it.
	homes atomic.Pointer[map[bucket.Region]time.Duration]
}

// nowhere is the table of a region that has not been heard from.
var nowhere = NewTable(math.MinInt64 / 2)

// Merge takes whatever is newer in a cluster's owners.
func (rt *RemoteTables) Merge(cluster string, owners *peer.Owners, now time.Duration) {
	t, _ := rt.tables.LoadOrStore(cluster, NewTable(now))
	t.(*Table).Merge(owners, now)
}

// Dial notes which regions this node keeps streams to. One goroutine calls it.
func (rt *RemoteTables) Dial(homes []bucket.Region, now time.Duration) {
	since := map[bucket.Region]time.Duration{}
	for _, home := range homes {
		since[home] = now - rt.dialled(home, now)
	}
	rt.homes.Store(&since)
}

// dialled returns for how long this node has wanted streams to a region.
func (rt *RemoteTables) dialled(region bucket.Region, now time.Duration) time.Duration {
	if homes := rt.homes.Load(); homes != nil {
		if since, ok := (*homes)[region]; ok {
			return now - since
		}
	}
	return 0
}

// Table returns that of another region.
func (rt *RemoteTables) Table(v *state.View, region bucket.Region) *Table {
	if t, ok := rt.tables.Load(v.Abroad[region].Cluster); ok {
		return t.(*Table)
	}
	return nowhere
}

// tableOf returns the table of the region that decides a limit.
func (r *Router) tableOf(v *state.View, id bucket.LimitID) *Table {
	if len(v.Homed) > 0 {
		if k := v.Homed[id]; k != nil && k.Holder != v.Region {
			return r.Remote.Table(v, k.Holder)
		}
	}
	return r.Table
}

// unsettled reports whether the way to a bucket has only just changed: it has a new owner, or
// a home that this node has had no time to reach.
func (r *Router) unsettled(key bucket.Key, now time.Duration) bool {
	v := r.Owner.View()
	if k := v.Homed[key.Limit]; k != nil && k.Holder != v.Region && r.Remote.dialled(k.Holder, now) < r.Patience {
		return true
	}
	return now-r.tableOf(v, key.Limit).routes.Load().changed[key.Subject.Partition()] < r.Patience
}

// OwnerOf returns whom to ask about a bucket, in whichever region, or nothing.
func (r *Router) OwnerOf(key bucket.Key) state.MemberID {
	return r.tableOf(r.Owner.View(), key.Limit).Owner(key.Subject.Partition())
}
