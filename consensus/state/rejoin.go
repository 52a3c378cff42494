package state

import (
	"maps"
	"math"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// rejoin keeps what a restored region had from other regions, where that is later than the
// snapshot: their policy, and the limits whose custody has moved on, or begun again, since the save.
//
// Such a limit has been handed over, or given back from copies to a region that was founded
// again. By the snapshot it would have two deciders, or forget what those copies had.
func (m *Machine) rejoin(v, old *View, replaced []contents) error {
	if v.Abroad = nil; len(old.Abroad) == 0 {
		return nil
	}
	v.Abroad = map[bucket.Region]Abroad{}
	for region, a := range old.Abroad {
		// The copies are the snapshot's now, so all must come again, and no digest that
		// is on its way fits them.
		a.Progress, a.Imports = Progress{Cluster: a.Cluster}, a.Imports+1
		v.Abroad[region] = a
	}
	saved := maps.Clone(v.Homed)
	if _, err := m.adopt(v, &Adopt{Revisions: old.Policies.All()}); err != nil {
		return err
	}

	var kept []bucket.LimitID
	for _, id := range slices.Sorted(maps.Keys(old.Homed)) {
		k, was, is := old.Homed[id], saved[id], v.Homed[id]
		if is != nil && (was == nil || is.Origin != was.Origin || k.Generation > was.Generation) {
			kept, v.Homed[id] = append(kept, id), k
		}
	}
	for p := bucket.Partition(0); p < bucket.Partitions && kept != nil; p++ {
		var overrides []*SetOverride
		for key, o := range old.overrides.of[p] {
			overrides = append(overrides, OverrideOf(key, o))
		}
		v.overrides = v.overrides.replacing(p, kept, overrides, v.Index)

		// The new epoch drops what the owner had not logged of them.
		var unlogged map[bucket.LimitID]bucket.Units
		if owner := old.Member(old.Owners[p].Owner); owner != nil {
			unlogged = old.Policies.allowances(owner.Ceiling)
		}
		m.edit(p, func(s *Shard) {
			s.takeBack(&replaced[p], kept)
			for _, id := range kept {
				if allowance := unlogged[id]; allowance > 0 && old.owns(id) {
					s.addLoss(id, loss{old.Owners[p].Epoch - 1, bucket.Loss{At: old.At, Allowance: allowance}})
				}
			}
		})
	}
	return nil
}

// takenFrom returns, for each limit, the last report of a backup's saver that a holder is
// known to have taken.
func (v *View) takenFrom(saver string) map[bucket.LimitID]ReportID {
	taken := map[bucket.LimitID]ReportID{}
	for id, k := range v.Homed {
		if t := k.Taken[v.Region]; fingerprint(t.Cluster) == saver {
			taken[id] = t.Report
		}
	}
	return taken
}

// takeBack gives some limits the records, losses and reports that other contents have.
func (c *contents) takeBack(from *contents, limits []bucket.LimitID) {
	for slot := bucket.Slot(c.records.Len()) - 1; slot >= 0; slot-- {
		if has(limits, c.records.Key(slot).Limit) {
			c.records.Delete(slot)
		}
	}
	for slot := range bucket.Slot(from.records.Len()) {
		if key := from.records.Key(slot); has(limits, key.Limit) {
			var b bucket.Bucket
			from.records.Load(slot, &b)
			b = b.Clone()
			*c.records.Note(c.records.Put(key, &b)) = *from.records.Note(slot)
		}
	}
	for _, id := range limits {
		delete(c.losses, id)
		for _, l := range from.losses[id] {
			c.addLoss(id, l)
		}
	}
	for key := range c.reported {
		if has(limits, key.Limit) {
			c.clearReports(key, math.MaxUint64)
		}
	}
	for key, reports := range from.reported {
		for i := 0; i < len(reports) && has(limits, key.Limit); i++ {
			c.addReport(reports[i])
		}
	}
}
