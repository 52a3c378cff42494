package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/tenants"
)

var errDegraded = errors.New("an answer was degraded")

// Share replaces the policy with one for some cases, and returns a limiter that calls each node in turn.
func (c *Cluster) Share(ctx context.Context, cases []tenants.Case) (tenants.Limiter, error) {
	admin, err := c.DialOverrides(ctx, c.Nodes[0])
	if err != nil {
		return nil, err
	}
	if err := admin.Apply(ctx, []byte(tenants.Policy(cases...))); err != nil {
		return nil, err
	}
	var nodes []varcov1.LimiterClient
	for _, n := range c.Nodes {
		conn, err := dialGRPC(n.GRPC)
		if err != nil {
			return nil, err
		}
		closeWith(ctx, conn)
		nodes = append(nodes, varcov1.NewLimiterClient(conn))
	}
	var turn atomic.Uint64
	return func(ctx context.Context, call tenants.Call) (bool, func() error, error) {
		return callAs(ctx, nodes[turn.Add(1)%uint64(len(nodes))], call)
	}, nil
}

func callAs(ctx context.Context, node varcov1.LimiterClient, call tenants.Call) (passed bool, settle func() error, err error) {
	attributes := map[string]string{"case": call.Case, "tenant": call.Tenant, "plan": call.Plan}
	units := map[string]int64{"tokens": call.Tokens}
	var d *varcov1.Decision
	if call.TTL == 0 {
		d, err = node.Check(ctx, &varcov1.CheckRequest{Attributes: attributes, Units: units, WaitMs: call.Wait.Milliseconds()})
	} else {
		d, err = node.Reserve(ctx, &varcov1.ReserveRequest{Attributes: attributes, Units: units, WaitMs: call.Wait.Milliseconds(), TtlMs: new(call.TTL.Milliseconds())})
		settle = func() error {
			_, err := node.Settle(ctx, &varcov1.SettleRequest{Reservation: d.Reservation})
			return err
		}
	}
	if d.GetDegraded() {
		err = errDegraded
	}
	return d.GetAllowed(), settle, err
}
