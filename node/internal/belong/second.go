package belong

import (
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/ring"
)

// maxRejoin is how many addresses are advised for a join list.
const maxRejoin = 3

// A seat is the last member that had a name in this cluster.
type seat struct {
	Name       string         `json:"name"`
	ID         state.MemberID `json:"id"`
	GossipAddr string         `json:"gossip_addr"`
	// Renewed is when it last renewed its term, or zero if this node never saw it do so.
	Renewed bucket.Instant `json:"renewed,omitempty"`
	renewal state.Sequence
}

type seats []seat

func (s seats) named(name string) (seat, bool) {
	i := slices.IndexFunc(s, func(one seat) bool { return one.Name == name })
	if i < 0 {
		return seat{}, false
	}
	return s[i], true
}

// former returns the latest of the seats that no member has now, as many as a region can have.
func (s seats) former(v *state.View) seats {
	left := slices.DeleteFunc(slices.Clone(s), func(one seat) bool { return v.Named(one.Name) != nil })
	return left[max(0, len(left)-state.MaxMembers):]
}

// after returns the seats as of a later view.
func (s seats) after(v *state.View) seats {
	next := s.former(v)
	for i := range v.Members {
		m := &v.Members[i]
		now := seat{Name: m.Name, ID: m.ID, GossipAddr: m.GossipAddr, renewal: m.Renewal}
		before, _ := s.named(m.Name)
		switch {
		case before.ID != m.ID:
		case before.renewal != m.Renewal:
			now.Renewed = v.At
		default:
			now.Renewed = before.Renewed
		}
		next = append(next, now)
	}
	return next
}

// secondFounding returns a cluster in sight whose founders were all members of this one, and
// have lost their disks. It returns nothing if there is none.
func (s seats) secondFounding(own string, seen []ring.Member, now bucket.Instant) string {
	for _, founder := range seen {
		if founder.Founders == 0 || founder.Cluster == "" || founder.Cluster == own {
			continue
		}
		founded, wiped := bucket.At(time.UnixMilli(founder.FoundedMillis)), 0
		for _, node := range seen {
			if node.Cluster == founder.Cluster && s.wasMember(node, founded, now) {
				wiped++
			}
		}
		if wiped >= founder.Founders && s.wasMember(founder, founded, now) {
			return founder.Cluster
		}
	}
	return ""
}

// wasMember reports whether a node is a member's machine with an empty disk. The name alone says
// little, since two clusters are often set up alike. It must also have the member's address, or
// its cluster must have been founded only after the member fell silent.
func (s seats) wasMember(node ring.Member, founded, now bucket.Instant) bool {
	old, ok := s.named(node.Name)
	if !ok || string(old.ID) == node.ID {
		return false
	}
	silent := old.Renewed != 0 && now.Sub(old.Renewed) > state.Term
	return old.GossipAddr == node.GossipAddr || silent && old.Renewed.Sub(founded) < clock.MaxSkew
}

// yieldsTo returns the cluster that a view's must stop deciding for, or nothing. One that has
// outgrown the first goes on: by then it may be the one that matters.
//
// Nodes of the first release say nothing of a second founding. Of them there is only the sign
// that they sought a member at this node's address, which counts if they are more.
func yieldsTo(v *state.View, seen []ring.Member, sought string) string {
	for _, node := range seen {
		size := len(nodesOf(node.Cluster, seen))
		switch {
		case node.Cluster == v.Cluster && node.Yields != "":
			return node.Yields
		case node.Precedes == v.Cluster && size >= len(v.Members):
			return node.Cluster
		case sought != "" && node.Cluster == sought && node.Bears == 0 && size > max(len(v.Members), 1):
			return node.Cluster
		}
	}
	return ""
}

// nodesOf returns a cluster's nodes. Gossip keeps a crashed one for some seconds, so this
// leaves out one whose address another cluster has, or whose name that one's founder has.
func nodesOf(cluster string, seen []ring.Member) []ring.Member {
	return slices.DeleteFunc(slices.Clone(seen), func(node ring.Member) bool {
		taken := slices.ContainsFunc(seen, func(other ring.Member) bool {
			return other.Cluster != cluster && (other.GossipAddr == node.GossipAddr || other.Founders > 0 && other.Name == node.Name)
		})
		return node.Cluster != cluster || !HasLog(node) || taken
	})
}

func addressesOf(cluster string, seen []ring.Member) (addrs []string) {
	for _, node := range nodesOf(cluster, seen) {
		addrs = append(addrs, node.GossipAddr)
	}
	return addrs[:min(len(addrs), maxRejoin)]
}
