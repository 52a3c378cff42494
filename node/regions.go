package node

import (
	"time"

	"github.com/varco-limiter/varco/node/internal/regions"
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
	Here       = RegionState(regions.Here)
	InTouch    = RegionState(regions.InTouch)
	Silent     = RegionState(regions.Silent)
	NeverHeard = RegionState(regions.NeverHeard)
)

func (s RegionState) String() string {
	return [...]string{"this one", "in touch", "silent", "never heard"}[s]
}

// Regions returns every region that is heard of or that the policy needs, in order of name.
func (n *Node) Regions() (all []RegionStatus) {
	for _, r := range regions.Describe(n.replica.View(), n.replica.Region, n.replica.Time()) {
		all = append(all, RegionStatus{
			Name: string(r.Name), State: RegionState(r.Contact), Nodes: r.Nodes, Listed: r.Listed, Lag: r.Lag,
			PolicyRevision: r.PolicyRevision, SamePolicy: r.SamePolicy, Limits: r.Limits, Level: r.Level,
		})
	}
	return all
}
