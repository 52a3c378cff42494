// Package admin is the Admin service, which gRPC serves whole and HTTP in part.
// Its errors are the node's: each transport gives them a status.
package admin

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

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
	Node *node.Node
	// Enrich, if set, appends derived attributes, which may choose a variant.
	Enrich func([]bucket.Attribute) []bucket.Attribute
	Ready  func() error
	Log    *slog.Logger
}

// Status describes the region.
func (s *Service) Status(context.Context, *varcov1.StatusRequest) (*varcov1.StatusResponse, error) {
	status := s.Node.Status()
	response := &varcov1.StatusResponse{
		Region: status.Region, Node: status.Node, Leader: status.Leader, PolicyRevision: status.PolicyRevision,
		Unowned: int32(status.Unowned), Buckets: int64(status.Buckets), MaxBuckets: int64(status.MaxBuckets),
		Ready: true, Stale: status.Stale, Problems: status.Problems,
	}
	if err := s.Ready(); err != nil {
		// The node may have said so itself.
		others := slices.DeleteFunc(response.Problems, func(p string) bool { return strings.HasPrefix(p, node.ErrNotReady.Error()) })
		response.Ready, response.Problems = false, append(others, err.Error())
	}
	for _, m := range status.Members {
		response.Members = append(response.Members, &varcov1.Member{
			Name: m.Name, Id: m.ID, Addr: m.Addr, State: m.State.String(), Voter: m.Voter, Leader: m.Leader,
			Reachable: m.Reachable, Partitions: int32(m.Partitions), Losses: m.Losses,
		})
	}
	return response, nil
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
	if s.audit(ctx, action, err, "member", name); err != nil {
		return nil, err
	}
	return &varcov1.NodeResponse{Name: name}, nil
}

// GetPolicy returns one revision.
func (s *Service) GetPolicy(_ context.Context, r *varcov1.GetPolicyRequest) (*varcov1.GetPolicyResponse, error) {
	history := s.Node.PolicyHistory()
	if len(history) == 0 {
		return nil, fmt.Errorf("%w: this node knows of no policy yet", node.ErrNotFound)
	}
	for _, revision := range history {
		if r.Revision == 0 || r.Revision == revision.Number {
			return &varcov1.GetPolicyResponse{Revision: revisionOf(revision), Source: revision.Source, Stale: s.Node.Stale()}, nil
		}
	}
	return nil, fmt.Errorf("%w: revision %d; those kept are %d to %d",
		node.ErrNotFound, r.Revision, history[len(history)-1].Number, history[0].Number)
}

// PolicyHistory lists the revisions.
func (s *Service) PolicyHistory(context.Context, *varcov1.PolicyHistoryRequest) (*varcov1.PolicyHistoryResponse, error) {
	response := &varcov1.PolicyHistoryResponse{Stale: s.Node.Stale()}
	for _, revision := range s.Node.PolicyHistory() {
		response.Revisions = append(response.Revisions, revisionOf(revision))
	}
	return response, nil
}

// ApplyPolicy puts a policy in force.
func (s *Service) ApplyPolicy(ctx context.Context, r *varcov1.ApplyPolicyRequest) (*varcov1.ApplyPolicyResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	before := s.Node.Policy()
	revision, changed, err := s.Node.ApplyPolicy(ctx, r.Source, r.Note)
	if changed || err != nil {
		s.audit(ctx, "policy apply", err, "revision", revision.Number, "note", r.Note, "changes", changesTo(before, r.Source))
	}
	if err != nil {
		return nil, err
	}
	return &varcov1.ApplyPolicyResponse{Revision: revisionOf(revision), Changed: changed}, nil
}

// RollbackPolicy puts an earlier policy in force.
func (s *Service) RollbackPolicy(ctx context.Context, r *varcov1.RollbackPolicyRequest) (*varcov1.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	before := s.Node.Policy()
	revision, err := s.Node.RollbackPolicy(ctx, r.Revision)
	s.audit(ctx, "policy rollback", err, "revision", revision.Number, "note", revision.Note, "changes", changesTo(before, revision.Source))
	if err != nil {
		return nil, err
	}
	return revisionOf(revision), nil
}

func revisionOf(r node.Revision) *varcov1.Revision {
	return &varcov1.Revision{Number: r.Number, AppliedAt: timestamppb.New(r.At), By: r.By, Note: r.Note}
}
