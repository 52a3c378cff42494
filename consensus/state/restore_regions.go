package state

import (
	"maps"
	"math"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// keepLaterShared undoes a restore for whatever other regions know better than the backup: a later policy,
// and each limit whose custody has changed since the save. If the backup says that roma holds a limit
// which has since moved to milano, restoring that would make both decide it. Such a limit keeps the
// custody, records and overrides that the region had just before the restore.
func (m *Machine) keepLaterShared(v, old *View, replaced []contents) error {
	if len(old.Abroad) == 0 {
		return nil
	}
	saved := maps.Clone(v.Homed)
	if _, err := m.adopt(v, &Adopt{Revisions: old.Policies.every()}); err != nil {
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
			unlogged = old.mostUnlogged(owner)
		}
		m.edit(p, func(s *Shard) {
			s.replaceLimits(&replaced[p], kept)
			for _, id := range kept {
				if allowance := unlogged[id]; allowance > 0 {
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

// replaceLimits gives some limits the records, losses and reports that other contents have.
func (c *contents) replaceLimits(from *contents, limits []bucket.LimitID) {
	c.deleteRecords(func(key bucket.Key) bool { return has(limits, key.Limit) })
	for slot := range bucket.Slot(from.records.Len()) {
		if key := from.records.Key(slot); has(limits, key.Limit) {
			var b bucket.Bucket
			from.records.Load(slot, &b)
			b = b.Clone()
			c.putRecord(key, &b, *from.records.Note(slot))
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
