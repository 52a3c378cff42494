package route

import (
	"math"
	"sync"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/peer"
)

// Atlas has a table for each other region. They are kept by cluster, because a region that
// is founded again under its name counts its epochs from the start.
type Atlas struct{ tables sync.Map }

// nowhere is the table of a region that has not been heard from.
var nowhere = NewTable(math.MinInt64 / 2)

// Merge takes whatever is newer in a cluster's owners.
func (a *Atlas) Merge(cluster string, owners *peer.Owners, now time.Duration) {
	t, _ := a.tables.LoadOrStore(cluster, NewTable(now))
	t.(*Table).Merge(owners, now)
}

// Table returns that of another region.
func (a *Atlas) Table(v *state.View, region bucket.Region) *Table {
	if t, ok := a.tables.Load(v.Abroad[region].Cluster); ok {
		return t.(*Table)
	}
	return nowhere
}

// tableOf returns the table of the region that decides a limit.
func (r *Router) tableOf(v *state.View, id bucket.LimitID) *Table {
	if len(v.Homed) > 0 {
		if k := v.Homed[id]; k != nil && k.Holder != v.Region {
			return r.Atlas.Table(v, k.Holder)
		}
	}
	return r.Table
}

// OwnerOf returns whom to ask about a bucket, in whichever region, or nothing.
func (r *Router) OwnerOf(key bucket.Key) state.MemberID {
	return r.tableOf(r.Owner.View(), key.Limit).Owner(key.Subject.Partition())
}
