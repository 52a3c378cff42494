package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/upgrade"
	"github.com/varco-limiter/varco/ring"
)

// Status is a region as one node sees it.
type Status struct {
	// Node is that node, and Leader is empty if it knows of none.
	Region, Node, Leader string
	PolicyRevision       uint64
	Members              []MemberStatus
	// Bearable is how many more voters the region can lose at once, by those that this node
	// reaches. Below zero it is how many must come back.
	Bearable int
	// Regions includes this one.
	Regions []RegionStatus
	// Unowned is how many partitions have no owner.
	Unowned             int
	Buckets, MaxBuckets int
	Upgrade             Upgrade
	// Stale says that the node is cut off, and the rest is what it last knew.
	Stale bool
	// Problems has a sentence for anything that is degraded.
	Problems []string
}

// MemberStatus is one member of a region.
type MemberStatus struct {
	Name, ID, Addr           string
	Voter, Leader, Reachable bool
	Partitions               int
	State                    MemberState
	// Losses is how often it was lost while it owned partitions, each of which cost
	// their subjects one allowance.
	Losses uint64
	// Version is its build's, and Level the highest that it can bear. Both are zero while
	// gossip does not have the member.
	Version string
	Level   Level
}

// MemberState is what a member is doing.
type MemberState uint8

// The states.
const (
	Serving MemberState = iota
	Joining
	Stopping
	Draining
	StandingAside
	Down
	// Unreachable is out of this node's reach, and has a term as far as this node knows.
	Unreachable
)

func (s MemberState) String() string {
	return [...]string{"serving", "joining", "stopping", "draining", "standing aside", "down", "unreachable"}[s]
}

// Status returns the region as this node sees it.
func (n *Node) Status() Status {
	v := n.replica.View()
	s := Status{
		Region: n.cfg.Region, Node: n.cfg.Name, PolicyRevision: v.Policies.Stamp().Number,
		Members: n.members(v), Regions: n.Regions(), Upgrade: n.upgrade.Status(), Bearable: n.health.Attendance().Bearable(),
		Unowned: v.Owned(""), Buckets: n.owner.Buckets(), MaxBuckets: n.cfg.MaxBuckets, Stale: n.Stale(),
	}
	if i := slices.IndexFunc(s.Members, func(m MemberStatus) bool { return m.Leader }); i >= 0 {
		s.Leader = s.Members[i].Name
	}
	for _, p := range n.health.Problems() {
		s.Problems = append(s.Problems, p.Text)
	}
	return s
}

// members returns those of a view, and then the nodes that are joining them.
func (n *Node) members(v *state.View) (all []MemberStatus) {
	leader, servers, seen := n.group.Leader(), n.group.Servers(), n.gossip.Members()
	add := func(id state.MemberID, m MemberStatus) {
		m.ID, m.Reachable = string(id), n.mesh.Reaches(id)
		m.Leader, m.Voter = id == leader, slices.Contains(servers, consensus.Server{ID: id, Voter: true})
		if i := slices.IndexFunc(seen, func(node ring.Member) bool { return node.ID == m.ID }); i >= 0 {
			m.Version, m.Level = seen[i].Version, upgrade.Bears(seen[i])
		}
		all = append(all, m)
	}
	for _, m := range v.Members {
		add(m.ID, MemberStatus{Name: m.Name, Addr: m.PeerAddr, Partitions: v.Owned(m.ID), State: stateOf(&m, n.mesh.Reaches(m.ID)), Losses: m.Losses})
	}
	for _, node := range seen {
		id := state.MemberID(node.ID)
		banned := v.IsBanned(state.Process{ID: id, Incarnation: state.Incarnation(node.Incarnation)})
		if v.Member(id) == nil && !banned && (id == n.self.ID || n.group.Has(id)) {
			add(id, MemberStatus{Name: node.Name, Addr: node.PeerAddr, State: Joining})
		}
	}
	return all
}

func stateOf(m *state.Member, reached bool) MemberState {
	switch {
	case !m.Live:
		return Down
	case !reached:
		return Unreachable
	case m.Departure != state.Staying:
		return Draining
	case m.Intent == state.Stopping:
		return Stopping
	case m.Intent == state.Aside:
		return StandingAside
	}
	return Serving
}

// Stale reports whether the node is cut off from a majority of its region.
func (n *Node) Stale() bool { return n.replica.Stale() }

// Ready returns nil once the node can answer checks, degraded or not, and until it
// stops. Otherwise it says what the node waits for.
//
// On a first start that is when its region owns every partition and has the policy. A
// node that starts again gives its region one term to answer before it serves from
// leases, and any node gives the other regions that it sees as long.
func (n *Node) Ready() error {
	if n.Err() != nil {
		n.health.Withdraw()
	}
	return n.health.Ready()
}

// Identity says where a node belongs.
type Identity struct {
	Node, Region string
	// Cluster tells its region from any other of that name, and from the one that it was
	// recovered or restored from. It is empty until the node is ready.
	Cluster string
}

// Identity returns where this node belongs.
func (n *Node) Identity() Identity {
	v := n.replica.View()
	self := Identity{Node: n.cfg.Name, Region: n.cfg.Region, Cluster: v.Cluster}
	if v.Restored != 0 {
		self.Cluster += fmt.Sprint("+", v.Restored)
	}
	return self
}

// Now returns the time by the region's clocks, which holds even if this node's own is off.
func (n *Node) Now() time.Time { return n.replica.ClockTime() }
