package node

import (
	"context"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/replica"
)

// Actor is who makes a change, and from where. The node fills in its own name and region.
type Actor = state.Actor

// WithActor returns a context whose changes the audit trail puts down to an actor.
func WithActor(ctx context.Context, by Actor) context.Context { return replica.WithActor(ctx, by) }
