package node

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/route"
)

// CheckUncounted is Check without the meter, for a benchmark to hold it against.
func (n *Node) CheckUncounted(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	return n.checks.Decide(ctx, route.Ask{Kind: op.Check}, c, d)
}
