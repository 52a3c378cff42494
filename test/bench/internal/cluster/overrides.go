package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/bench/internal/load"
)

// Overrides administers those of a cluster's own limit, through one node.
type Overrides struct {
	limit string
	admin varcov1.AdminClient
	bulk  varcov1.OverridesClient
}

// DialOverrides connects to a node until ctx ends.
func (c *Cluster) DialOverrides(ctx context.Context, n *Node) (*Overrides, error) {
	conn, err := dialGRPC(n.GRPC)
	if err != nil {
		return nil, err
	}
	closeWith(ctx, conn)
	return &Overrides{c.Limit.Name, varcov1.NewAdminClient(conn), varcov1.NewOverridesClient(conn)}, nil
}

// Set gives one subject a rate.
func (o *Overrides) Set(ctx context.Context, s load.Subject, rate string) error {
	_, err := o.admin.SetOverride(ctx, &varcov1.SetOverrideRequest{Limit: o.limit, Attributes: map[string]string{o.limit: s.String()}, Rate: rate})
	return err
}

// File returns CSV that gives the first so many subjects a rate.
func (o *Overrides) File(subjects int, rate string) []byte {
	file := fmt.Appendf(nil, "%s,rate\n", o.limit)
	for s := range load.Subject(subjects) {
		file = fmt.Appendf(file, "%s,%s\n", s, rate)
	}
	return file
}

// Sync sends a file, and returns how many overrides it added or changed.
func (o *Overrides) Sync(ctx context.Context, file []byte) (int, error) {
	stream, err := o.bulk.SyncOverrides(ctx)
	if err != nil {
		return 0, err
	}
	for piece := range slices.Chunk(file, 64<<10) {
		if stream.Send(&varcov1.SyncOverridesRequest{Limit: o.limit, Data: piece}) != nil {
			break // The answer says why.
		}
	}
	synced, err := stream.CloseAndRecv()
	return int(synced.GetAdded() + synced.GetChanged()), err
}

// Apply replaces the policy.
func (o *Overrides) Apply(ctx context.Context, source []byte) error {
	_, err := o.admin.ApplyPolicy(ctx, &varcov1.ApplyPolicyRequest{Source: source})
	return err
}
