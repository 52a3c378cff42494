package node

import (
	"github.com/varco-limiter/varco/node/internal/roster"

	"github.com/varco-limiter/varco/node/internal/fail"
	"github.com/varco-limiter/varco/node/internal/route"
)

// Error is a failure of one of a node's methods, with its kind apart from its cause. A mistake in
// what was asked is a *bucket.InputError or policy.Problems instead.
type Error = fail.Error

// The kinds of Error.
var (
	ErrNotReady    = fail.ErrNotReady
	ErrUnavailable = fail.ErrUnavailable
	ErrNotFound    = fail.ErrNotFound
	// ErrNeedsForce refuses a restore that would lose something, or is likely a mistake.
	ErrNeedsForce = fail.ErrNeedsForce
	// ErrNeedsUpgrade refuses what needs a higher feature level than the region has. The error
	// names who is behind. No other node would answer differently.
	ErrNeedsUpgrade = fail.ErrNeedsUpgrade
	// ErrOtherRevision refuses a change of policy that was meant for another revision than the one in force.
	ErrOtherRevision = fail.ErrOtherRevision
)

// Errors that come beside a kind.
var (
	// ErrUnchanged marks a failure that is known to have changed nothing, where its kind alone
	// would leave that in doubt.
	ErrUnchanged = fail.ErrUnchanged
	// ErrOutcomeUnknown marks a charge or a refund without an ID that may have been made.
	// Sending it again could make it twice.
	ErrOutcomeUnknown = route.ErrOutcomeUnknown
	// ErrNoPolicy says that the region has yet to be given one.
	ErrNoPolicy = fail.ErrNoPolicy
)

// Why a node that is in order must stop.
var (
	ErrDrained = roster.ErrDrained
	ErrRemoved = roster.ErrRemoved
)
