package node

import (
	"fmt"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

type (
	// Upgrade is how far a region has come towards the newest feature level.
	Upgrade = upgrade.Status
	// Behind is a member, or another region, that a level waits for.
	Behind = upgrade.Behind
	// Level is a feature level.
	Level = state.Level
)

func (n *Node) upgrade(v *state.View) Upgrade {
	return upgrade.Of(v, n.group.Servers(), n.gossip.Members())
}

// requireLevel refuses something, such as "a charge with an id", until a level is in force.
func (n *Node) requireLevel(what string, level Level, reach upgrade.Reach) error {
	v := n.view()
	if v.Level() >= level && (reach == upgrade.ThisRegion || v.SharedLevel() >= level) {
		return nil
	}
	return fail.Unchanged(fail.NeedsUpgrade("%s %s", what, n.upgrade(v).Lacks(level, v.Region, reach)))
}

// tooOld has a problem for each node that is not admitted because of its version.
func (n *Node) tooOld(v *state.View) (all []problem) {
	for _, node := range upgrade.TooOld(v, n.gossip.Members()) {
		all = append(all, problem{"level of " + node.ID, fmt.Sprintf(
			"%q at %s runs Varco %q, which cannot bear this region's feature level %d, so it is not admitted: upgrade it",
			node.Name, node.PeerAddr, node.Version, v.Level())})
	}
	return all
}

// stored returns a policy as the log is to hold it, or refuses one that some region could not
// read as it is meant. Every region gets every policy.
func (n *Node) stored(p *policy.Policy) (compiled []byte, _ error) {
	v := n.view()
	if v.SharedLevel() < state.NewestLevel {
		if err := n.requireLevel("this policy", state.PolicyLevel(p), upgrade.EveryRegion); err != nil {
			return nil, err
		}
	}
	if v.Level() < state.Level2 {
		return nil, nil
	}
	compiled = p.Compiled()
	switch {
	case len(compiled) <= maxCompiledBytes:
		return compiled, nil
	case state.PolicyLevel(p) == state.Level1:
		return nil, nil // Its source alone says the same, for ever.
	}
	return nil, bucket.Invalid("policy", "is too large once its aliases are spelt out: it compiles to %d bytes, and the most is %d", len(compiled), maxCompiledBytes)
}

// maxCompiledBytes leaves room in a peer's frame for the source, and a digest, beside it.
const maxCompiledBytes = policy.MaxSourceBytes
