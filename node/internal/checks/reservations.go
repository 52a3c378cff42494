package checks

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/route"
)

// Reserve decides a check, and holds its units for a time.
func (s *Service) Reserve(ctx context.Context, c *bucket.Check, ttl time.Duration, d *bucket.Decision) error {
	if err := validTTL(ttl); err != nil {
		return err
	}
	return s.decideAndCount(ctx, route.Ask{Kind: op.Check, TTL: ttl}, c, d)
}

// Settle ends a reservation with the units that were really used.
func (s *Service) Settle(ctx context.Context, reservation string, used []bucket.Amount) (route.Amended, error) {
	if err := validAmounts(used); err != nil {
		return route.Amended{}, err
	}
	if err := s.misnamedUnit(reservation, used); err != nil {
		return route.Amended{}, err
	}
	return s.amend(ctx, reservation, used, 0)
}

// Extend makes a reservation run out ttl from now.
func (s *Service) Extend(ctx context.Context, reservation string, ttl time.Duration) (route.Amended, error) {
	if err := validTTL(ttl); err != nil {
		return route.Amended{}, err
	}
	return s.amend(ctx, reservation, nil, ttl)
}

func (s *Service) amend(ctx context.Context, reservation string, used []bucket.Amount, ttl time.Duration) (route.Amended, error) {
	if err := s.Replica.Answering(); err != nil {
		return route.Amended{}, err
	}
	amended, err := s.Router.Amend(ctx, reservation, used, ttl)
	return amended, route.Failure(err)
}

func validTTL(ttl time.Duration) error {
	if ttl < time.Millisecond || ttl > bucket.MaxTTL {
		return bucket.Invalid("ttl_ms", "must be from 1 to %d", bucket.MaxTTL.Milliseconds())
	}
	return nil
}

func validAmounts(used []bucket.Amount) error {
	if len(used) > bucket.MaxAttributes {
		return bucket.Invalid("units", "has %d entries; the most is %d", len(used), bucket.MaxAttributes)
	}
	for _, a := range used {
		if a.Unit == "" || len(a.Unit) > bucket.MaxNameBytes {
			return bucket.Invalid("units", "a name must have from 1 to %d bytes", bucket.MaxNameBytes)
		}
		if a.Units < 0 || a.Units > bucket.MaxUnits {
			return bucket.Invalid("units."+a.Unit, "must be from 0 to %d", bucket.MaxUnits)
		}
	}
	return nil
}
