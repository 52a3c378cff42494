package node

import (
	"context"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/audit"
	"github.com/varco-limiter/varco/node/internal/replica"
)

type (
	// Actor is who makes a change, and from where. The node fills in its own name and region.
	Actor = state.Actor
	// AuditQuery chooses entries of the audit trail.
	AuditQuery audit.Query
	// AuditPage is some of those, newest first.
	AuditPage audit.Page
)

// WithActor returns a context whose changes the audit trail puts down to an actor.
func WithActor(ctx context.Context, by Actor) context.Context { return replica.WithActor(ctx, by) }

// WithNote returns a context in which ResetBucket, and the deletion of an override, say why in the audit trail.
func WithNote(ctx context.Context, note string) context.Context { return replica.WithNote(ctx, note) }

// Audit returns a page of the audit trails of all regions. A region that cannot be asked is no
// error: the page names it.
func (n *Node) Audit(ctx context.Context, q AuditQuery) (AuditPage, error) {
	page, err := n.audit.Read(ctx, audit.Query(q))
	return AuditPage(page), err
}
