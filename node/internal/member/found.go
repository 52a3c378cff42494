package member

import (
	"context"
	"slices"

	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/regions"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/belong"
	"github.com/varco-limiter/varco/node/internal/build"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/upgrade"
	"github.com/varco-limiter/varco/ring"
)

// found forms the region, if that falls to this node. Only the founder whose name
// sorts first ever does, so no two can form it differently.
func (m *Member) found(ctx context.Context) {
	if len(m.Founders) == 0 || slices.Min(m.Founders) != m.Contact.Name {
		return
	}
	// A founder whose disk was wiped must first have the chance to meet the region.
	select {
	case <-ctx.Done():
		return
	case <-m.Gossip.Tried():
	}
	for !m.Group.Joined() {
		if ids, missing, formed := Founders(m.Gossip.Members(), m.Region, m.Founders); !formed && len(missing) == 0 {
			if err := m.Belonging.Found(ids); err == nil {
				m.Logger.Info("founded the region", "region", m.Region, "founders", m.Founders)
			}
		}
		if !clock.Sleep(ctx, tick) {
			return
		}
	}
}

// Founders returns the IDs of the founders that have met and the names of those that
// have not, and whether any node in sight belongs to the region already. A name that
// two nodes have counts as missing.
func Founders(seen []ring.Member, region string, names []string) (ids []state.MemberID, missing []string, formed bool) {
	named := map[string][]state.MemberID{}
	for _, node := range seen {
		if node.Region == region {
			named[node.Name], formed = append(named[node.Name], state.MemberID(node.ID)), formed || belong.HasLog(node)
		}
	}
	for _, name := range names {
		if len(named[name]) == 1 {
			ids = append(ids, named[name][0])
		} else {
			missing = append(missing, name)
		}
	}
	return ids, missing, formed
}

// Candidates returns the nodes in sight that belong in this cluster, or belong to none yet, if
// they share a protocol with this one.
func Candidates(seen []ring.Member, region, cluster string) (all []consensus.Candidate) {
	for _, node := range seen {
		if node.Region != region || !peer.Protocols(node.Protocols).Understood() || node.Cluster != "" && node.Cluster != cluster {
			continue
		}
		all = append(all, consensus.Candidate{
			Process: processOf(node), Name: node.Name, Bears: upgrade.Bears(node), Holds: node.Holds,
			Unbound: !belong.Admissible(node, cluster, seen), Leasing: node.Leasing,
		})
	}
	return all
}

func processOf(node ring.Member) state.Process {
	return state.Process{ID: state.MemberID(node.ID), Incarnation: state.Incarnation(node.Incarnation)}
}

// Address returns where a member listens: as gossip has it, which is first to know
// of a new address, or else as the log last did.
func Address(seen []ring.Member, v *state.View, id state.MemberID) (addr string) {
	var known state.Incarnation
	if m := v.Member(id); m != nil {
		addr, known = m.PeerAddr, m.Incarnation
	} else if p := regions.Peer(v, id); p != nil {
		addr = p.PeerAddr
	}
	for _, node := range seen {
		if p := processOf(node); p.ID == id && p.Incarnation >= known {
			addr = node.PeerAddr
		}
	}
	return addr
}

// GossipAddresses returns those of the other nodes that a view knows, in any region. With them a
// node that starts again finds its cluster without a join list.
func GossipAddresses(v *state.View, self state.MemberID) (addrs []string) {
	for _, m := range v.Members {
		if m.ID != self {
			addrs = append(addrs, m.GossipAddr)
		}
	}
	for _, a := range v.Abroad {
		for _, p := range a.Peers {
			addrs = append(addrs, p.GossipAddr)
		}
	}
	return addrs
}

// Describe returns what a node says of itself in gossip.
func Describe(self state.Process, contact state.Contact, region string, holdUpgrade bool, k *belong.Keeper) ring.Member {
	return k.Describe(ring.Member{
		ID: string(self.ID), Incarnation: uint64(self.Incarnation), Name: contact.Name, Region: region, PeerAddr: contact.PeerAddr,
		Version: build.Version(), Protocols: peer.Spoken, Bears: int(state.NewestLevel), Holds: holdUpgrade,
	})
}

// describe is Describe for a node that has started, and so has leases.
func (m *Member) describe() ring.Member {
	self := Describe(m.Self, m.Contact, m.Region, m.HoldUpgrade, m.Belonging)
	self.Leasing = !m.Leases.Settled()
	return self
}
