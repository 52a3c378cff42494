// Package checks is the way in for a service's calls: checks, charges, reservations and blocks.
// It refuses what is not valid, has package route decide the rest, and counts the answers.
// Package node documents each call.
package checks

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/varco-limiter/varco/node/internal/probe"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/journal"
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/upgrade"
	"github.com/varco-limiter/varco/node/internal/wait"
)

// Service answers the calls that one node receives.
type Service struct {
	Replica *replica.Replica
	Router  *route.Router
	Waits   *wait.Service
	Meter   *meter.Meter
	Journal *journal.Journal
	Upgrade *upgrade.Tracker
	Probes  *probe.Watcher
	// Observe, if set, is shown every check and reservation that was decided.
	Observe func(*bucket.Check, *bucket.Decision)

	units atomic.Pointer[countedUnits]
}

// Check decides a check.
func (s *Service) Check(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	return s.decideAndCount(ctx, route.Ask{Kind: op.Check}, c, d)
}

// CheckBatch decides each check on its own.
func (s *Service) CheckBatch(ctx context.Context, cs []bucket.Check, ds []bucket.Decision) error {
	return s.decideAllAndCount(ctx, route.Ask{Kind: op.Check}, cs, ds)
}

// CheckWithoutOwners decides each check by its limits' on_partition.
func (s *Service) CheckWithoutOwners(ctx context.Context, cs []bucket.Check, ds []bucket.Decision) error {
	return s.decideAllAndCount(ctx, route.Ask{Kind: op.Check, WithoutOwners: true}, cs, ds)
}

func (s *Service) decideAllAndCount(ctx context.Context, ask route.Ask, cs []bucket.Check, ds []bucket.Decision) error {
	if len(cs) > bucket.MaxBatch {
		return bucket.Invalid("checks", "has %d checks; the most is %d", len(cs), bucket.MaxBatch)
	}
	timing := s.Meter.Begin()
	err := s.Replica.Answering()
	for i := 0; i < len(cs) && err == nil; i++ {
		err = s.acceptBursts(&cs[i])
	}
	if err == nil {
		err = route.Failure(s.decideAll(ctx, ask, cs, ds))
	}
	if err != nil {
		s.countFailure(len(cs), err)
		return err
	}
	if !slices.ContainsFunc(ds[:len(cs)], waited) {
		s.Meter.End(timing, len(cs))
	}
	for i := range cs {
		s.nameUnknownUnits(&cs[i], &ds[i])
		s.count(&cs[i], &ds[i])
	}
	return nil
}

// Peek answers as Check would, and takes nothing.
func (s *Service) Peek(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	return s.Decide(ctx, route.Ask{Kind: op.Peek}, c, d)
}

// Charge takes usage after the fact, or refunds it.
func (s *Service) Charge(ctx context.Context, c *bucket.Check, d *bucket.Decision) error {
	if c.ChargeID != "" {
		if err := s.acceptChargeID(c); err != nil {
			return err
		}
	}
	ask := route.Ask{Kind: op.Spend, Charge: bucket.ChargeNamed(c.ChargeID), Origin: s.refundOrigin(ctx, c)}
	if err := s.Decide(ctx, ask, c, d); err != nil {
		return err
	}
	if ask.Origin != nil {
		s.logUnaudited(ask.Origin.By, c)
	}
	s.Meter.NoteCharge(d)
	return nil
}

// acceptChargeID refuses an ID that some owner of the charge's buckets could not keep.
func (s *Service) acceptChargeID(c *bucket.Check) error {
	if err := s.Replica.Answering(); err != nil {
		return err
	}
	if len(c.ChargeID) > bucket.MaxNameBytes {
		return bucket.Invalid("id", "has %d bytes; the most is %d", len(c.ChargeID), bucket.MaxNameBytes)
	}
	return s.Upgrade.Require("a charge with an id", state.Level2, s.reachOf(c))
}

// Decide answers a call without counting it.
func (s *Service) Decide(ctx context.Context, ask route.Ask, c *bucket.Check, d *bucket.Decision) error {
	if err := s.accept(c); err != nil {
		return err
	}
	if err := s.decideOne(ctx, ask, c, d); err != nil {
		return route.Failure(err)
	}
	s.nameUnknownUnits(c, d)
	return nil
}

// decideAndCount is for the calls that can be denied.
func (s *Service) decideAndCount(ctx context.Context, ask route.Ask, c *bucket.Check, d *bucket.Decision) error {
	timing := s.Meter.Begin()
	if err := s.Decide(ctx, ask, c, d); err != nil {
		s.countFailure(1, err)
		return err
	}
	if d.Waited == 0 {
		s.Meter.End(timing, 1)
	}
	s.count(c, d)
	return nil
}

// count is where every decision on a check or a reservation passes.
func (s *Service) count(c *bucket.Check, d *bucket.Decision) {
	s.Meter.Count(c, d)
	s.Journal.Note(c, d)
	s.Probes.See(c, d)
	if s.Observe != nil {
		s.Observe(c, d)
	}
}

// countFailure leaves out the checks that were not valid, and the waits that were cut short. Neither
// is a failure of the node's.
func (s *Service) countFailure(checks int, err error) {
	if _, invalid := errors.AsType[*bucket.InputError](err); !invalid && !errors.Is(err, wait.ErrAbandoned) {
		s.Meter.CountFailed(checks)
	}
}
