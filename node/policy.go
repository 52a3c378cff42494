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
)

// Forced is what ForcePolicy did.
type Forced struct {
	Revision  Revision
	Changed   bool
	Takeovers []Takeover
}

// Policy returns the policy in force, or nil before the first.
func (n *Node) Policy() *policy.Policy { return n.replica.Policy() }

// PolicyHistory returns the revisions that the region keeps, newest first.
func (n *Node) PolicyHistory() (history []Revision) {
	for _, r := range n.rollout.History() {
		history = append(history, Revision(r))
	}
	return history
}

// ApplyPolicy puts a policy in force, and reports whether it differs from the one that
// was. It returns once this node, those in its reach and the regions that are heard from
// have it. A policy with a mistake gives policy.Problems, and changes nothing; nor does one
// that moves a limit away from a region that is not heard from.
func (n *Node) ApplyPolicy(ctx context.Context, source []byte, note string) (_ Revision, changed bool, _ error) {
	applied, err := n.rollout.Apply(ctx, source, note, false)
	return Revision(applied.Revision), applied.Changed, err
}

// ForcePolicy is ApplyPolicy for when a region is gone for good. The limits that it decided
// start at their new homes from the copies there.
func (n *Node) ForcePolicy(ctx context.Context, source []byte, note string) (Forced, error) {
	applied, err := n.rollout.Apply(ctx, source, note, true)
	forced := Forced{Revision: Revision(applied.Revision), Changed: applied.Changed}
	for _, t := range applied.Takeovers {
		forced.Takeovers = append(forced.Takeovers, Takeover(t))
	}
	return forced, err
}

// RollbackPolicy applies an earlier revision again, as a new one. Zero is the one before
// the current. As with ApplyPolicy, one that is in force already changes nothing.
func (n *Node) RollbackPolicy(ctx context.Context, to uint64) (_ Revision, changed bool, _ error) {
	applied, err := n.rollout.Rollback(ctx, to)
	return Revision(applied.Revision), applied.Changed, err
}

// OfferPolicy takes the policy file as it was just read. If it is valid it is applied in
// the background, as Config.Policy is.
func (n *Node) OfferPolicy(source []byte) error { return n.policyFile.Offer(source) }
