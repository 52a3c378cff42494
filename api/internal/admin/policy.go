package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

// reachPart refuses a confined token the main policy, and any part that could have a limit outside its patterns.
// It comes first, so that a refusal is the same whether or not the part exists.
func reachPart(ctx context.Context, part string) error {
	if part == "" {
		return wholePolicy(ctx)
	}
	if err := policy.CheckPartName(part); err != nil {
		return err
	}
	if caller := access.Confinement(ctx); caller != nil && !caller.Covers(limitsOfPart(part)) {
		return access.Forbid("the token %s is confined to the limits %s, and part %s needs all of %s", caller.Name, caller.Limits, part, limitsOfPart(part))
	}
	return nil
}

// limitsOfPart is the pattern of the names that a part's limits can have.
func limitsOfPart(part string) string { return part + ".*" }

// GetPolicy returns one revision.
func (s *Service) GetPolicy(ctx context.Context, r *varcov1.GetPolicyRequest) (*varcov1.GetPolicyResponse, error) {
	if err := reachPart(ctx, r.Part); err != nil {
		return nil, err
	}
	history, err := s.Node.PartHistory(r.Part)
	switch {
	case err != nil:
		return nil, err
	case r.Region != "" && r.Revision == 0:
		return nil, bucket.Invalid("region", "chooses among the revisions of one number, so give the number too")
	case len(history) == 0 && r.Part != "":
		return nil, notFound("part %s has no revision yet", r.Part)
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

// PolicyHistory lists the revisions, or the parts.
func (s *Service) PolicyHistory(ctx context.Context, r *varcov1.PolicyHistoryRequest) (*varcov1.PolicyHistoryResponse, error) {
	response := &varcov1.PolicyHistoryResponse{Stale: s.Node.Stale()}
	if r.ListParts && r.Part == "" {
		response.Parts = partsOf(covered(ctx, s.Node.PolicyParts(), func(p node.PolicyPart) string { return limitsOfPart(p.Name) }))
		return response, nil
	}
	if err := reachPart(ctx, r.Part); err != nil {
		return nil, err
	}
	history, err := s.Node.PartHistory(r.Part)
	if err != nil {
		return nil, err
	}
	if r.ListParts {
		response.Parts = partsOf(slices.DeleteFunc(s.Node.PolicyParts(), func(p node.PolicyPart) bool { return p.Name != r.Part }))
		return response, nil
	}
	for _, revision := range history {
		response.Revisions = append(response.Revisions, revisionOf(revision))
	}
	return response, nil
}

func partsOf(parts []node.PolicyPart) (all []*varcov1.PolicyPart) {
	for _, p := range parts {
		part := &varcov1.PolicyPart{Name: p.Name, Limits: int32(p.Limits), Conflicts: p.Conflicts}
		if d := p.Declaration; d != nil {
			part.Declared, part.Match, part.Share = true, d.Match(), int32(d.Share)
		}
		if p.Revision.Number > 0 {
			part.Revision = revisionOf(p.Revision)
		}
		all = append(all, part)
	}
	return all
}

// ApplyPolicy puts a main policy or a part in force.
func (s *Service) ApplyPolicy(ctx context.Context, r *varcov1.ApplyPolicyRequest) (*varcov1.ApplyPolicyResponse, error) {
	if err := reachPart(ctx, r.Part); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	applied, err := s.Node.ChangePolicy(ctx, node.PolicyChange{Part: r.Part, Source: r.Source, Note: r.Note, Force: r.Force, IfRevision: r.IfRevision})
	if applied.Changed || err != nil {
		action, details := "policy apply", partDetails(r.Part)
		if r.Force {
			action += " --force"
		}
		if err == nil {
			details = append(details, "revision", applied.Revision.Number)
		}
		details = append(details, "note", r.Note, "changes", policy.Outline(applied.Changes))
		if len(applied.Takeovers) > 0 {
			details = append(details, "forced", describeTakeovers(applied.Takeovers))
		}
		s.audit(ctx, action, err, details...)
	}
	if err != nil {
		return nil, err
	}
	regions := s.regionsFor(ctx)
	return &varcov1.ApplyPolicyResponse{
		Revision: revisionOf(applied.Revision), Changed: applied.Changed,
		Regions: regionsOf(regions), Moves: movesOf(s.Node.Policy(), regions), Takeovers: takeoversOf(applied.Forced),
	}, nil
}

// RollbackPolicy puts an earlier revision in force.
func (s *Service) RollbackPolicy(ctx context.Context, r *varcov1.RollbackPolicyRequest) (*varcov1.RollbackPolicyResponse, error) {
	if err := reachPart(ctx, r.Part); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	back, err := s.Node.RollbackPart(ctx, r.Part, r.Revision)
	if err != nil {
		s.audit(ctx, "policy rollback", err, append(partDetails(r.Part), "to", back.Restored)...)
		return nil, err
	}
	if back.Changed {
		s.audit(ctx, "policy rollback", nil,
			append(partDetails(r.Part), "revision", back.Revision.Number, "note", back.Revision.Note, "changes", policy.Outline(back.Changes))...)
	}
	regions := s.regionsFor(ctx)
	return &varcov1.RollbackPolicyResponse{
		Revision: revisionOf(back.Revision), Changed: back.Changed, Restored: back.Restored, Warning: back.Warning,
		Regions: regionsOf(regions), Moves: movesOf(s.Node.Policy(), regions),
	}, nil
}

// partDetails starts the details of a change for the log.
func partDetails(part string) []any {
	if part == "" {
		return nil
	}
	return []any{"part", part}
}

// regionsFor returns the regions, each with those of its limits that the caller may know of.
func (s *Service) regionsFor(ctx context.Context) []node.RegionStatus {
	regions := s.Node.Regions()
	for i := range regions {
		regions[i].Limits = covered(ctx, regions[i].Limits, itself)
	}
	return regions
}

func revisionOf(r node.Revision) *varcov1.Revision {
	return &varcov1.Revision{
		Part: r.Part, Number: r.Number, AppliedAt: timestamppb.New(r.At), By: r.By, Token: r.Token,
		Note: r.Note, Region: r.Region, Overruled: r.Overruled,
	}
}
