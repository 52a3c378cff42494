package admin

import (
	"context"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// OpenProbe has the members watch for a new mark.
func (s *Service) OpenProbe(ctx context.Context, _ *varcov1.OpenProbeRequest) (*varcov1.OpenProbeResponse, error) {
	mark, err := s.Node.OpenProbe(ctx)
	if err != nil {
		return nil, err
	}
	return &varcov1.OpenProbeResponse{Mark: string(mark)}, nil
}

// CloseProbe returns the checks that had a mark.
func (s *Service) CloseProbe(ctx context.Context, r *varcov1.CloseProbeRequest) (*varcov1.CloseProbeResponse, error) {
	if r.Mark == "" || len(r.Mark) > bucket.MaxNameBytes {
		return nil, bucket.Invalid("mark", "must be the one that opening the probe gave")
	}
	found, err := s.Node.CloseProbe(ctx, node.ProbeMark(r.Mark))
	if err != nil {
		return nil, err
	}
	response := &varcov1.CloseProbeResponse{Unwatched: found.Unwatched}
	for _, seen := range found.Sightings {
		sighting := &varcov1.Sighting{Node: seen.Node, Label: seen.Label, Status: int32(seen.Status)}
		for _, a := range seen.Attributes {
			sighting.Attributes = append(sighting.Attributes, &varcov1.SightedAttribute{Name: a.Name, Value: a.Value})
		}
		for _, l := range seen.Limits {
			if !access.CallerOf(ctx).Covers(l.Limit) {
				continue
			}
			sighting.Limits = append(sighting.Limits, &varcov1.SightedLimit{
				Limit: l.Limit, Variant: l.Variant, Subject: l.Subject.String(), Enforced: l.Enforced, Undrawn: l.Undrawn,
			})
		}
		response.Sightings = append(response.Sightings, sighting)
	}
	return response, nil
}
