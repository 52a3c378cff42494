package belong

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/ring"
)

// Obstacle says why the node has no cluster to serve in, if that needs an operator.
func (k *Keeper) Obstacle() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.record.Yields != "":
		return fmt.Sprintf("its cluster is a second founding of region %s, and has stopped deciding because the first still has the counts: "+
			"stop this node, empty its data directory, and start it with --join %s and no --bootstrap",
			k.Region, cmp.Or(strings.Join(k.record.Rejoin, ","), "naming a node of the first"))
	case k.cluster() == "" && k.torn > 1:
		return fmt.Sprintf("its --join leads to %d clusters with the name of region %s: give it only addresses that the nodes of one advertise", k.torn, k.Region)
	}
	return ""
}

// A Stranger is a node in sight that is not of the cluster known by its region's name.
type Stranger struct {
	ID string
	// Problem is a sentence for the status. It never advises emptying a directory: only a node
	// that has yielded knows that its own is the one to lose.
	Problem string
}

// Strangers returns the strangers among the nodes in sight.
func (k *Keeper) Strangers(seen []ring.Member) (all []Stranger) {
	v, self := k.view(), k.Describe(ring.Member{Region: k.Region})
	for _, node := range seen {
		if node.Cluster == "" && k.Group.Has(state.MemberID(node.ID)) {
			continue // It has yet to read its cluster's ID in the log.
		}
		how := strangeness(v, self, node, seen)
		if how != "" {
			all = append(all, Stranger{node.ID, fmt.Sprintf("%q at %s %s", node.Name, node.PeerAddr, how)})
		}
	}
	return all
}

func strangeness(v *state.View, self, node ring.Member, seen []ring.Member) string {
	const stranger = "is of another cluster with this region's name"
	if node.Region != self.Region {
		known := v.Abroad[bucket.Region(node.Region)].Cluster
		if known == "" || node.Cluster == "" || node.Cluster == known {
			return ""
		}
		return fmt.Sprintf("is of another cluster with the name of region %s, which is not heard while the one known here runs", node.Region)
	}
	switch {
	case !node.Joined && !node.Fresh && !Admissible(node, v.Cluster, seen):
		return "is not admitted: two clusters have this region's name, and its Varco is too old to choose between them"
	// One that died within a second of its founding has a log, and does not know whose.
	case node.Cluster == v.Cluster, node.Cluster == "" && !HasLog(node):
		return ""
	case node.Yields != "":
		return stranger + ", which founded this region a second time and has stopped deciding: its own status says how it rejoins"
	case node.Cluster != "" && node.Cluster == self.Precedes:
		return stranger + ", which founded this region a second time and still decides: send traffic to only one of the two"
	case node.Cluster != "" && node.Cluster == self.Replaces:
		return stranger + ": the one that varco recover left behind"
	case node.Replaces == v.Cluster:
		return stranger + ", which varco recover made from this one"
	}
	return stranger + ": the two share no counts, and stay in each other's sight until one has a secret of its own"
}

// warnOfFlags warns a lone founder, once in each run, when its region has other members.
func (k *Keeper) warnOfFlags(v *state.View) {
	if k.warned || len(v.Members) < 2 || !slices.Equal(k.Founders, []string{k.Name}) {
		return
	}
	var addrs []string
	for i := range v.Members {
		if v.Members[i].ID != k.Self && len(addrs) < maxRejoin {
			addrs = append(addrs, v.Members[i].GossipAddr)
		}
	}
	k.warned = true
	k.Logger.Warn(fmt.Sprintf("with these flags and an empty disk, this node would found the region again, with none of its counts: "+
		"now that the region has other members, start it with --join %s and no --bootstrap", strings.Join(addrs, ",")))
}
