package regions

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/problem"
)

// Contact is whether a region is heard from.
type Contact uint8

// The contacts.
const (
	Here Contact = iota
	InTouch
	Silent
	NeverHeard
)

// ContactWith returns whether a region is heard from.
func ContactWith(v *state.View, region bucket.Region, now bucket.Instant) Contact {
	switch a, heard := v.Abroad[region]; {
	case region == v.Region:
		return Here
	case !heard:
		return NeverHeard
	case now.Sub(a.Heard) > state.Term:
		return Silent
	}
	return InTouch
}

func (c Contact) lost() bool { return c == Silent || c == NeverHeard }

// Status is one region, as this one has heard of it. node.RegionStatus says what each field means.
type Status struct {
	Name           bucket.Region
	Contact        Contact
	Nodes          int
	Listed         bool
	Lag            time.Duration
	PolicyRevision uint64
	SamePolicy     bool
	Limits         []string
	Level          state.Level
}

// Describe returns every region that is heard of or that the policy needs, in order of name. The
// view does not name its own region until that is founded, so here does.
func Describe(v *state.View, here bucket.Region, now bucket.Instant) (all []Status) {
	listed := listInForce(v)
	decides := map[bucket.Region][]string{}
	for l, custody := range homed(v) {
		decides[custody.Source()] = append(decides[custody.Source()], l.Name)
	}
	names := slices.Concat(listed, slices.Collect(maps.Keys(v.Abroad)), slices.Collect(maps.Keys(decides)), list{here})
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		r := Status{Name: name, Contact: ContactWith(v, name, now), Listed: listed.names(name), Limits: decides[name]}
		switch a := v.Abroad[name]; {
		case name == here:
			r.Contact, r.Nodes, r.Level = Here, len(v.Members), v.Level()
			r.PolicyRevision, r.SamePolicy = v.Policies.Stamp().Number, true
		case r.Contact != NeverHeard:
			r.Nodes = len(a.Peers)
			r.PolicyRevision, r.SamePolicy = a.Policy.Number, v.Policies.SameAs(a)
			if v.Level() > state.Level1 {
				r.Level = v.LevelOf(name)
			}
			if a.Current != 0 {
				r.Lag = max(now.Sub(a.Current), 0)
			}
		}
		all = append(all, r)
	}
	return all
}

// homed yields the limits in force that have a home, in the policy's order, with who holds each.
func homed(v *state.View) iter.Seq2[*bucket.Limit, *state.Keeping] {
	return func(yield func(*bucket.Limit, *state.Keeping) bool) {
		if v.Policies.Current == nil {
			return
		}
		for _, l := range v.Policies.Current.Limits {
			if custody := v.Homed[l.ID]; custody != nil && !yield(l, custody) {
				return
			}
		}
	}
}

// moving reports whether a limit's records have yet to reach the home that the policy gives it.
func moving(l *bucket.Limit, custody *state.Keeping) bool {
	return custody.Holder != l.Home || custody.From != ""
}

// Holds reports whether a region decides any limit with a home.
func Holds(v *state.View, region bucket.Region) bool {
	for _, custody := range v.Homed {
		if custody.Holder == region {
			return true
		}
	}
	return false
}

// Problems says what is amiss between this region and the others. A node that is stale hears no
// region, and so does not blame them for their silence.
func Problems(v *state.View, here bucket.Region, now bucket.Instant, stale bool) (all problem.List) {
	for _, r := range Describe(v, here, now) {
		switch kind := "region " + string(r.Name); {
		case r.Contact == NeverHeard:
			all.Add(kind, "the policy names region %s, which has never been heard from: start it with --region %[1]s and a node of this one in --join, or check its spelling", r.Name)
		case r.Contact == Silent && !stale:
			all.Add(kind, "region %s has been silent for %s", r.Name, now.Sub(v.Abroad[r.Name].Heard).Round(time.Second))
		case r.Contact == Here && !r.Listed && len(v.Homed) > 0:
			all.Add("unlisted", "this region, %s, is not among the policy's regions: it has no lease of a limit whose home is out of reach", r.Name)
		}
	}
	for _, region := range slices.Sorted(maps.Keys(v.Abroad)) {
		if dispute := Dispute(v, region); dispute != "" && ContactWith(v, region, now) == InTouch {
			all.Add("policy of "+string(region), "%s", dispute)
		}
	}
	for l, custody := range homed(v) {
		if moving(l, custody) && now.Sub(v.Policies.Lineage(v.Policies.PartOf(l.ID)).Last().At) > state.Term {
			all.Add("move of "+l.Name, "limit %s has yet to move from %s to %s, which needs both: if %[2]s is gone for good, apply the policy again with --force",
				l.Name, custody.Source(), l.Home)
		}
	}
	return all
}

// latest returns the main policy's revision in force. There must be one.
func latest(v *state.View) *state.Revision { return &v.Policies.History[len(v.Policies.History)-1] }

// HavePolicy reports whether every region that is heard from has this one's revision of a part, or with no
// name of the main policy, and each of its limits whose move can be made is at its home.
func HavePolicy(v *state.View, part string, now bucket.Instant) bool {
	for region, a := range v.Abroad {
		if ContactWith(v, region, now) == InTouch && !v.Policies.Agrees(a, part) {
			return false
		}
	}
	for l, custody := range homed(v) {
		forced := len(v.Policies.Lineage(part).Last().Gone) > 0
		canLeave := forced || !ContactWith(v, custody.Source(), now).lost()
		if v.Policies.PartOf(l.ID) == part && moving(l, custody) && canLeave && !ContactWith(v, l.Home, now).lost() {
			return false
		}
	}
	return true
}
