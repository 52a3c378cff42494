package checks

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/upgrade"
)

// acceptBursts refuses a caller's burst that the bucket's owner might be unable to read.
func (s *Service) acceptBursts(c *bucket.Check) error {
	for _, carried := range c.Rates {
		if carried.Burst == 0 {
			continue
		}
		reach := upgrade.ThisRegion
		if l := s.Replica.View().Policies.Current.Named(carried.Limit); l != nil && l.Home != "" {
			reach = upgrade.EveryRegion
		}
		if err := s.Upgrade.Require("a caller's burst", state.Level2, reach); err != nil {
			return err
		}
	}
	return nil
}

// accept says why the node cannot take c just now, if it cannot.
func (s *Service) accept(c *bucket.Check) error {
	if err := s.Replica.Answering(); err != nil {
		return err
	}
	return s.acceptBursts(c)
}
