package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/member"
	"github.com/varco-limiter/varco/ring"
)

// Startup is how far a node has come towards answering checks.
type Startup struct {
	Self         state.MemberID
	Name, Region string
	// Join and Founders are its join list and its bootstrap list.
	Join, Founders []string

	View *state.View
	// Seen has the nodes that gossip shows, and SecretsDiffer says that it met one that it cannot read.
	Seen          []ring.Member
	SecretsDiffer bool
	// Cluster is the one that it has chosen, and Obstacle why package belong holds it back, if it does.
	Cluster, Obstacle string
	DiskFault         error
	// InGroup says that it has the region's log, and Renewed that the log has accepted its term.
	InGroup, Renewed bool
	// Refusal is why the log refused its last renewal.
	Refusal state.Refusal
	Leader  state.MemberID
}

// WaitingFor completes the sentence "this node is not ready:" with the earliest step that is missing.
func (s *Startup) WaitingFor() string {
	switch {
	case s.Obstacle != "":
		return s.Obstacle
	case s.DiskFault != nil:
		return fmt.Sprintf("it cannot write to its data directory (%v)", s.DiskFault)
	case !s.InGroup && s.waitingToMeet() != "":
		return s.waitingToMeet()
	case !s.Renewed && (s.hasNamesake() || s.Refusal == state.NameTaken):
		return fmt.Sprintf("another node is named %s; this one takes its place once that one is gone%s", s.Name, s.whomToAsk())
	case s.Refusal == state.Full:
		return fmt.Sprintf("its region has the most members that one can have, %d", state.MaxMembers)
	case !s.InGroup:
		return "it waits for the region's leader to admit it" + s.whomToAsk()
	case s.Leader == "":
		return "its region has no leader"
	case !s.Renewed:
		return "it is catching up with its region's log"
	case !s.View.Opened:
		return "not every partition has an owner yet"
	}
	return "its region has no policy yet"
}

// waitingToMeet says whom a node without a log has yet to meet, if anyone.
func (s *Startup) waitingToMeet() string {
	_, missing, formed := member.Founders(s.Seen, s.Region, s.Founders)
	switch join := strings.Join(s.Join, ", "); {
	case formed && s.Cluster == "":
		return fmt.Sprintf("it sees region %s, but joins only the cluster of a member at %s, and has met none there", s.Region, join)
	case formed:
		return ""
	case s.SecretsDiffer:
		return "it has met a node with another secret, or none: give every node the same --secret-file"
	case len(missing) > 0:
		return "it waits to meet exactly one node each named " + strings.Join(missing, ", ")
	case len(s.Founders) == 0:
		return fmt.Sprintf("it has met no member of region %s at %s; a new region needs --bootstrap", s.Region, join)
	}
	return ""
}

// hasNamesake leaves out a node at this one's own address: that is dead, whatever gossip still says.
func (s *Startup) hasNamesake() bool {
	var addr string
	for _, m := range s.Seen {
		if m.ID == string(s.Self) {
			addr = m.PeerAddr
		}
	}
	return slices.ContainsFunc(s.Seen, func(m ring.Member) bool {
		return m.Region == s.Region && m.Name == s.Name && m.PeerAddr != addr && (m.Cluster == "" || m.Cluster == s.Cluster)
	})
}

// whomToAsk names the nodes that have the region's log. A node without it cannot tell a region
// that is about to admit it from one that has lost its majority.
func (s *Startup) whomToAsk() string {
	var names []string
	for _, m := range s.Seen {
		if m.Region == s.Region && m.Cluster == s.Cluster && m.Joined && !m.Fresh && m.Name != s.Name {
			names = append(names, m.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return "; if this lasts, `varco status` on " + strings.Join(slices.Compact(names), " or ") + " says why"
}
