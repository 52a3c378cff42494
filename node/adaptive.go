package node

import (
	"context"

	"github.com/varco-limiter/varco/node/internal/adaptive"
)

// Adaptive is one adaptive limit. Nothing in it may be changed.
type Adaptive adaptive.Limit

// AdaptiveState is what an adaptive limit is doing.
type AdaptiveState string

// The states.
const (
	Learning  AdaptiveState = "learning"
	Acting    AdaptiveState = "acting"
	Watching  AdaptiveState = "watching"
	Frozen    AdaptiveState = "frozen"
	Elsewhere AdaptiveState = "elsewhere"
)

// AdaptiveStates has them all.
var AdaptiveStates = [...]AdaptiveState{Learning, Acting, Watching, Frozen, Elsewhere}

// State returns what a is doing.
func (a *Adaptive) State() AdaptiveState {
	switch {
	case a.Model == nil:
		return Elsewhere
	case a.Watching:
		return Watching
	case a.Frozen:
		return Frozen
	case a.Model.Forecast == nil:
		return Learning
	}
	return Acting
}

// Adaptive returns the policy's adaptive limits, in its order.
func (n *Node) Adaptive() (all []Adaptive) {
	for _, l := range n.adaptive.List() {
		all = append(all, Adaptive(l))
	}
	return all
}

// AdaptiveNamed returns the adaptive limit that has a name.
func (n *Node) AdaptiveNamed(limit string) (Adaptive, error) {
	l, err := n.adaptive.Named(limit)
	return Adaptive(l), err
}

// Freeze holds an adaptive limit's rate where it is, or with reset at the policy's, and
// reports whether that changed anything. Its demand is still learnt.
func (n *Node) Freeze(ctx context.Context, limit string, reset bool) (changed bool, _ error) {
	return n.adaptive.Freeze(ctx, limit, reset)
}

// Resume lets a rate that was frozen move again, and reports whether it was.
func (n *Node) Resume(ctx context.Context, limit string) (changed bool, _ error) {
	return n.adaptive.Resume(ctx, limit)
}
