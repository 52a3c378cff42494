package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// Custody says which region decides a limit that has a home. The policy only says where
// its buckets should be: they are there once their holder has handed them over. So two
// regions that disagree about the policy still agree about who decides.
//
// Only the holder changes it, unless the holder is gone or has lost everything. The other
// regions take whichever they hear of that supersedes their own.
type Custody struct {
	Holder bucket.Region `json:"holder"`
	// From is the last holder, until its records have arrived. Nobody decides meanwhile.
	From       bucket.Region `json:"from,omitempty"`
	Generation uint64        `json:"generation"`
	// Origin is where the count began, and Born when.
	Origin Origin         `json:"origin"`
	Born   bucket.Instant `json:"born"`
	// Taken has the last of each region's reports that a holder has taken.
	Taken map[bucket.Region]Taken `json:"taken,omitempty"`
}

// Origin is the revision that gave a limit a home. Counts of different origins were kept
// apart, as on two sides of a split, and so must be added up.
type Origin struct {
	Revision uint64        `json:"revision"`
	Home     bucket.Region `json:"home"`
	// Heritage is set once the holder has been founded again, and has begun a count of its own.
	Heritage string `json:"heritage,omitempty"`
}

// Taken is a place among one cluster's reports.
type Taken struct {
	Cluster string   `json:"cluster"`
	Report  ReportID `json:"report"`
}

// seizure puts a custody past any that its old holder might still hand on.
const seizure = 1 << 20

func (c *Custody) compare(other *Custody) int {
	return cmp.Or(cmp.Compare(c.Generation, other.Generation), cmp.Compare(other.Born, c.Born), cmp.Compare(c.Holder, other.Holder), cmp.Compare(c.From, other.From))
}

// Source returns the region whose records are the limit's.
func (c *Custody) Source() bucket.Region { return cmp.Or(c.From, c.Holder) }

func (c *Custody) taken(region bucket.Region, cluster string) ReportID {
	if t := c.Taken[region]; t.Cluster == cluster {
		return t.Report
	}
	return 0
}

// Keeping is a custody as one region has it.
type Keeping struct {
	Custody
	// Own says that the records here are this region's, and not copies. Owed says that
	// the holder does not have them, and so they must become reports.
	Own  bool `json:"own,omitempty"`
	Owed bool `json:"owed,omitempty"`
}

// Decides reports whether this region's owners decide a limit.
func (v *View) Decides(id bucket.LimitID) bool {
	if len(v.Homed) == 0 {
		return true
	}
	k := v.Homed[id]
	return k == nil || k.Holder == v.Region && k.From == ""
}

// IsHome reports whether other regions send checks to this one.
func (v *View) IsHome() bool {
	for id, k := range v.Homed {
		if k.Holder == v.Region && v.Policies.InForce(id) != nil {
			return true
		}
	}
	return false
}

// owns reports whether this region's records of a limit are its own.
func (v *View) owns(id bucket.LimitID) bool {
	k := v.Homed[id]
	return k == nil || k.Own
}

// IsTurning reports whether some owner may still have unlogged units of a limit that the
// region no longer decides.
func (v *View) IsTurning() bool { return v.Turning != [bucket.Partitions]bool{} }

// turn has every owner release its partitions, if only to itself. That flushes them, and
// an owner that does not is lost, so either way the log then has all that was admitted.
func (v *View) turn() {
	for p, o := range v.Owners {
		v.Turning[p] = o.Owner != ""
	}
	v.Turned = v.Index
}

// pass gives a partition to another owner, or to none.
func (v *View) pass(p bucket.Partition, to MemberID) {
	if v.Owners[p] = (Ownership{Owner: to, Epoch: v.Owners[p].Epoch + 1}); v.Turning[p] {
		v.Turning[p], v.Turned = false, v.Index
	}
}

// regroup lets a draft change Homed.
func (v *View) regroup() {
	if v.Regrouped != v.Index {
		homed := make(map[bucket.LimitID]*Keeping, len(v.Homed))
		maps.Copy(homed, v.Homed)
		v.Homed, v.Regrouped = homed, v.Index
	}
}

// entrust makes c a limit's custody.
func (v *View) entrust(id bucket.LimitID, c Custody) {
	v.regroup()
	decided, old, next := v.Decides(id), v.Homed[id], &Keeping{Custody: c}
	v.Homed[id] = next
	if v.Decides(id) {
		if next.Own = true; old == nil || !decided {
			v.Rewritten = v.Index
		}
		return
	}
	next.Owed = old == nil || old.Owed || old.Own && old.Origin != c.Origin
	if next.Own = next.Owed || c.From == v.Region; decided {
		v.turn()
	}
}

// reconcile begins and ends custodies, for the policy that has just followed old. Every
// region that enacts a revision begins the same ones.
func (v *View) reconcile(old *Policies) {
	if v.Region == "" || v.Policies.Current == nil {
		return
	}
	v.regroup()
	maps.DeleteFunc(v.Homed, func(id bucket.LimitID, _ *Keeping) bool {
		l := v.Policies.Known(id)
		return l == nil || l.Home == ""
	})
	stamp := v.Policies.Stamp()
	for _, l := range v.Policies.Current.Limits {
		if l.Home == "" || v.Homed[l.ID] != nil {
			continue
		}
		c := Custody{Holder: l.Home, Generation: 1, Origin: Origin{Revision: stamp.Number, Home: l.Home}, Born: stamp.At}
		if old.Known(l.ID) == nil && l.Home != v.Region {
			v.Homed[l.ID] = &Keeping{Custody: c} // It has no buckets here to flush or to report.
		} else {
			v.entrust(l.ID, c)
		}
	}
}

// keepCopies is for a region that has gone through several revisions in one entry. If they took
// a limit's home away and gave it back, it decided nothing in between, and its copies are not
// usage that the holder is owed.
func (v *View) keepCopies(before map[bucket.LimitID]*Keeping) {
	for id, was := range before {
		if k := v.Homed[id]; k != nil && k.Owed && !was.Own && was.Source() == k.Holder {
			v.Homed[id] = &Keeping{Custody: k.Custody}
		}
	}
}

// seize takes the limits whose home is here from the regions that the policy in force
// says are gone.
func (m *Machine) seize(v *View) {
	gone := v.Policies.History[len(v.Policies.History)-1].Gone
	for _, l := range v.Policies.Current.Limits {
		k := v.Homed[l.ID]
		if k == nil || l.Home != v.Region || v.Decides(l.ID) || !slices.Contains(gone, k.Holder) && !slices.Contains(gone, k.From) {
			continue
		}
		c := k.Custody
		c.Holder, c.From = v.Region, ""
		m.promote(v, l, c)
	}
}

// bequeath offers the copies here to a region that has lost its records and been founded again.
// Otherwise its emptiness would replace them. One that has had another region's has counted on
// from those.
func (m *Machine) bequeath(v *View, heir *Digest) {
	for id, k := range v.Homed {
		if k.Source() != heir.Region || k.Owed || k.Origin.Heritage == heir.Heritage {
			continue
		}
		c := k.Custody
		if c.From, c.Origin.Heritage = v.Region, heir.Heritage; c.Holder == v.Region {
			c.From, c.Generation = "", c.Generation+1 // As if received, and so past any other offer.
		}
		m.promote(v, v.Policies.Known(id), c)
	}
}

// promote makes the copies of a limit its records, charged as for a lost owner.
func (m *Machine) promote(v *View, l *bucket.Limit, c Custody) {
	c.Generation += seizure
	v.entrust(l.ID, c)
	if v.Rewritten = v.Index; l.Allowance > 0 {
		m.editAll(func(s *Shard) { s.chargeCopies(v, l) })
	}
}

// merge takes the custodies of a region that has the same policy.
func (m *Machine) merge(v *View, from bucket.Region, theirs map[bucket.LimitID]Custody) {
	taken := map[bucket.LimitID]ReportID{}
	for id, c := range theirs {
		k := v.Homed[id]
		if k == nil {
			continue
		}
		switch order := c.compare(&k.Custody); {
		case order > 0:
			v.entrust(id, c)
		case order == 0 && from == c.Source() && !maps.Equal(c.Taken, k.Taken):
			next := *k
			v.regroup()
			next.Taken, v.Homed[id] = c.Taken, &next
		default:
			continue
		}
		if last := c.taken(v.Region, v.Cluster); last > k.taken(v.Region, v.Cluster) {
			taken[id] = last
		}
	}
	if len(taken) > 0 {
		m.editAll(func(s *Shard) { s.dropReports(taken) })
	}
}

// handOver gives a region the limits whose home it is, once it has copies of them. So a
// limit is without a holder only for as long as the last changes take to follow.
func (v *View) handOver(to bucket.Region, copied []bucket.LimitID) {
	for _, id := range copied {
		if l, k := v.Policies.InForce(id), v.Homed[id]; l != nil && k != nil && l.Home == to && v.Decides(id) {
			c := k.Custody
			c.Holder, c.From, c.Generation = to, v.Region, c.Generation+1
			v.entrust(id, c)
		}
	}
}

// receive starts to decide the limits whose last records have arrived from a region.
func (v *View) receive(from bucket.Region, released []bucket.LimitID) {
	for _, id := range released {
		if k := v.Homed[id]; k != nil && k.Holder == v.Region && k.From == from && !v.IsTurning() {
			c := k.Custody
			c.From, c.Generation = "", c.Generation+1
			v.entrust(id, c)
		}
	}
}
