package checks

import (
	"context"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/route"
	"github.com/varco-limiter/varco/node/internal/ticket"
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
	if err := misnamedUnit(s.Replica.View(), reservation, used); err != nil {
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

// misnamedUnit refuses a settlement that has a unit which no limit counts, and lacks one
// that is held: a misspelling would be charged as held, without a word. An unknown unit
// alone is no fault, as in a check, since a caller may report more than is limited.
func misnamedUnit(v *state.View, reservation string, used []bucket.Amount) error {
	p := v.Policies.Current
	if p == nil {
		return nil
	}
	unknown := slices.IndexFunc(used, func(a bucket.Amount) bool {
		return !slices.ContainsFunc(p.Limits, func(l *bucket.Limit) bool { return l.Unit == a.Unit })
	})
	if unknown < 0 {
		return nil
	}
	for _, unit := range heldUnits(v, reservation) {
		if !slices.ContainsFunc(used, func(a bucket.Amount) bool { return a.Unit == unit }) {
			return bucket.Invalid("units."+used[unknown].Unit, "no limit counts this unit, and the reservation's own, %q, is left out", unit)
		}
	}
	return nil
}

// heldUnits returns none for a reservation that is not valid, which the router refuses.
func heldUnits(v *state.View, reservation string) (units []string) {
	if t, err := ticket.Open(v.Key, reservation); err == nil {
		for _, part := range t.Parts {
			if l := v.Policies.InForce(part.Key.Limit); l != nil && l.Unit != "" {
				units = append(units, l.Unit)
			}
		}
	}
	return units
}
