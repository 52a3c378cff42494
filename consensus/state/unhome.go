package state

import (
	"maps"

	"github.com/varco-limiter/varco/bucket"
)

// noteLostHomes prepares for a rollback, when the policy that was just enacted has taken the
// home from some limits. Each region then goes on from the same count, which must be in the
// sum once if the limit gets a home again. before is what Homed was until then.
func (m *Machine) noteLostHomes(v *View, before map[bucket.LimitID]*Keeping) {
	v.WasHome = maps.Clone(v.WasHome)
	maps.DeleteFunc(v.WasHome, func(id bucket.LimitID, _ bool) bool { return v.Policies.Known(id) == nil })
	for id, k := range before {
		l := v.Policies.Known(id)
		switch {
		case l == nil || v.Homed[id] != nil:
		case k.Owed: // It has yet to give up the count that it had before.
		case k.Own:
			if v.WasHome == nil {
				v.WasHome = map[bucket.LimitID]bool{}
			}
			v.WasHome[id] = true
		default:
			delete(v.WasHome, id)
			m.editAll(func(s *Shard) { s.markShared(v, l) })
		}
	}
}

// markShared notes in each copy of a limit's records that all of it came from the home.
func (s *Shard) markShared(v *View, l *bucket.Limit) {
	var rule bucket.Rule
	for slot := range bucket.Slot(s.records.Len()) {
		if key := s.records.Key(slot); key.Limit == l.ID {
			var b bucket.Bucket
			s.records.Load(slot, &b)
			l.Resting(&b, v.Override(key, v.At), &rule)
			b.Advance(&rule, b.At)
			b.MarkShared(&rule)
			s.records.Store(slot, &b)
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
