package call

import (
	"context"
	"slices"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/bucket"
)

// Confine keeps the checks of a confined token to its own limits. It refuses a rate for any other.
func Confine(ctx context.Context, checks []bucket.Check) error {
	sender := access.Confinement(ctx)
	if sender == nil {
		return nil
	}
	for i := range checks {
		checks[i].Within = sender
		for _, carried := range checks[i].Rates {
			if err := sender.Reach(carried.Limit); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayAmend refuses a confined token a reservation or a block that holds units of others' limits.
func (l *Limiter) mayAmend(ctx context.Context, held string) error {
	sender := access.Confinement(ctx)
	if sender != nil && slices.ContainsFunc(l.LimitsHeldBy(held), func(limit string) bool { return !sender.Covers(limit) }) {
		return access.Forbid("the token %s is confined to the limits %s, and this holds units of another", sender.Name, sender.Limits)
	}
	return nil
}
