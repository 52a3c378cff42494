package checks

import (
	"context"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

// refundOrigin returns what the owners need to audit a charge, or nil if it refunds nothing.
func (s *Service) refundOrigin(ctx context.Context, c *bucket.Check) *op.Origin {
	if c.Cost >= 0 && !slices.ContainsFunc(c.Units, func(a bucket.Amount) bool { return a.Units < 0 }) {
		return nil
	}
	note := ""
	if c.ChargeID != "" {
		note = "id " + c.ChargeID
	}
	return op.NewOrigin(s.Replica.Actor(ctx), note)
}

// logUnaudited logs what a refund gave back in a region at level 1, which has no trail to keep it.
func (s *Service) logUnaudited(by state.Actor, c *bucket.Check) {
	v := s.Replica.View()
	if v.Policies.Current == nil || v.SharedLevel() >= state.Level2 {
		return
	}
	draws, _ := v.Policies.Current.MatchCharge(c, nil) // It has been made, so it is valid.
	for _, draw := range draws {
		region := v.Region
		if custody := v.Homed[draw.Rule.Limit.ID]; custody != nil {
			region = custody.Holder
		}
		if draw.Cost < 0 && v.LevelOf(region) < state.Level2 {
			s.Replica.Logger.Info("refund", "limit", draw.Rule.Limit.Name, "subject", draw.Subject.String(), "units", -draw.Cost,
				"by", by.Name, "from", by.From)
		}
	}
}
