package admin

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// GetPolicy returns one revision.
func (s *Service) GetPolicy(ctx context.Context, r *varcov1.GetPolicyRequest) (*varcov1.GetPolicyResponse, error) {
	if err := wholePolicy(ctx); err != nil {
		return nil, err
	}
	history := s.Node.PolicyHistory()
	switch {
	case r.Region != "" && r.Revision == 0:
		return nil, bucket.Invalid("region", "chooses among the revisions of one number, so give the number too")
	case len(history) == 0:
		return nil, notFound("%w", noPolicyKnown{})
	}
	var appliedIn []string
	for _, revision := range history {
		if r.Revision != 0 && r.Revision != revision.Number {
			continue
		}
		if r.Region == revision.Region || r.Region == "" && !revision.Overruled {
			return &varcov1.GetPolicyResponse{Revision: revisionOf(revision), Source: revision.Source, Stale: s.Node.Stale()}, nil
		}
		appliedIn = append(appliedIn, revision.Region)
	}
	if appliedIn != nil {
		return nil, notFound("revision %d of that region; it was applied in %s", r.Revision, strings.Join(appliedIn, " and in "))
	}
	return nil, notFound("revision %d; those kept are %d to %d", r.Revision, history[len(history)-1].Number, history[0].Number)
}

func notFound(format string, args ...any) error {
	return &node.Error{Kind: node.ErrNotFound, Cause: fmt.Errorf(format, args...)}
}

// noPolicyKnown is node.ErrNoPolicy from a node that may only be behind its region.
type noPolicyKnown struct{}

func (noPolicyKnown) Error() string { return "this node knows of no policy yet" }
func (noPolicyKnown) Unwrap() error { return node.ErrNoPolicy }

// PolicyHistory lists the revisions.
func (s *Service) PolicyHistory(ctx context.Context, _ *varcov1.PolicyHistoryRequest) (*varcov1.PolicyHistoryResponse, error) {
	if err := wholePolicy(ctx); err != nil {
		return nil, err
	}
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
	var applied node.Forced
	var err error
	before, action := s.Node.Policy(), "policy apply"
	if r.Force {
		action += " --force"
		applied, err = s.Node.ForcePolicy(ctx, r.Source, r.Note)
	} else {
		applied.Revision, applied.Changed, err = s.Node.ApplyPolicy(ctx, r.Source, r.Note)
	}
	if applied.Changed || err != nil {
		details := []any{"note", r.Note, "changes", changesTo(before, r.Source)}
		if err == nil {
			details = append([]any{"revision", applied.Revision.Number}, details...)
		}
		if len(applied.Takeovers) > 0 {
			details = append(details, "forced", describeTakeovers(applied.Takeovers))
		}
		s.audit(ctx, action, err, details...)
	}
	if err != nil {
		return nil, err
	}
	regions := s.Node.Regions()
	return &varcov1.ApplyPolicyResponse{
		Revision: revisionOf(applied.Revision), Changed: applied.Changed,
		Regions: regionsOf(regions), Moves: movesOf(s.Node.Policy(), regions), Takeovers: takeoversOf(applied),
	}, nil
}

// RollbackPolicy puts an earlier policy in force.
func (s *Service) RollbackPolicy(ctx context.Context, r *varcov1.RollbackPolicyRequest) (*varcov1.RollbackPolicyResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	before, inForce := s.Node.Policy(), s.Node.Status().PolicyRevision
	revision, changed, err := s.Node.RollbackPolicy(ctx, r.Revision)
	if err != nil {
		s.audit(ctx, "policy rollback", err, "to", cmp.Or(r.Revision, inForce-1))
		return nil, err
	}
	if changed {
		s.audit(ctx, "policy rollback", nil, "revision", revision.Number, "note", revision.Note, "changes", changesTo(before, revision.Source))
	}
	regions := s.Node.Regions()
	return &varcov1.RollbackPolicyResponse{
		Revision: revisionOf(revision), Changed: changed, Regions: regionsOf(regions), Moves: movesOf(s.Node.Policy(), regions),
	}, nil
}

func revisionOf(r node.Revision) *varcov1.Revision {
	return &varcov1.Revision{Number: r.Number, AppliedAt: timestamppb.New(r.At), By: r.By, Note: r.Note, Region: r.Region, Overruled: r.Overruled}
}
