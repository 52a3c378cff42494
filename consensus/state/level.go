package state

import (
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// levelFeature is which formats the region may write.
var levelFeature = feature{
	local: []string{"Raised"},
	apply: func(_ *Machine, v *View, c *Command) (Refusal, error) {
		if c.Raise == nil {
			return "", errNotMine
		}
		return v.raise(c.Raise)
	},
	afterCommand: func(_ *Machine, v, before *View) {
		if v.Policies != before.Policies || v.Raised != before.Raised {
			v.setLimitFormats()
		}
		v.setMatching()
	},
	load: func(head *snapshotHead) error {
		head.View.setLimitFormats()
		head.View.setMatching()
		return nil
	},
}

// Level is a region's feature level: which entries its log may have, and which fixes are on.
// A region at level N writes data format N. The level only rises, and only once every member
// can bear it, because a replica stops at an entry that it cannot read.
type Level int

// The levels.
const (
	// Level1 is the first release's. Any member may still go back to that.
	Level1 Level = 1
	// Level2 has records that name their rule, revisions in compiled form, charges with an
	// ID, and a time that never runs backwards.
	Level2 Level = 2

	// NewestLevel is the highest that this code can bear.
	NewestLevel Level = Format
)

// Early refuses an entry that needs a higher level than the region has.
const Early Refusal = "early"

// Level returns the region's feature level.
func (v *View) Level() Level { return max(v.Raised, Level1) }

// LevelOf returns the level that a region is known to have reached. Level 1 has nowhere to
// keep another region's, so until this one has risen, all count as level 1.
func (v *View) LevelOf(region bucket.Region) Level {
	if region == v.Region {
		return v.Level()
	}
	return max(v.Abroad[region].Level, Level1)
}

// RegionsBelow returns, in order, the other regions that are not known to have reached a
// level: those that have been heard from, and those that the policy names.
func (v *View) RegionsBelow(level Level) []bucket.Region {
	regions := slices.Collect(maps.Keys(v.Abroad))
	if p := v.Policies.Current; p != nil {
		regions = append(regions, p.Regions...)
	}
	regions = slices.DeleteFunc(regions, func(r bucket.Region) bool { return r == v.Region || v.LevelOf(r) >= level })
	slices.Sort(regions)
	return slices.Compact(regions)
}

// SharedLevel returns the level that every region has reached. Whatever crosses regions may
// need no more.
func (v *View) SharedLevel() Level {
	level := v.Level()
	for len(v.RegionsBelow(level)) > 0 {
		level--
	}
	return level
}

// Raise lifts the region's level. It names the processes that were seen to bear the new one,
// so it is refused if a member has joined or started again since. Repeated, it is Unchanged.
type Raise struct {
	To      Level     `json:"to"`
	Bearers []Process `json:"bearers"`
}

func (v *View) raise(r *Raise) (Refusal, error) {
	switch {
	case r.To > NewestLevel:
		return "", checkFormat(int(r.To))
	case r.To <= v.Level():
		return Unchanged, nil
	case slices.ContainsFunc(v.Members, func(member Member) bool { return !slices.Contains(r.Bearers, member.Process) }):
		return Stale, nil
	}
	v.Raised = r.To
	v.dropOrphanedOverrides()
	// The copies here came in format 1, without what their records may have had beyond it.
	v.Abroad = maps.Clone(v.Abroad)
	for region, a := range v.Abroad {
		a.Round, a.Imports = Round{}, a.Imports+1
		v.Abroad[region] = a
	}
	return "", nil
}

// setLimitFormats tells each limit which format its buckets must keep to.
func (v *View) setLimitFormats() {
	for _, l := range v.Policies.known() {
		l.KeepFormat1(v.Level() < Level2)
	}
}

// setMatching has the policy match as in format 1 while this region, or one that it hears, is
// at level 1, since they must all find the same bucket for a request. A region that is only
// named does not count: a misspelt name would turn the fixes off.
func (v *View) setMatching() {
	behind := v.Level() < Level2
	for region := range v.Abroad {
		behind = behind || v.LevelOf(region) < Level2
	}
	if p := v.Policies.Current; p != nil {
		p.KeepFormat1(behind)
	}
}

// levelOf returns the level that a region needs to read a bucket.
func levelOf(b *bucket.Bucket) Level {
	if b.NeedsFormat2() {
		return Level2
	}
	return Level1
}

// readableAt returns b as a region at some level can read it.
func readableAt(level Level, b bucket.Bucket) bucket.Bucket {
	if level < Level2 {
		return b.InFormat1()
	}
	return b
}

// Within returns c without the parts that a region at some level cannot keep, and can do
// without.
func (c Command) Within(level Level) Command {
	if level >= Level2 {
		return c
	}
	if c.Import != nil {
		in := *c.Import
		in.Level = 0
		c.Import = &in
	}
	if c.Adopt != nil {
		adopt := &Adopt{}
		for _, r := range c.Adopt.Revisions {
			adopt.Revisions = append(adopt.Revisions, r.inFormat1())
		}
		c.Adopt = adopt
	}
	return c
}
