package client

import (
	"math"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
)

// Reason is why a check was denied.
type Reason string

// The reasons.
const (
	Exhausted   Reason = "exhausted"   // it passes after RetryAfter
	TooLarge    Reason = "too_large"   // it never passes
	Partitioned Reason = "partitioned" // a bucket's owner, or every node, is out of reach
	Banned      Reason = "banned"      // its subject has run into a limit with bans; it passes after RetryAfter
)

// Subreason tells apart the denials that share a Reason. Most have none.
type Subreason string

// The subreasons.
const (
	Blocked   Subreason = "blocked"    // by an operator: until RetryAfter, or if that is zero, until it is lifted
	Spent     Subreason = "spent"      // a quota that does not renew has too little left
	Queued    Subreason = "queued"     // what is left is being kept for checks that wait
	QueueFull Subreason = "queue_full" // it could not wait, because too many do
	OverShare Subreason = "over_share" // a fair limit keeps what it has left for other tenants
)

// Reservation names what a Reserve holds. It is opaque, and any client may settle it.
type Reservation string

// Decision is the answer to a check.
type Decision struct {
	Allowed bool
	// Degraded says that some bucket's owner was out of reach.
	Degraded bool
	// Unanswered says that no node decided this: Config.WhenUnanswered did. Such a
	// decision is Degraded too.
	Unanswered bool
	// FromBlock says that it was decided in this process. Limits is then as of the
	// block's grant, with all of the block taken out.
	FromBlock bool
	// Status is the HTTP status for the end user: 200, 429, 402 or 403.
	Status int
	// Reason and Detail are set on a denial. Detail is for the person who was refused.
	Reason    Reason
	Subreason Subreason
	Detail    string
	// RetryAfter is the earliest that the same check would pass; zero if it did, or
	// never will.
	RetryAfter time.Duration
	// Delay is how long an allowed request should wait, under a leaky bucket.
	Delay time.Duration
	// Waited is how long a request with a Wait waited for its turn.
	Waited time.Duration
	// Limits has every limit that was met, in policy order. Do not change it: the
	// decisions from one block share it.
	Limits []Limit
	// Reservation is set by an allowed Reserve.
	Reservation Reservation
	// UnknownUnits has the request's units that no limit counts. They were ignored, so one that
	// is misspelt has skipped its budget.
	UnknownUnits []string

	// headers are for the end user, on a check that the middleware made.
	headers []*varcov1.Header
}

// Limit is one limit's part in a decision.
type Limit struct {
	// Variant is the one that fitted, and Unit what the limit counts, if not the cost.
	Name, Variant, Unit string
	// Allowed is false also for a shadow limit that would have denied.
	Allowed bool
	// Shadow limits never deny. Hidden ones must not be shown to the end user. An
	// Unlimited one does not count this caller, and its figures are zero.
	Shadow, Hidden, Unlimited bool
	Capacity, Remaining       int64
	// Currency is set for a limit of money. Capacity, Remaining and Amount, which is what the
	// call costs, are then whole billionths of it.
	Currency string
	Amount   int64
	// Reset is the time until it is full.
	Reset time.Duration
}

// Standing is what is left for a request.
type Standing struct {
	// Allowed says whether it would pass now.
	Allowed  bool
	Degraded bool
	Limits   []Limit
}

// Amendment is what became of a Settle or an Extend.
type Amendment struct {
	// Changed is false if the reservation had been settled or had run out.
	Changed bool
	// Degraded says that the owner is out of reach, and the change is queued for it.
	Degraded bool
	// Expired says why nothing changed: the reservation had run out, and all that it held was charged.
	Expired bool
}

const uncheckedDetail = "The rate limit cannot be checked right now. Try again shortly."

var retryInASecond = []*varcov1.Header{{Name: []byte("Retry-After"), Value: []byte("1")}}

func decisionOf(d *varcov1.Decision) Decision {
	return Decision{
		Allowed: d.Allowed, Degraded: d.Degraded, Status: int(d.Status), Reason: Reason(d.Reason), Subreason: Subreason(d.Subreason),
		Detail: d.Detail, RetryAfter: millis(d.RetryAfterMs), Delay: millis(d.DelayMs), Waited: millis(d.WaitedMs),
		Limits: limitsOf(d.Limits), Reservation: Reservation(d.Reservation), UnknownUnits: d.UnknownUnits, headers: d.Headers,
	}
}

func limitsOf(answers []*varcov1.Limit) []Limit {
	limits := make([]Limit, len(answers))
	for i, l := range answers {
		limits[i] = Limit{
			Name: l.Name, Variant: l.Variant, Unit: l.Unit, Currency: l.Currency, Amount: l.Amount,
			Allowed: l.Allowed, Shadow: l.Shadow, Hidden: l.Hidden, Unlimited: l.Unlimited,
			Capacity: l.Limit, Remaining: l.Remaining, Reset: millis(l.ResetMs),
		}
	}
	return limits
}

func millis(ms int64) time.Duration {
	return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
