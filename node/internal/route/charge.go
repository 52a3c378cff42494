package route

import (
	"errors"
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/op"
)

// Why a charge failed, beside the cause.
var (
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
	ErrNoReceipt      = errors.New("no room to remember the charge's id")
)

// needsOwners reports whether a job is a charge that no lease may stand in for: a refund, or one
// with an ID, which only the owner can know again.
func (j *job) needsOwners(c *call) bool {
	return c.Kind == op.Spend && (c.Charge != 0 || slices.ContainsFunc(j.draws, func(d bucket.Draw) bool { return d.Cost < 0 }))
}

// chargeFailure adds to the cause of a failed charge what its sender may do next.
func (j *job) chargeFailure(c *call, cause error) error {
	inDoubt := slices.Contains(j.sources, fromOwner) || slices.ContainsFunc(j.legs, func(l leg) bool { return l.Outcome.InDoubt() })
	switch {
	case c.Charge != 0:
		return fmt.Errorf("%w; send it again with the same id, and it counts once", cause)
	case inDoubt:
		return fmt.Errorf("%w, so %w: the charge may have been made, and sending it again could make it twice; give each an id to retry safely", cause, ErrOutcomeUnknown)
	}
	return cause
}
