package node

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/abroad"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/lease"
)

// RegionStatus is one region, as this node's region has heard of it.
type RegionStatus struct {
	Name  string
	State RegionState
	// Nodes is how many members it has, and Listed says that the policy names it.
	Nodes  int
	Listed bool
	// Lag is how far behind this region's copies of its records may be. A region with no
	// news says so four times a second.
	Lag time.Duration
	// PolicyRevision is the one in force there, and SamePolicy says that it is this region's.
	PolicyRevision uint64
	SamePolicy     bool
	// Limits has the names of those with a home that it decides.
	Limits []string
	// Level is its feature level. Another region's is zero until it has been heard from while
	// this one is past level 1.
	Level Level
}

// RegionState is whether a region is heard from.
type RegionState uint8

// The states.
const (
	Here RegionState = iota
	InTouch
	Silent
	NeverHeard
)

func (s RegionState) String() string {
	return [...]string{"this one", "in touch", "silent", "never heard"}[s]
}

// Regions returns every region that is heard of or that the policy needs, in order of name.
func (n *Node) Regions() (all []RegionStatus) {
	v, now := n.view(), n.agreement.Time(n.now())
	var listed []bucket.Region
	held := map[bucket.Region][]string{}
	if p := v.Policies.Current; p != nil {
		listed = p.Regions
		for _, l := range p.Limits {
			if k := v.Homed[l.ID]; k != nil {
				held[k.Source()] = append(held[k.Source()], l.Name)
			}
		}
	}
	here := bucket.Region(n.cfg.Region)
	names := slices.Concat(listed, slices.Collect(maps.Keys(v.Abroad)), slices.Collect(maps.Keys(held)), []bucket.Region{here})
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		r := RegionStatus{Name: string(name), State: stateOfRegion(v, name, now), Listed: slices.Contains(listed, name), Limits: held[name]}
		switch a := v.Abroad[name]; {
		case name == here:
			r.State, r.Nodes, r.PolicyRevision, r.SamePolicy = Here, len(v.Members), v.Policies.Stamp().Number, true
			r.Level = v.Level()
		case r.State != NeverHeard:
			if v.Level() > state.Level1 {
				r.Level = v.LevelOf(name)
			}
			r.Nodes, r.PolicyRevision, r.SamePolicy = len(a.Peers), a.Policy.Number, a.Policy == v.Policies.Stamp()
			if a.Current != 0 {
				r.Lag = max(now.Sub(a.Current), 0)
			}
		}
		all = append(all, r)
	}
	return all
}

func stateOfRegion(v *state.View, region bucket.Region, now bucket.Instant) RegionState {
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

// regionProblems says what is amiss between this region and the others.
func (n *Node) regionProblems(v *state.View, now clock.Reading) (all []problem) {
	add := func(kind, format string, args ...any) { all = append(all, problem{kind, fmt.Sprintf(format, args...)}) }
	wall := n.agreement.Time(now)
	for _, r := range n.Regions() {
		switch a := v.Abroad[bucket.Region(r.Name)]; {
		case r.State == NeverHeard:
			add("region "+r.Name, "the policy names region %s, which has never been heard from: start it with --region %[1]s and a node of this one in --join, or check its spelling", r.Name)
		case r.State == Silent && !n.Stale():
			add("region "+r.Name, "region %s has been silent for %s", r.Name, wall.Sub(a.Heard).Round(time.Second))
		case r.State == Here && !r.Listed && len(v.Homed) > 0:
			add("unlisted", "this region, %s, is not among the policy's regions: it has no lease of a limit whose home is out of reach", r.Name)
		}
	}
	for _, region := range slices.Sorted(maps.Keys(v.Abroad)) {
		dispute := abroad.Dispute(v, region)
		if dispute != "" && stateOfRegion(v, region, wall) == InTouch {
			add("policy of "+string(region), "%s", dispute)
		}
	}
	for _, home := range abroad.Homes(v) {
		if partitions, longest := n.leases.Homes.Of(home).Over(n.cfg.patience(), now); partitions > 0 && holdsAny(v, home) {
			halvings := lease.Halvings(v, longest)
			add(fmt.Sprint("leases of ", home, " ", halvings), "%d partitions of region %s have had no owner in reach for %s: the limits that it decides follow on_partition, with a lease of 1/%d for this region",
				partitions, home, longest.Round(100*time.Millisecond), max(len(v.Policies.Current.Regions), 1)<<halvings)
		}
	}
	if history := v.Policies.History; len(history) > 0 && wall.Sub(history[len(history)-1].At) > state.Term {
		for _, l := range v.Policies.Current.Limits {
			if k := v.Homed[l.ID]; k != nil && (k.Holder != l.Home || k.From != "") {
				add("move of "+l.Name, "limit %s has yet to move from %s to %s, which needs both: if %[2]s is gone for good, apply the policy again with --force", l.Name, k.Source(), l.Home)
			}
		}
	}
	return all
}

func holdsAny(v *state.View, region bucket.Region) bool {
	for _, k := range v.Homed {
		if k.Holder == region {
			return true
		}
	}
	return false
}

// regionsMet reports whether this region and each other that gossip shows have heard from one
// another, and the owners of their limits are in reach.
func (n *Node) regionsMet() bool {
	v, homes := n.view(), abroad.Homes(n.view())
	for _, m := range n.gossip.Members() {
		region := bucket.Region(m.Region)
		if m.Region == n.cfg.Region {
			continue
		}
		if a := v.Abroad[region]; !a.Hears || a.Policy != v.Policies.Stamp() {
			return false
		}
		if slices.Contains(homes, region) && !n.inReach(n.router.Atlas.Table(v, region).Owners()) {
			return false
		}
	}
	return true
}

// Takeover is a limit that moved without its last holder.
type Takeover struct {
	Limit, From, To string
	// Copied is the time up to which the new home has the records, or zero if it has none.
	// What was used since is forgotten.
	Copied time.Time
}

// takeovers returns the moves that a policy's limits would make from regions that are not
// heard from. Those that the policy in force already waits for count only if forced.
func (n *Node) takeovers(v *state.View, limits []*bucket.Limit, forced bool) (all []Takeover, _ error) {
	now := n.agreement.Time(n.now())
	away := func(region bucket.Region) bool { return region != "" && stateOfRegion(v, region, now) >= Silent }
	for _, l := range limits {
		k := v.Homed[l.ID]
		if k == nil || l.Home == "" || !forced && l.Home == v.Policies.Known(l.ID).Home {
			continue
		}
		gone := k.From
		if away(k.Holder) {
			gone = k.Holder
		}
		if !away(gone) || gone == l.Home {
			continue
		}
		t, copied := Takeover{Limit: l.Name, From: string(gone), To: string(l.Home)}, v.Abroad[l.Home].Follows[k.Source()]
		switch {
		case l.Home == k.Source() && l.Home == v.Region:
			copied = now
		case l.Home == v.Region:
			copied = v.Abroad[k.Source()].Current
		case away(l.Home):
			return nil, fail.Unchanged(fail.Unavailable("limit %s cannot move from %s to %s, because neither is heard from", l.Name, gone, l.Home))
		}
		if copied != 0 {
			t.Copied = copied.Time()
		}
		if all = append(all, t); !forced {
			return nil, fail.Unchanged(fail.Unavailable("limit %s cannot be handed over to %s, because %s is not heard from; if it is gone for good, policy apply --force starts from %s",
				l.Name, l.Home, gone, t.copies(now.Time())))
		}
	}
	return all, nil
}

func (t Takeover) copies(now time.Time) string {
	if t.Copied.IsZero() {
		return "nothing, as there are no copies of its records"
	}
	return fmt.Sprintf("copies that are %s old", now.Sub(t.Copied).Round(time.Second))
}

// regionsHave reports whether every region that is heard from has the policy in force here,
// and each limit whose move can be made is at its home.
func (n *Node) regionsHave(v *state.View) bool {
	now := n.agreement.Time(n.now())
	for region, a := range v.Abroad {
		if stateOfRegion(v, region, now) == InTouch && a.Policy != v.Policies.Stamp() {
			return false
		}
	}
	gone := v.Policies.History[len(v.Policies.History)-1].Gone
	return !slices.ContainsFunc(v.Policies.Current.Limits, func(l *bucket.Limit) bool {
		k := v.Homed[l.ID]
		return k != nil && (k.Holder != l.Home || k.From != "") && stateOfRegion(v, l.Home, now) < Silent &&
			(len(gone) > 0 || stateOfRegion(v, k.Source(), now) < Silent)
	})
}
