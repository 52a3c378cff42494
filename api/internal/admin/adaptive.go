package admin

import (
	"context"
	"math"
	"slices"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// ListAdaptive shows the adaptive limits.
func (s *Service) ListAdaptive(ctx context.Context, r *varcov1.ListAdaptiveRequest) (*varcov1.ListAdaptiveResponse, error) {
	limits := covered(ctx, s.Node.Adaptive(), func(a node.Adaptive) string { return a.Limit.Name })
	if r.Limit != "" {
		a, err := s.Node.AdaptiveNamed(r.Limit)
		if err != nil {
			return nil, err
		}
		limits = []node.Adaptive{a}
	}
	response := &varcov1.ListAdaptiveResponse{Stale: s.Node.Stale()}
	for i := range limits {
		response.Limits = append(response.Limits, adaptiveOf(&limits[i]))
	}
	return response, nil
}

// FreezeAdaptive holds a rate still.
func (s *Service) FreezeAdaptive(ctx context.Context, r *varcov1.FreezeAdaptiveRequest) (*varcov1.AdaptiveChanged, error) {
	changed, err := s.Node.Freeze(ctx, r.Limit, r.AtPolicyRate)
	if changed || err != nil {
		s.audit(ctx, "adaptive freeze", err, fields(r, "limit", "at_policy_rate")...)
	}
	return s.adaptiveChanged(r.Limit, changed, err)
}

// ResumeAdaptive lets a rate move again.
func (s *Service) ResumeAdaptive(ctx context.Context, r *varcov1.ResumeAdaptiveRequest) (*varcov1.AdaptiveChanged, error) {
	changed, err := s.Node.Resume(ctx, r.Limit)
	if changed || err != nil {
		s.audit(ctx, "adaptive resume", err, "limit", r.Limit)
	}
	return s.adaptiveChanged(r.Limit, changed, err)
}

func (s *Service) adaptiveChanged(limit string, changed bool, err error) (*varcov1.AdaptiveChanged, error) {
	if err != nil {
		return nil, err
	}
	a, err := s.Node.AdaptiveNamed(limit)
	if err != nil {
		return nil, err
	}
	return &varcov1.AdaptiveChanged{Changed: changed, Limit: adaptiveOf(&a)}, nil
}

func adaptiveOf(a *node.Adaptive) *varcov1.AdaptiveLimit {
	l, m := a.Limit, a.Model
	out := &varcov1.AdaptiveLimit{
		Limit: l.Name, State: string(a.State()), Home: string(a.Home), EveryMs: call.Millis(l.Tuning.Every), Confidence: l.Tuning.Confidence,
		Currency: string(l.Currency),
	}
	if m == nil {
		return out
	}
	out.Scale = a.Scale.Factor()
	for _, r := range l.Rules {
		if within := r.Adaptive; within != nil {
			out.Rules = append(out.Rules, &varcov1.AdaptiveRule{
				Variant: r.Variant, PolicyRate: l.Currency.Rate(r.Rate), Min: l.Currency.Rate(within.Min), Max: l.Currency.Rate(within.Max),
				Rate: l.Currency.RateUnder(r.Rate, within.Confine(a.Scale)),
			})
		}
	}
	if m.Forecaster.Steps > 0 {
		out.Demand = &varcov1.Demand{
			EndedAt: timestampOf(m.Next), Units: math.Round(m.Last.Units), UsualUnits: math.Round(m.Usual),
			Subjects: m.Last.Subjects, SubjectsDenied: m.Last.Denied,
		}
	}
	if f := m.Forecast; f != nil {
		out.Forecast = &varcov1.Forecast{Low: math.Round(f.Low), Expected: math.Round(f.Expected), High: math.Round(f.High)}
	}
	for _, c := range slices.Backward(a.Changes) {
		out.Changes = append(out.Changes, &varcov1.RateChange{
			At: timestampOf(c.At), Scale: c.Scale.Factor(), Cause: string(c.Cause), Reason: c.Reason, Watched: c.Watched,
		})
	}
	return out
}

// explainRate adds what scales a bucket's rate.
func explainRate(b *varcov1.Bucket, info *node.BucketInfo) {
	if info.Scale != 0 && info.Scale != bucket.Unscaled {
		b.RateInForce = bucket.Currency(b.Currency).RateUnder(info.Rate, info.Scale)
	}
	if r := info.Repute; r != nil {
		b.Reputation = &varcov1.Reputation{
			Scale: r.Scale.Factor(), Earned: r.Earned.Fraction(), Lost: r.Lost.Fraction(),
			Min: r.Under.Min.Factor(), Max: r.Under.Max.Factor(), HalfLifeMs: call.Millis(r.Under.HalfLife),
			Known: r.Known, LastDeniedAt: timestampOf(r.Denied), CalmAt: timestampOf(r.Calm),
		}
	}
}
