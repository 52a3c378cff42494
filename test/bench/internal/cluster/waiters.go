package cluster

import (
	"context"
	"fmt"

	"github.com/varco-limiter/varco/api/varcov1"
)

// AwaitWaiters returns once so many checks wait for their turns.
func (c *Cluster) AwaitWaiters(ctx context.Context, waiters int) error {
	conn, err := dialGRPC(c.Nodes[0].GRPC)
	if err != nil {
		return err
	}
	defer conn.Close()
	return c.await(ctx, func(ctx context.Context) error {
		traffic, err := varcov1.NewAdminClient(conn).Traffic(ctx, &varcov1.TrafficRequest{})
		if err == nil && traffic.Waiting != int64(waiters) {
			return fmt.Errorf("%d checks wait, and %d should", traffic.Waiting, waiters)
		}
		return err
	})
}
