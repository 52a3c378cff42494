package node

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/override"
)

type (
	// OverrideInfo is one subject's override under one limit.
	OverrideInfo override.Info
	// OverrideQuery asks for one page of the overrides.
	OverrideQuery = override.Query
	// OverridePosition is a place in their list.
	OverridePosition = override.Position
	// OverrideSync is a file of overrides for one limit.
	OverrideSync = override.Sync
	// OverrideRow is what that file gives one subject.
	OverrideRow = override.Row
	// OverridesSynced is what a sync did, or would do.
	OverridesSynced = override.Synced
)

// SetOverride gives a subject its own rate or billing day under a limit, in place of any that it had,
// or lays a block over that. What it has used stays used. It returns all that the subject now has.
func (n *Node) SetOverride(ctx context.Context, limit string, attrs []bucket.Attribute, o bucket.Override) (OverrideInfo, error) {
	info, err := n.overrides.Set(ctx, limit, attrs, o)
	return OverrideInfo(info), err
}

// DeleteOverride lifts a subject's block, or if it has none, puts it back under the policy.
func (n *Node) DeleteOverride(ctx context.Context, limit string, subject bucket.Subject) error {
	return n.overrides.Delete(ctx, limit, subject)
}

// DeleteOverrideLayer deletes a subject's block or its numbers, or with no layer named does as
// DeleteOverride. It returns what the subject has left, or nil.
func (n *Node) DeleteOverrideLayer(ctx context.Context, limit string, subject bucket.Subject, layer state.Layer) (*bucket.Override, error) {
	return n.overrides.DeleteLayer(ctx, limit, subject, layer)
}

// SyncOverrides sets many of one limit's overrides, all at once or not at all. One row that is not valid
// refuses the lot. It is safe to repeat.
func (n *Node) SyncOverrides(ctx context.Context, sync OverrideSync) (OverridesSynced, error) {
	return n.overrides.Sync(ctx, sync)
}

// Overrides returns those in force, by limit and then subject.
func (n *Node) Overrides() []OverrideInfo {
	all, _ := n.OverridePage(OverrideQuery{})
	return all
}

// OverridePage returns a part of what Overrides does, and whether more follow.
func (n *Node) OverridePage(q OverrideQuery) (page []OverrideInfo, more bool) {
	infos, more := n.overrides.Page(q)
	for _, info := range infos {
		page = append(page, OverrideInfo(info))
	}
	return page, more
}
