package rig

import (
	"context"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// Peers takes calls straight to the servers of other members. One without a server is out of reach.
type Peers map[state.MemberID]rpc.Server

// Call implements rpc.Peers.
func (p Peers) Call(ctx context.Context, to state.MemberID, x *op.Op) error {
	done := make(op.Signal, 1)
	x.Sink = done
	if served := p[to].Start(ctx, x); !served {
		x.Outcome = op.NoOwner
		return nil
	}
	return done.Wait(ctx)
}

// Client returns a client of these peers.
func (p Peers) Client() rpc.Client { return rpc.Client{Peers: p, Now: clock.System()} }

// Revisions has the policy that each member states in its heartbeats.
type Revisions map[state.MemberID]state.RevisionNumber

// Revision returns a member's, and whether it is heard from.
func (r Revisions) Revision(of state.MemberID) (state.RevisionNumber, bool) {
	revision, heard := r[of]
	return revision, heard
}
