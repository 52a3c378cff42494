package upgrade

import (
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/peer"
	"github.com/varco-limiter/varco/node/internal/problem"
	"github.com/varco-limiter/varco/ring"
)

// maxCompiledBytes leaves room in a peer's frame for the source, and a digest, beside it.
const maxCompiledBytes = policy.MaxSourceBytes

// Tracker follows the upgrade of one node's region.
type Tracker struct {
	View func() *state.View
	// Servers returns the Raft group, and Seen the nodes that gossip shows.
	Servers func() []consensus.Server
	Seen    func() []ring.Member
}

// Status returns the state of the upgrade.
func (t *Tracker) Status() Status { return Of(t.View(), t.Servers(), t.Seen()) }

// Require refuses something, such as "a charge with an id", until a level is in force.
func (t *Tracker) Require(what string, level state.Level, reach Reach) error {
	v := t.View()
	if v.Level() >= level && (reach == ThisRegion || v.SharedLevel() >= level) {
		return nil
	}
	return fail.Unchanged(fail.NeedsUpgrade("%s %s", what, Of(v, t.Servers(), t.Seen()).Lacks(level, v.Region, reach)))
}

// Compile returns what the log is to hold beside a policy's source, which at level 1 is nothing.
// Every region gets every policy, so it refuses one that some region would misread.
func (t *Tracker) Compile(p *policy.Policy) (compiled []byte, _ error) {
	v := t.View()
	if someMayLag(v, p) {
		if err := t.Require("this policy", state.PolicyLevel(p), EveryRegion); err != nil {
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
		return nil, nil // The reader of format 1 never changes, so the source alone means the same.
	}
	return nil, bucket.Invalid("policy", "is too large once its aliases are spelt out: it compiles to %d bytes, and the most is %d", len(compiled), maxCompiledBytes)
}

// someMayLag reports whether a region that would get p is not known to have the newest level.
// One that was never heard from counts only if p still names it. Otherwise a misspelt name
// in `regions` would bar the very policy that corrects it. Nor does it count if the policy in force
// needs the newest level already, as a new region's first may: p then asks no more of it.
func someMayLag(v *state.View, p *policy.Policy) bool {
	return v.Level() < state.NewestLevel || slices.ContainsFunc(v.RegionsBelow(state.NewestLevel), func(r bucket.Region) bool {
		_, heard := v.Abroad[r]
		return heard || slices.Contains(p.Regions, r) && state.PolicyLevel(v.Policies.Current) < state.NewestLevel
	})
}

// ProtocolProblems has one for each node in sight that this one cannot talk to.
func ProtocolProblems(seen []ring.Member) (all problem.List) {
	for _, node := range seen {
		if theirs := peer.Protocols(node.Protocols); !theirs.Understood() {
			all.Add("protocol of "+node.ID,
				"%q at %s runs Varco %q, with peer protocol %s, and this node has %s: they cannot work together, so upgrade through a version that has both",
				node.Name, node.PeerAddr, node.Version, theirs, peer.Spoken)
		}
	}
	return all
}

// LevelProblems has one for each node in sight that is not admitted because of its version.
func LevelProblems(v *state.View, seen []ring.Member) (all problem.List) {
	for _, node := range TooOld(v, seen) {
		all.Add("level of "+node.ID,
			"%q at %s runs Varco %q, which cannot bear this region's feature level %d, so it is not admitted: upgrade it",
			node.Name, node.PeerAddr, node.Version, v.Level())
	}
	return all
}
