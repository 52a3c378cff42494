package node

import (
	"context"
	"io"

	"github.com/varco-limiter/varco/node/internal/snapshot"
)

// Restored is what RestoreSnapshot did.
type Restored snapshot.Restored

// SaveSnapshot writes the region's state as a file of package backup, while checks go on.
//
// The file has every admission that an owner answered before the call. Each owner is asked
// to log its own first, and one that does not counts as lost in the file alone. A node that
// is cut off refuses, unless stale is set: what it last knew may be far behind.
func (n *Node) SaveSnapshot(ctx context.Context, to io.Writer, stale bool) error {
	return n.snapshots.Save(ctx, to, stale)
}

// RestoreSnapshot replaces the region's policy, overrides and buckets with those of a file
// that SaveSnapshot wrote. Its members stay. Unless forced, it refuses a region that is in
// use, and the file of a region with another name.
//
// The file goes through the log in pieces, and one last entry puts it in force. So a restore
// that fails has changed nothing, and once one returns, no owner decides by what it replaced.
func (n *Node) RestoreSnapshot(ctx context.Context, from io.Reader, force bool) (Restored, error) {
	restored, err := n.snapshots.Restore(ctx, from, force)
	return Restored(restored), err
}
