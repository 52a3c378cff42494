package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// custodyFeature is which region decides each limit that has a home. It has no command of its
// own: it changes with the policy, and with what other regions say (see Import).
var custodyFeature = feature{
	saved: []string{"Homed", "WasHome"},
	local: []string{"Regrouped", "Rewritten", "Turning", "Turned"},
	load:  func(head *snapshotHead) error { return noEmptyLimit(head.View.Homed) },
	afterRestore: func(v, _ *View) {
		// Everything has changed, so other regions must hear all of it again.
		v.Turned, v.Rewritten, v.Regrouped, v.Homed = v.Index, v.Index, v.Index, editable(v.Homed)
	},
}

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

// forcedGenerations is added to the generation of a custody that is taken by force. The old holder may be
// alive and handing the limit on, one generation at a time, and must never catch up.
const forcedGenerations = 1 << 20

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

// Keeping is a custody, with what this region's records of the limit are.
type Keeping struct {
	Custody
	// Own says that the records here are this region's own count, and not copies of the holder's. Owed says
	// that the holder does not have that count yet, as when a regional limit has just been given a home
	// elsewhere. The records are then sent to it as reports.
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

// requireFlush has every owner release its partitions, if only to itself. A release logs all that was
// unlogged, and an owner that fails to release is lost and charged. Either way the log then accounts for
// all that was admitted.
func (v *View) requireFlush() {
	for p, o := range v.Owners {
		v.Turning[p] = o.Owner != ""
	}
	v.Turned = v.Index
}

// editHomed gives a draft its own copy of Homed, once, and notes that this entry changed it.
func (v *View) editHomed() {
	if v.Regrouped != v.Index {
		v.Homed, v.Regrouped = editable(v.Homed), v.Index
	}
}

// setCustody makes c a limit's custody. If this region decided the limit until now, its owners must flush.
func (v *View) setCustody(id bucket.LimitID, c Custody) {
	v.editHomed()
	decided, old, next := v.Decides(id), v.Homed[id], &Keeping{Custody: c}
	v.Homed[id] = next
	if v.Decides(id) {
		next.Own = true
		if old == nil || !decided {
			v.Rewritten = v.Index
		}
		return
	}
	next.Owed = old == nil || old.Owed || old.Own && old.Origin != c.Origin
	next.Own = next.Owed || c.From == v.Region
	if decided {
		v.requireFlush()
	}
}

// syncCustodies starts a custody for each limit that the new policy gives a home, and ends those of limits
// that have none any more. It uses only the revision, so every region starts the same ones.
func (v *View) syncCustodies(old *Policies) {
	if v.Region == "" || v.Policies.Current == nil {
		return
	}
	v.editHomed()
	maps.DeleteFunc(v.Homed, func(id bucket.LimitID, _ *Keeping) bool {
		l := v.Policies.Known(id)
		return l == nil || l.Home == ""
	})
	for _, line := range v.Policies.lineages() {
		v.startCustodies(line, old)
	}
}

// startCustodies includes the limits of a part that the main policy keeps out. Regions learn of the two in
// either order, and must still start each custody at the same revision.
func (v *View) startCustodies(line Lineage, old *Policies) {
	stamp := line.Stamp()
	for _, l := range line.Latest.Limits {
		if l.Home == "" || v.Homed[l.ID] != nil {
			continue
		}
		c := Custody{Holder: l.Home, Generation: 1, Origin: Origin{Revision: stamp.Number, Home: l.Home}, Born: stamp.At}
		if old.Known(l.ID) == nil && l.Home != v.Region {
			v.Homed[l.ID] = &Keeping{Custody: c} // It has no buckets here to flush or to report.
		} else {
			v.setCustody(l.ID, c)
		}
	}
}

// keepCopies is for a region that adopts several revisions in one entry. If one took a limit's home away
// and the next gave it back, this region's copies look like a count of its own that the holder is owed.
// But it decided nothing in between, so reporting them would count the holder's units twice.
func (v *View) keepCopies(before map[bucket.LimitID]*Keeping) {
	for id, was := range before {
		if k := v.Homed[id]; k != nil && k.Owed && !was.Own && was.Source() == k.Holder {
			v.Homed[id] = &Keeping{Custody: k.Custody}
		}
	}
}

// takeOverFromGone takes the limits whose home is here from the regions that the latest revision
// of their lineage says are gone.
func (m *Machine) takeOverFromGone(v *View, line Lineage) {
	gone := line.Last().Gone
	for _, l := range line.Latest.Limits {
		k := v.Homed[l.ID]
		if k == nil || l.Home != v.Region || v.Decides(l.ID) || !slices.Contains(gone, k.Holder) && !slices.Contains(gone, k.From) {
			continue
		}
		c := k.Custody
		c.Holder, c.From = v.Region, ""
		m.promoteCopies(v, l, c)
	}
}

// offerCopies is for a home that has lost all its disks and been founded again. Say roma was the home, and
// milano has copies of its records. Following the new, empty roma would erase them, and give every subject
// its quota again. So milano makes its copies the limit's records, and hands them to roma as in an
// ordinary move. It does not if Origin.Heritage shows that another region has done so already.
func (m *Machine) offerCopies(v *View, refounded *Digest) {
	for id, k := range v.Homed {
		if k.Source() != refounded.Region || k.Owed || k.Origin.Heritage == refounded.Heritage {
			continue
		}
		c := k.Custody
		c.From, c.Origin.Heritage = v.Region, refounded.Heritage
		if c.Holder == v.Region {
			c.From, c.Generation = "", c.Generation+1 // As if received, and so past any other offer.
		}
		m.promoteCopies(v, v.Policies.Known(id), c)
	}
}

// promoteCopies makes the copies of a limit its real records. They may lack the home's last admissions, so
// each is charged one allowance, as for a lost owner.
func (m *Machine) promoteCopies(v *View, l *bucket.Limit, c Custody) {
	c.Generation += forcedGenerations
	v.setCustody(l.ID, c)
	v.Rewritten = v.Index
	if l.BucketAllowance() > 0 {
		m.editAll(func(s *Shard) { s.chargeCopies(v, l) })
	}
}

// mergeCustodies takes each of another region's custodies that is later than ours, and drops our reports
// that it shows the holder to have taken. Both regions have the same revision of each limit.
func (m *Machine) mergeCustodies(v *View, from bucket.Region, theirs map[bucket.LimitID]Custody) {
	taken := map[bucket.LimitID]ReportID{}
	for id, c := range theirs {
		k := v.Homed[id]
		if k == nil {
			continue
		}
		switch order := c.compare(&k.Custody); {
		case order > 0:
			v.setCustody(id, c)
		case order == 0 && from == c.Source() && !maps.Equal(c.Taken, k.Taken):
			next := *k
			v.editHomed()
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
			v.setCustody(id, c)
		}
	}
}

// receive starts to decide the limits whose last records have arrived from a region.
func (v *View) receive(from bucket.Region, released []bucket.LimitID) {
	for _, id := range released {
		if k := v.Homed[id]; k != nil && k.Holder == v.Region && k.From == from && !v.IsTurning() {
			c := k.Custody
			c.From, c.Generation = "", c.Generation+1
			v.setCustody(id, c)
		}
	}
}

// noteLostHomes prepares for a rollback of a policy that has just taken the home from some limits. Every
// region goes on from the same count, say 100. If the limit gets a home again the counts are added up, and
// those 100 must be in the sum once. So the old home notes that it was the home, and every other region
// marks its units as shared. before is what Homed was under the old policy.
func (m *Machine) noteLostHomes(v *View, before map[bucket.LimitID]*Keeping) {
	v.WasHome = editable(v.WasHome)
	maps.DeleteFunc(v.WasHome, func(id bucket.LimitID, _ bool) bool { return v.Policies.Known(id) == nil })
	for id, k := range before {
		l := v.Policies.Known(id)
		switch {
		case l == nil || v.Homed[id] != nil:
		case k.Owed: // It has yet to give up the count that it had before.
		case k.Own:
			v.WasHome[id] = true
		default:
			delete(v.WasHome, id)
			m.editAll(func(s *Shard) {
				s.rewrite(v, l, func(b *bucket.Bucket, r *bucket.Rule) {
					b.Advance(r, b.At)
					b.MarkShared(r)
				})
			})
		}
	}
}

// withoutOverlap readies a record that is about to be added to another region's.
func (v *View) withoutOverlap(b *bucket.Bucket, r *bucket.Rule) {
	if v.WasHome[r.Limit.ID] {
		b.MarkWhole()
	} else {
		b.DropShared(r)
	}
}
