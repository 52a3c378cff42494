package state

import (
	"fmt"
	"iter"
	"maps"

	"github.com/varco-limiter/varco/bucket"
)

// overridesFeature is the subjects that have their own rate, or are blocked.
var overridesFeature = feature{
	saved: []string{"overrides"},
	apply: func(_ *Machine, v *View, c *Command) (Refusal, error) {
		switch {
		case c.Override != nil:
			return v.setOverride(c.Override), nil
		case c.Sync != nil:
			return v.takeSyncPiece(c.Sync)
		}
		return "", errNotMine
	},
	needs: func(c *Command) (Level, error) {
		switch {
		case c.Override != nil:
			return c.Override.needs(), nil
		case c.Sync != nil:
			return Level2, c.Sync.check()
		}
		return Level1, nil
	},
	afterCommand: func(_ *Machine, v, _ *View) { v.dropStoppedSyncs() },
	save: func(head *snapshotHead) {
		for key, o := range head.View.Overrides() {
			head.Overrides = append(head.Overrides, OverrideOf(key, o))
		}
		head.Syncs = head.View.overrides.syncs
	},
	load: loadOverrides,
	afterRestore: func(v, _ *View) {
		v.overrides.markChanged(v.Index)
		v.overrides.syncs = nil // Their entries are of another log.
		if v.Level() >= Level2 {
			v.dropOrphanedOverrides()
		}
	},
}

// MaxOverrides is how many overrides a region may have.
const MaxOverrides = 250_000

// overrides is split by partition so that a change copies 1/271 of it.
type overrides struct {
	count int
	of    [bucket.Partitions]map[bucket.Key]*bucket.Override
	// changed has an entry since which each partition's have been as they are.
	changed [bucket.Partitions]Index
	// syncs are in the order of their latest pieces.
	syncs []*overrideSync
	// lastSynced has the changes for the latest sync's audit entry. That is written as its last piece is
	// applied, so no snapshot needs them.
	lastSynced []OverrideChange
}

// with returns o with one override set, or deleted if it is nil. The expired ones
// beside it go too.
func (o *overrides) with(key bucket.Key, set *bucket.Override, now bucket.Instant, entry Index) *overrides {
	p := key.Subject.Partition()
	changed := editable(o.of[p])
	changed[key] = set
	maps.DeleteFunc(changed, func(_ bucket.Key, each *bucket.Override) bool { return each.At(now) == nil })
	return o.having(p, changed, entry)
}

// replacing returns o with other overrides for some limits in one partition.
func (o *overrides) replacing(p bucket.Partition, limits []bucket.LimitID, sets []*SetOverride, entry Index) *overrides {
	if len(sets) == 0 && len(o.of[p]) == 0 {
		return o
	}
	changed := map[bucket.Key]*bucket.Override{}
	for key, kept := range o.of[p] {
		if !has(limits, key.Limit) {
			changed[key] = kept
		}
	}
	for _, set := range sets {
		if has(limits, set.Limit) {
			changed[set.key()] = set.Override
		}
	}
	if maps.EqualFunc(changed, o.of[p], (*bucket.Override).Equal) {
		return o // Or two regions would tell each other of the same ones for ever.
	}
	return o.having(p, changed, entry)
}

func (o *overrides) having(p bucket.Partition, changed map[bucket.Key]*bucket.Override, entry Index) *overrides {
	next := *o
	next.count, next.of[p], next.changed[p] = o.count+len(changed)-len(o.of[p]), changed, entry
	return &next
}

// dropOrphanedOverrides deletes the overrides of the limits that have left the policy's
// history. Otherwise a new limit that is given such a name, years later, would have them.
func (v *View) dropOrphanedOverrides() {
	orphaned := func(key bucket.Key, _ *bucket.Override) bool { return v.Policies.Known(key.Limit) == nil }
	for p := range bucket.Partition(bucket.Partitions) {
		for key, o := range v.overrides.of[p] {
			if orphaned(key, o) {
				kept := maps.Clone(v.overrides.of[p])
				maps.DeleteFunc(kept, orphaned)
				v.overrides = v.overrides.having(p, kept, v.Index)
				break
			}
		}
	}
}

// Override returns the override that is in force on a bucket, or nil.
func (v *View) Override(key bucket.Key, now bucket.Instant) *bucket.Override {
	if v.overrides.count == 0 {
		return nil
	}
	return v.overrides.of[key.Subject.Partition()][key].At(now)
}

// Overridden returns r as a subject's override, if any, changes it.
func (v *View) Overridden(r *bucket.Rule, subject bucket.Subject, now bucket.Instant) *bucket.Rule {
	if o := v.Override(bucket.Key{Limit: r.Limit.ID, Subject: subject}, now); o != nil {
		return o.OnAt(r, now)
	}
	return r
}

// Overrides yields every override, in no order. Some may have expired, wholly or in part: see [bucket.Override.At].
func (v *View) Overrides() iter.Seq2[bucket.Key, *bucket.Override] {
	return func(yield func(bucket.Key, *bucket.Override) bool) {
		for _, partition := range &v.overrides.of {
			for key, o := range partition {
				if !yield(key, o) {
					return
				}
			}
		}
	}
}

// overridesInForce counts those that have not expired. The others stay until their partition next changes.
func (v *View) overridesInForce(now bucket.Instant) (count int) {
	for _, o := range v.Overrides() {
		if o.At(now) != nil {
			count++
		}
	}
	return count
}

// OverridesIn returns how many overrides a partition has, expired or not.
func (v *View) OverridesIn(p bucket.Partition) int { return len(v.overrides.of[p]) }

// SetOverride sets a bucket's override, or with none deletes it.
type SetOverride struct {
	Limit    bucket.LimitID   `json:"limit"`
	Subject  [2]uint64        `json:"subject"`
	Override *bucket.Override `json:"override,omitempty"`
	// Only confines a deletion to one layer.
	Only Layer `json:"only,omitempty"`
}

// Layer is one of the two things that a subject can have under a limit.
type Layer string

// The layers. A deletion that names neither takes the upper one of those that are there.
const (
	BlockLayer   Layer = "block"
	NumbersLayer Layer = "numbers"
)

// Without returns what a deletion leaves of an override, and whether it found anything to delete.
func (l Layer) Without(o *bucket.Override) (rest *bucket.Override, found bool) {
	switch {
	case o == nil:
		return nil, false
	case l == BlockLayer:
		return o.NumbersAlone(), o.Block
	case l == NumbersLayer:
		return o.BlockAlone(), o.NumbersAlone() != nil
	}
	return o.Beneath, true
}

// KeepsLayers reports whether a block under a limit can lie over a subject's numbers. Format 1 has room for
// only one of the two, so until every region that keeps the limit is past it, each replaces the other.
func (v *View) KeepsLayers(id bucket.LimitID) bool {
	if v.Homed[id] != nil {
		return v.SharedLevel() >= Level2
	}
	return v.Level() >= Level2
}

func (s *SetOverride) needs() Level {
	if s.Only != "" || s.Override != nil && s.Override.Beneath != nil {
		return Level2
	}
	return Level1
}

// overrideAt returns o as a region at some level can read it.
func overrideAt(level Level, o *bucket.Override) *bucket.Override {
	if level < Level2 && o.Beneath != nil {
		return o.BlockAlone()
	}
	return o
}

// OverrideOf returns the command that sets or deletes the override of key.
func OverrideOf(key bucket.Key, o *bucket.Override) *SetOverride {
	return &SetOverride{Limit: key.Limit, Subject: [2]uint64{key.Subject.Hi, key.Subject.Lo}, Override: o}
}

func (s *SetOverride) key() bucket.Key {
	return bucket.Key{Limit: s.Limit, Subject: bucket.Subject{Hi: s.Subject[0], Lo: s.Subject[1]}}
}

func (v *View) setOverride(s *SetOverride) Refusal {
	if !v.Decides(s.Limit) {
		return Elsewhere
	}
	before, after := v.Override(s.key(), v.At), s.Override
	switch {
	case s.Override == nil:
		var found bool
		after, found = s.Only.Without(before)
		if !found {
			return NotFound
		}
	case v.KeepsLayers(s.Limit):
		after = before.With(s.Override)
	}
	next := v.overrides.with(s.key(), after, v.At, v.Index)
	if next.count > MaxOverrides {
		return Full
	}
	v.overrides = next
	return ""
}

func loadOverrides(head *snapshotHead) error {
	o := &overrides{count: len(head.Overrides), syncs: head.Syncs}
	for _, set := range head.Overrides {
		if set == nil || set.Override == nil {
			return fmt.Errorf("%w: an override is empty", ErrDamaged)
		}
		p := set.key().Subject.Partition()
		if o.of[p] == nil {
			o.of[p] = map[bucket.Key]*bucket.Override{}
		}
		o.of[p][set.key()] = set.Override
	}
	o.markChanged(head.Applied)
	head.View.overrides = o
	return checkSyncs(o.syncs)
}

func (o *overrides) markChanged(entry Index) {
	for p := range o.changed {
		o.changed[p] = entry
	}
}
