package belong

import (
	"slices"

	"github.com/varco-limiter/varco/ring"
)

// HasLog reports whether a node is part of a cluster already, and does not just mean to be.
func HasLog(node ring.Member) bool { return node.Joined && !node.Fresh }

// sight is what a node without a cluster sees of the others that have its region's name.
type sight struct {
	seen []ring.Member
	// listed has those that its join list names, and fellows those that its own log names.
	listed, fellows []ring.Member
	// vague says that the join list may mean any of them, as when it names another region's node.
	vague bool
	// tried says that every address in the join list has had its chance to answer.
	tried bool
}

// options returns the clusters that the node could mean. It binds itself if there is just one.
func (s sight) options() []string {
	switch {
	case len(s.fellows) > 0:
		return clustersOf(s.fellows)
	case !s.tried && len(clustersOf(s.seen)) > 1:
		return nil
	case len(s.listed) > 0:
		return clustersOf(s.listed)
	case s.vague && s.tried:
		return clustersOf(s.seen)
	}
	return nil
}

// clustersOf returns the clusters that some nodes are part of, but for those that have yielded,
// or that another of them was recovered from.
func clustersOf(nodes []ring.Member) (clusters []string) {
	for _, node := range nodes {
		replaced := slices.ContainsFunc(nodes, func(other ring.Member) bool { return other.Replaces == node.Cluster })
		if HasLog(node) && node.Cluster != "" && node.Yields == "" && !replaced && !slices.Contains(clusters, node.Cluster) {
			clusters = append(clusters, node.Cluster)
		}
	}
	return clusters
}

// Admissible reports whether a cluster's leader may admit a node, among those that it sees.
//
// A new node of the first release binds itself to nothing, and would take the log of every
// leader that admitted it. So it waits while another cluster is in sight.
func Admissible(node ring.Member, cluster string, seen []ring.Member) bool {
	if node.Joined || node.Fresh {
		return node.Cluster == cluster && cluster != "" && node.Yields == ""
	}
	neighbours := slices.DeleteFunc(slices.Clone(seen), func(other ring.Member) bool { return other.Region != node.Region })
	return !slices.ContainsFunc(clustersOf(neighbours), func(other string) bool { return other != cluster })
}
