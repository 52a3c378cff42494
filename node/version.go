package node

import (
	"fmt"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/build"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// What this build can share with another.
const (
	// Format is the newest version of logs and snapshots that it reads.
	Format = state.Format
	// Protocol is the newest version of the peer protocol that it speaks.
	Protocol = peer.Protocol
)

// Version names this build.
func Version() string { return build.Version() }

// versionOf returns what a member runs, or nothing if gossip does not have it.
func (n *Node) versionOf(id state.MemberID) (version string, bears Level) {
	for _, seen := range n.gossip.Members() {
		if seen.ID == string(id) {
			return seen.Version, upgrade.Bears(seen)
		}
	}
	return "", 0
}

// strangeProtocols has a problem for each node in sight that this one cannot talk to.
func (n *Node) strangeProtocols() (all []problem) {
	for _, seen := range n.gossip.Members() {
		if theirs := peer.Protocols(seen.Protocols); !theirs.Understood() {
			all = append(all, problem{"protocol of " + seen.ID, fmt.Sprintf(
				"%q at %s runs Varco %q, with peer protocol %s, and this node has %s: they cannot work together, so upgrade through a version that has both",
				seen.Name, seen.PeerAddr, seen.Version, theirs, peer.Spoken)})
		}
	}
	return all
}
