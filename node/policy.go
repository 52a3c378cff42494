package node

import (
	"context"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node/internal/regions"
	"github.com/varco-limiter/varco/node/internal/rollout"
)

type (
	// Revision is one policy that was applied.
	Revision rollout.Revision
	// Takeover is a limit that moved without its last holder.
	Takeover regions.Takeover
	// PolicyChange is a new text for the main policy, or for a part.
	PolicyChange rollout.Change
)

// Forced is what ForcePolicy did.
type Forced struct {
	Revision  Revision
	Changed   bool
	Takeovers []Takeover
}

// PolicyOutcome is what ChangePolicy or RollbackPart did.
type PolicyOutcome struct {
	Forced
	// Changes is how the revision differs from the one that it replaced.
	Changes []policy.Change
	// Restored is the earlier revision that a rollback put in force again. If that had itself been
	// rolled back, Warning says so, and how to go further back.
	Restored uint64
	Warning  string
}

// PolicyPart is one part of the policy.
type PolicyPart struct {
	Name string
	// Declaration is nil if the main policy has dropped the part.
	Declaration *policy.Part
	// Revision is its latest, with so many Limits. It is zero until the part is first applied.
	Revision Revision
	Limits   int
	// Conflicts has a sentence for each way in which it does not fit the main policy.
	Conflicts []string
}

// Policy returns the policy in force, with the limits of its parts, or nil before the first.
func (n *Node) Policy() *policy.Policy { return n.replica.Policy() }

// PolicyParts returns, in order of name, the parts that are declared, and those that a rollback of the
// main policy would bring back.
func (n *Node) PolicyParts() (parts []PolicyPart) {
	for _, p := range n.rollout.Parts() {
		parts = append(parts, PolicyPart{p.Name, p.Declaration, Revision(p.Revision), p.Limits, p.Conflicts})
	}
	return parts
}

// PolicyHistory returns the revisions of the main policy that the region keeps, newest first.
func (n *Node) PolicyHistory() (history []Revision) {
	history, _ = n.PartHistory("") // Only a part can be missing.
	return history
}

// PartHistory is PolicyHistory for a part, or with no name for the main policy.
func (n *Node) PartHistory(part string) (history []Revision, _ error) {
	kept, err := n.rollout.History(part)
	for _, r := range kept {
		history = append(history, Revision(r))
	}
	return history, err
}

// ChangePolicy puts a main policy or a part in force. It returns once this node, those in its reach and the
// regions that are heard from have it. A text with a mistake gives policy.Problems, and changes nothing;
// nor does one that moves a limit away from a region that is not heard from, unless it is forced.
func (n *Node) ChangePolicy(ctx context.Context, c PolicyChange) (PolicyOutcome, error) {
	applied, err := n.rollout.Apply(ctx, rollout.Change(c))
	return outcomeOf(applied), err
}

func outcomeOf(applied rollout.Applied) PolicyOutcome {
	outcome := PolicyOutcome{Forced: Forced{Revision: Revision(applied.Revision), Changed: applied.Changed}, Changes: applied.Changes}
	for _, t := range applied.Takeovers {
		outcome.Takeovers = append(outcome.Takeovers, Takeover(t))
	}
	return outcome
}

// ApplyPolicy is ChangePolicy for the main policy, and reports whether it differs from the one that
// was in force.
func (n *Node) ApplyPolicy(ctx context.Context, source []byte, note string) (_ Revision, changed bool, _ error) {
	outcome, err := n.ChangePolicy(ctx, PolicyChange{Source: source, Note: note})
	return outcome.Revision, outcome.Changed, err
}

// ForcePolicy is ApplyPolicy for when a region is gone for good. The limits that it decided
// start at their new homes from the copies there.
func (n *Node) ForcePolicy(ctx context.Context, source []byte, note string) (Forced, error) {
	outcome, err := n.ChangePolicy(ctx, PolicyChange{Source: source, Note: note, Force: true})
	return outcome.Forced, err
}

// RollbackPart applies an earlier revision of a part, or with no name of the main policy, as a new one. Zero is the
// one before the current. As with ChangePolicy, one that is in force already changes nothing.
func (n *Node) RollbackPart(ctx context.Context, part string, to uint64) (PolicyOutcome, error) {
	back, err := n.rollout.Rollback(ctx, part, to)
	outcome := outcomeOf(back.Applied)
	outcome.Restored, outcome.Warning = back.Restored, back.Warning
	return outcome, err
}

// RollbackPolicy is RollbackPart for the main policy.
func (n *Node) RollbackPolicy(ctx context.Context, to uint64) (_ Revision, changed bool, _ error) {
	outcome, err := n.RollbackPart(ctx, "", to)
	return outcome.Revision, outcome.Changed, err
}

// OfferPolicy takes the policy file as it was just read. If it is valid it is applied in
// the background, as Config.Policy is.
func (n *Node) OfferPolicy(source []byte) error { return n.policyFile.Offer(source) }
