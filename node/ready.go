package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/member"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/ring"
)

// Ready returns nil once the node can answer checks, degraded or not, and until it
// stops. Otherwise it says what the node waits for.
//
// On a first start that is when its region owns every partition and has the policy. A
// node that starts again gives its region one term to answer before it serves from
// leases, and any node gives the other regions that it sees as long.
func (n *Node) Ready() error {
	switch {
	case n.stopping.Load() || n.Err() != nil:
		return fail.NotReady("it is stopping")
	case !n.answering.Load():
		return n.notReady()
	case !n.wasReady.Load() && n.now().Mono-n.started.Mono < state.Term && !n.inService():
		return fail.NotReady("it is getting back in touch with its region")
	case !n.wasReady.Load() && n.now().Mono-time.Duration(n.answeringAt.Load()) < state.Term && !n.regionsMet():
		return fail.NotReady("it is getting in touch with the other regions")
	}
	n.wasReady.Store(true)
	return nil
}

// inService reports whether this node is in touch, and every partition's owner in reach.
func (n *Node) inService() bool { return n.member.Joined() && n.inReach(n.router.Table.Owners()) }

func (n *Node) inReach(owners *peer.Owners) bool {
	return !slices.ContainsFunc(owners[:], func(o state.Ownership) bool { return o.Owner != n.self.ID && !n.mesh.Link(o.Owner).Up() })
}

// mayAnswer reports whether a node that has never answered knows enough to.
func (n *Node) mayAnswer() bool {
	v := n.view()
	return n.member.Joined() && !n.belongs.Yielded() && v.Opened && v.Cluster != "" && (v.Policies.Current != nil || n.cfg.Policy == nil)
}

func (n *Node) notReady() error { return fail.NotReady("%s", n.waitingFor()) }

func (n *Node) waitingFor() string {
	v, seen := n.view(), n.gossip.Members()
	_, missing, formed := member.Founders(seen, n.cfg.Region, n.cfg.Bootstrap)
	twin := slices.ContainsFunc(seen, func(m ring.Member) bool {
		return m.Region == n.cfg.Region && m.Name == n.cfg.Name && m.ID != string(n.self.ID) && (m.Cluster == "" || m.Cluster == n.belongs.Cluster())
	})
	switch obstacle := n.belongs.Obstacle(); {
	case obstacle != "":
		return obstacle
	case n.dir.Fault() != nil:
		return fmt.Sprintf("it cannot write to its data directory (%v)", n.dir.Fault())
	case !n.group.Joined() && !formed && n.gossip.SecretsDiffer():
		return "it has met a node with another secret, or none: give every node the same --secret-file"
	case !n.group.Joined() && !formed && len(missing) > 0:
		return "it waits to meet exactly one node each named " + strings.Join(missing, ", ")
	case !n.group.Joined() && !formed && len(n.cfg.Bootstrap) == 0:
		return fmt.Sprintf("it has met no member of region %s at %s; a new region needs --bootstrap", n.cfg.Region, strings.Join(n.cfg.Join, ", "))
	case !n.group.Joined() && formed && n.belongs.Cluster() == "":
		return fmt.Sprintf("it sees region %s, but joins only the cluster of a member at %s, and has met none there", n.cfg.Region, strings.Join(n.cfg.Join, ", "))
	case !n.member.Joined() && (twin || n.member.Refusal() == state.NameTaken):
		return fmt.Sprintf("another node is named %s; this one takes its place once that one is gone", n.cfg.Name)
	case n.member.Refusal() == state.Full:
		return fmt.Sprintf("its region has the most members that one can have, %d", state.MaxMembers)
	case !n.group.Joined():
		return "it waits for the region's leader to admit it"
	case n.group.Leader() == "":
		return "its region has no leader"
	case !n.member.Joined():
		return "it is catching up with its region's log"
	case !v.Opened:
		return "not every partition has an owner yet"
	}
	return "its region has no policy yet"
}
