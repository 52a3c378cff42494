package node

import (
	"context"

	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/node/internal/export"
)

type (
	// UsageQuery asks for a page of one limit's usage.
	UsageQuery export.Query
	// UsagePage is some rows, each summed over the regions.
	UsagePage export.Page
	// UsagePosition is where a page ended. As JSON it can be given to any node.
	UsagePosition = export.Position
)

// UsageMeters returns the limits that have kept usage under a name in this region, oldest first.
func (n *Node) UsageMeters(limit string) []*usage.Meter { return n.replica.View().Meters.Named(limit) }

// ExportUsage returns a page of the usage in all regions. A region that cannot be asked is no
// error: the page names it.
func (n *Node) ExportUsage(ctx context.Context, q UsageQuery) (UsagePage, error) {
	page, err := n.export.Read(ctx, export.Query(q))
	return UsagePage(page), err
}
