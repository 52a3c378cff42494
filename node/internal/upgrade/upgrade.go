// Package upgrade says how far a region has come towards the newest feature level, and whom
// it waits for, and refuses what needs a level that is not in force yet. The leader raises the
// level by itself, in package consensus.
package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/ring"
)

// Status is the state of an upgrade.
type Status struct {
	// Level is the region's, Shared the one that every region has, and Newest the highest
	// that this build can bear.
	Level, Shared, Newest state.Level
	// Behind has this region's members first, and is empty once Shared is Newest.
	Behind []Behind
}

// Behind is a member, or another region, that a level waits for.
type Behind struct {
	// Name is empty for a region of which no single member is known to be the cause.
	Name   string
	Region bucket.Region
	// Reason completes a sentence that starts with the name: "is down".
	Reason string
}

func (b Behind) String() string {
	if b.Name == "" {
		return fmt.Sprintf("region %s %s", b.Region, b.Reason)
	}
	return fmt.Sprintf("%s in region %s %s", b.Name, b.Region, b.Reason)
}

// Bears returns the highest level that a node can bear. The first release states none.
func Bears(node ring.Member) state.Level { return max(state.Level(node.Bears), state.Level1) }

// Of returns the state of the upgrade, from a view, the Raft group and the nodes that gossip shows.
func Of(v *state.View, servers []consensus.Server, seen []ring.Member) Status {
	s := Status{Level: v.Level(), Shared: v.SharedLevel(), Newest: state.NewestLevel}
	if s.Level < s.Newest {
		s.Behind = append(membersBehind(v, seen), joinersBehind(v, servers, seen)...)
	}
	for _, region := range v.RegionsBelow(s.Newest) {
		s.Behind = append(s.Behind, regionBehind(v, region, seen)...)
	}
	return s
}

func membersBehind(v *state.View, seen []ring.Member) (all []Behind) {
	for _, m := range v.Members {
		reason := "is down"
		i := slices.IndexFunc(seen, func(node ring.Member) bool { return node.ID == string(m.ID) })
		if i >= 0 && m.Live && m.Intent != state.Stopping {
			reason = obstacle(seen[i])
		}
		if reason != "" {
			all = append(all, Behind{Name: m.Name, Region: v.Region, Reason: reason})
		}
	}
	return all
}

// joinersBehind has those that get the log and have yet to become members.
func joinersBehind(v *state.View, servers []consensus.Server, seen []ring.Member) (all []Behind) {
	for _, server := range servers {
		joiner := Behind{Name: string(server.ID), Region: v.Region, Reason: "went down while it was joining, and is removed after --remove-after"}
		if i := slices.IndexFunc(seen, func(node ring.Member) bool { return node.ID == string(server.ID) }); i >= 0 {
			joiner.Name, joiner.Reason = seen[i].Name, obstacle(seen[i])
		}
		if v.Member(server.ID) == nil && joiner.Reason != "" {
			all = append(all, joiner)
		}
	}
	return all
}

func regionBehind(v *state.View, region bucket.Region, seen []ring.Member) (all []Behind) {
	for _, node := range seen {
		if reason := obstacle(node); node.Region == string(region) && reason != "" {
			all = append(all, Behind{Name: node.Name, Region: region, Reason: reason})
		}
	}
	_, heard := v.Abroad[region]
	switch {
	case all != nil:
		return all
	case !heard:
		return []Behind{{Region: region, Reason: "has never been heard from"}}
	case v.Level() < state.NewestLevel:
		return nil // It may well have risen, which level 1 cannot record.
	}
	return []Behind{{Region: region, Reason: fmt.Sprintf("is at level %d", v.LevelOf(region))}}
}

// obstacle says why a running node keeps its region from the newest level, if it does.
func obstacle(node ring.Member) string {
	switch {
	case Bears(node) < state.NewestLevel:
		return fmt.Sprintf("runs an older Varco (%q)", node.Version)
	case node.Holds:
		return "runs with --hold-upgrade"
	}
	return ""
}

// Reach is whose level something needs.
type Reach uint8

// The reaches.
const (
	ThisRegion Reach = iota
	EveryRegion
)

// Lacks explains why something that needs a level cannot be done yet. It returns nothing if
// it can.
func (s Status) Lacks(level state.Level, here bucket.Region, reach Reach) string {
	has, where := s.Level, fmt.Sprintf(", and level %d is in force", s.Level)
	if reach == EveryRegion {
		has, where = s.Shared, " in every region"
	}
	if has >= level {
		return ""
	}
	var behind []string
	for _, b := range s.Behind {
		if reach == EveryRegion || b.Region == here {
			behind = append(behind, b.String())
		}
	}
	return fmt.Sprintf("needs feature level %d%s: %s", level, where, cmp.Or(strings.Join(behind, "; "), "it is about to rise"))
}

// TooOld returns the nodes in sight that ask to join the region, and cannot bear its level.
func TooOld(v *state.View, seen []ring.Member) []ring.Member {
	return slices.DeleteFunc(slices.Clone(seen), func(node ring.Member) bool {
		return node.Region != string(v.Region) || Bears(node) >= v.Level() || node.Cluster != "" && node.Cluster != v.Cluster ||
			v.Member(state.MemberID(node.ID)) != nil
	})
}
