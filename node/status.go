package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/lease"
)

// Status is a region as one node sees it.
type Status struct {
	// Node is that node, and Leader is empty if it knows of none.
	Region, Node, Leader string
	PolicyRevision       uint64
	Members              []MemberStatus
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
)

func (s MemberState) String() string {
	return [...]string{"serving", "joining", "stopping", "draining", "standing aside", "down"}[s]
}

// Stale reports whether the node is cut off from a majority of its region.
func (n *Node) Stale() bool { return !n.member.InTouch(state.Term) }

// Status returns the region as this node sees it.
func (n *Node) Status() Status {
	v, leader, servers := n.view(), n.group.Leader(), n.group.Servers()
	s := Status{
		Region: n.cfg.Region, Node: n.cfg.Name, PolicyRevision: v.Policies.Stamp().Number,
		Unowned: v.Owned(""), Buckets: n.owner.Buckets(), MaxBuckets: n.cfg.MaxBuckets, Stale: n.Stale(),
		Regions: n.Regions(), Upgrade: n.upgrade(v),
	}
	add := func(id state.MemberID, m MemberStatus) {
		m.ID, m.Leader, m.Reachable = string(id), id == leader, id == n.self.ID || n.mesh.Link(id).Up()
		m.Version, m.Level = n.versionOf(id)
		if m.Voter = slices.Contains(servers, consensus.Server{ID: id, Voter: true}); m.Leader {
			s.Leader = m.Name
		}
		s.Members = append(s.Members, m)
	}
	for i := range v.Members {
		m := &v.Members[i]
		add(m.ID, MemberStatus{Name: m.Name, Addr: m.PeerAddr, Partitions: v.Owned(m.ID), State: stateOf(m), Losses: m.Losses})
	}
	for _, seen := range n.gossip.Members() {
		id := state.MemberID(seen.ID)
		banned := v.IsBanned(state.Process{ID: id, Incarnation: state.Incarnation(seen.Incarnation)})
		if v.Member(id) == nil && !banned && (id == n.self.ID || n.group.Has(id)) {
			add(id, MemberStatus{Name: seen.Name, Addr: seen.PeerAddr, State: Joining})
		}
	}
	for _, p := range n.problems(n.now()) {
		s.Problems = append(s.Problems, p.text)
	}
	return s
}

func stateOf(m *state.Member) MemberState {
	switch {
	case !m.Live:
		return Down
	case m.Departure != state.Staying:
		return Draining
	case m.Intent == state.Stopping:
		return Stopping
	case m.Intent == state.Aside:
		return StandingAside
	}
	return Serving
}

// A problem is something degraded. Its text may change while its kind goes on.
type problem struct{ kind, text string }

// overflowLasts is how long after its last use an overflow bucket is a problem.
const overflowLasts = 10 * time.Second

func (n *Node) problems(now clock.Reading) (all []problem) {
	add := func(kind, format string, args ...any) { all = append(all, problem{kind, fmt.Sprintf(format, args...)}) }
	all = n.strangeProtocols()
	if !n.answering.Load() {
		kind := "not ready"
		if n.belongs.Yielded() {
			kind = "second founding" // so that it is logged even if the node was never ready
		}
		add(kind, "this node is not ready: %s", n.waitingFor())
		return all
	}
	if n.hasLeft() {
		add("left", "this node has left its region, and is about to exit")
		return all
	}
	v := n.view()
	if err := n.dir.Fault(); err != nil {
		add("disk", "this node cannot write to its data directory, and admits nothing that it cannot record: %v", err)
	}
	if n.agreement.Off(now) {
		add("clock", "this node's clock is off the voters' median by %s, more than %s: it neither leads nor owns until that is fixed",
			n.agreement.Skew(now).Round(time.Millisecond), clock.MaxSkew)
	}
	if n.Stale() {
		add("cut off", "this node is cut off from a majority of its region, which may have no leader: administration is read-only")
	}
	if partitions, longest := n.leases.Outages.Over(n.cfg.patience(), now); partitions > 0 {
		halvings := lease.Halvings(v, longest)
		add([...]string{"leases", "halved leases", "quartered leases"}[halvings], "%d partitions have had no owner in reach for %s: limits there follow on_partition, with leases of 1/%d",
			partitions, longest.Round(100*time.Millisecond), max(len(v.Members), 1)<<halvings)
	}
	if at := time.Duration(n.overflowed.Load()); at != 0 && now.Mono-at < overflowLasts {
		add("overflow", "this node is at its limit of %d buckets, or its partitions at their share of it, so new subjects share overflow buckets, which is stricter: %d checks so far; raise --max-buckets",
			n.cfg.MaxBuckets, n.owner.Overflows())
	}
	for i := range v.Members {
		if m := &v.Members[i]; m.Live && m.Intent == state.Aside && m.ID != n.self.ID {
			add("clock of "+m.Name, "%s stands aside: its clock is more than %s off the voters' median", m.Name, clock.MaxSkew)
		}
	}
	for _, stranger := range n.belongs.Strangers(n.gossip.Members()) {
		add("stranger "+stranger.ID, "%s", stranger.Problem)
	}
	return slices.Concat(all, n.steppedBack(now), n.tooOld(v), n.regionProblems(v, now))
}
