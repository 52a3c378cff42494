// Package admin implements the services of administration, which gRPC and HTTP both serve.
// Its errors are the node's: each transport gives them a status.
package admin

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// The longest waits, whatever the caller's own deadline.
const (
	writeTimeout     = 10 * time.Second
	departureTimeout = 2 * time.Minute
)

// Service administers a region through one node.
type Service struct {
	varcov1.UnimplementedAdminServer
	varcov1.UnimplementedAuditServer
	varcov1.UnimplementedDenialsServer
	varcov1.UnimplementedBansServer
	varcov1.UnimplementedGrantsServer
	varcov1.UnimplementedProbesServer
	varcov1.UnimplementedOverridesServer
	varcov1.UnimplementedTokensServer
	varcov1.UnimplementedUsageServer

	Node *node.Node
	// Enrich, if set, appends derived attributes, which may choose a variant.
	Enrich func([]bucket.Attribute) []bucket.Attribute
	Ready  func() error
	// Problems, if set, returns those of the API, which the node does not know of.
	Problems func() []string
	Log      *slog.Logger

	// syncs counts the files of overrides that are being read.
	syncs atomic.Int32
}

// Status describes the region.
func (s *Service) Status(ctx context.Context, _ *varcov1.StatusRequest) (*varcov1.StatusResponse, error) {
	status := s.Node.Status()
	response := &varcov1.StatusResponse{
		Region: status.Region, Node: status.Node, Leader: status.Leader, PolicyRevision: status.PolicyRevision,
		Unowned: int32(status.Unowned), Buckets: int64(status.Buckets), MaxBuckets: int64(status.MaxBuckets),
		Ready: true, Stale: status.Stale, Problems: status.Problems, Regions: regionsOf(status.Regions),
		Upgrade: upgradeOf(status.Upgrade), Warnings: warningsOf(s.Node.Warnings()),
	}
	if s.Problems != nil {
		response.Problems = append(response.Problems, s.Problems()...)
	}
	if len(status.Members) > 0 {
		response.Bearable = new(int32(status.Bearable))
	}
	if err := s.Ready(); err != nil {
		response.Ready = false
		// A node that is starting lists this among its problems already.
		if !slices.Contains(response.Problems, err.Error()) {
			response.Problems = append(response.Problems, err.Error())
		}
	}
	for _, m := range status.Members {
		response.Members = append(response.Members, &varcov1.Member{
			Name: m.Name, Id: m.ID, Addr: m.Addr, State: m.State.String(), Voter: m.Voter, Leader: m.Leader,
			Reachable: m.Reachable, Partitions: int32(m.Partitions), Losses: m.Losses, Version: m.Version,
			Level: int32(m.Level),
		})
	}
	confineStatus(ctx, response)
	return response, nil
}

func upgradeOf(u node.Upgrade) *varcov1.Upgrade {
	upgrade := &varcov1.Upgrade{Level: int32(u.Level), Shared: int32(u.Shared), Newest: int32(u.Newest)}
	for _, b := range u.Behind {
		upgrade.Behind = append(upgrade.Behind, &varcov1.Behind{Name: b.Name, Region: string(b.Region), Reason: b.Reason})
	}
	return upgrade
}

// DrainNode takes a node out with a handover.
func (s *Service) DrainNode(ctx context.Context, r *varcov1.NodeRequest) (*varcov1.NodeResponse, error) {
	return s.depart(ctx, "node drain", r.Name, s.Node.Drain)
}

// RemoveNode takes a node out by force.
func (s *Service) RemoveNode(ctx context.Context, r *varcov1.NodeRequest) (*varcov1.NodeResponse, error) {
	return s.depart(ctx, "node remove", r.Name, s.Node.Remove)
}

func (s *Service) depart(ctx context.Context, action, name string, leave func(context.Context, string) error) (*varcov1.NodeResponse, error) {
	if name == "" {
		return nil, bucket.Invalid("name", "is required")
	}
	ctx, cancel := context.WithTimeout(ctx, departureTimeout)
	defer cancel()
	err := leave(ctx, name)
	s.audit(ctx, action, err, "member", name)
	if err != nil {
		return nil, err
	}
	return &varcov1.NodeResponse{Name: name}, nil
}
