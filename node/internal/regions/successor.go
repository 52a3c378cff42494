package regions

import (
	"slices"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/ring"
)

// silence is how far the cluster that is known by a region's name has fallen silent.
type silence uint8

const (
	answering silence = iota // it has sent a digest within a term
	mute                     // it has not, but some of its nodes still run
	gone                     // nothing is left of it
)

// accepts reports whether a digest may speak for a region. Taking another cluster's would send
// the region's checks there, so a short cut or an election must not be enough.
//
// A recovery is accepted beside old nodes that still run: it has their records, and they
// have no majority. A cluster that was founded from nothing waits until they are gone.
func (s silence) accepts(known state.Abroad, d *state.Digest) bool {
	switch {
	case known.Cluster == "" || d.Cluster == known.Cluster:
		return true
	case d.Heritage == known.Heritage:
		return s >= mute
	}
	return s == gone
}

// gossips reports whether gossip shows a running node of a cluster. It takes seconds to notice
// a crash, but a node whose address has passed to another cluster has surely ended.
func gossips(seen []ring.Member, cluster string) bool {
	return slices.ContainsFunc(seen, func(node ring.Member) bool {
		replaced := slices.ContainsFunc(seen, func(other ring.Member) bool {
			return other.GossipAddr == node.GossipAddr && other.Cluster != cluster
		})
		return node.Cluster == cluster && node.Yields == "" && !replaced
	})
}
