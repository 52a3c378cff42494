package checks

import (
	"context"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// mayWait reports whether a check is one for package wait.
func mayWait(ask route.Ask, c *bucket.Check) bool {
	return c.Wait != 0 && ask.Kind == op.Check && !ask.WithoutOwners
}

// acceptWait refuses a wait that is out of range, or that some owner of the check's buckets has no queue for.
func (s *Service) acceptWait(c *bucket.Check) error {
	if c.Wait < 0 || c.Wait > bucket.MaxWait {
		return bucket.Invalid("wait_ms", "must be from 0 to %d", bucket.MaxWait.Milliseconds())
	}
	return s.Upgrade.Require("a check with a wait_ms", state.Level2, s.reachOf(c))
}

// reachOf returns the regions that may decide a check or a charge.
func (s *Service) reachOf(c *bucket.Check) upgrade.Reach {
	if v := s.Replica.View(); len(v.Homed) > 0 {
		draws, _ := v.Policies.Current.MatchCharge(c, nil) // The router reports a fault in c.
		if slices.ContainsFunc(draws, func(d bucket.Draw) bool { return d.Rule.Limit.Home != "" }) {
			return upgrade.EveryRegion
		}
	}
	return upgrade.ThisRegion
}

// decideOne takes a check to the router, by way of a wait if it has one.
func (s *Service) decideOne(ctx context.Context, ask route.Ask, c *bucket.Check, d *bucket.Decision) error {
	if !mayWait(ask, c) {
		return s.Router.Decide(ctx, ask, c, d)
	}
	if err := s.acceptWait(c); err != nil {
		return err
	}
	return s.Waits.Decide(ctx, ask, c, d)
}

// decideAll is decideOne for a batch.
func (s *Service) decideAll(ctx context.Context, ask route.Ask, cs []bucket.Check, ds []bucket.Decision) error {
	waits := false
	for i := range cs {
		if mayWait(ask, &cs[i]) {
			if err := s.acceptWait(&cs[i]); err != nil {
				return err
			}
			waits = true
		}
	}
	if waits {
		return s.Waits.DecideAll(ctx, ask, cs, ds)
	}
	return s.Router.DecideAll(ctx, ask, cs, ds)
}

func waited(d bucket.Decision) bool { return d.Waited > 0 }
