package regions

import (
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/ring"
)

// Node is a member of another region.
type Node struct {
	ID      state.MemberID
	Cluster string
}

// Nodes returns the nodes of every other region: those that its digests named, so that
// gossip's doubts about a slow link break nothing, and those that only gossip has seen.
func Nodes(v *state.View, seen []ring.Member) map[bucket.Region][]Node {
	all := map[bucket.Region][]Node{}
	for region, a := range v.Abroad {
		all[region] = nil
		for _, p := range a.Peers {
			all[region] = append(all[region], Node{p.ID, a.Cluster})
		}
	}
	for _, m := range seen {
		region, node := bucket.Region(m.Region), Node{state.MemberID(m.ID), m.Cluster}
		if v.Region != "" && region != v.Region && m.Cluster != "" && !slices.Contains(all[region], node) {
			all[region] = append(all[region], node)
		}
	}
	return all
}

// Homes returns the other regions that decide a limit in force, or are about to.
func Homes(v *state.View) (homes []bucket.Region) {
	for id, k := range v.Homed {
		l := v.Policies.InForce(id)
		if l == nil {
			continue
		}
		for _, region := range [...]bucket.Region{k.Holder, l.Home} {
			if region != v.Region && !slices.Contains(homes, region) {
				homes = append(homes, region)
			}
		}
	}
	slices.Sort(homes)
	return homes
}

// Peer returns the member of another region that has an ID, or nil.
func Peer(v *state.View, id state.MemberID) *state.Peer {
	for _, a := range v.Abroad {
		if i := slices.IndexFunc(a.Peers, func(p state.Peer) bool { return p.ID == id }); i >= 0 {
			return &a.Peers[i]
		}
	}
	return nil
}
