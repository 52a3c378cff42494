package bucket

import (
	"cmp"
	"time"
)

// Status is the HTTP status of a decision.
type Status uint16

// The statuses. A denial is never a 5xx, which gateways let through.
const (
	StatusOK              Status = 200
	StatusPaymentRequired Status = 402
	StatusForbidden       Status = 403
	StatusTooManyRequests Status = 429
)

// Reason is why a check was denied.
type Reason uint8

// The reasons.
const (
	Fits        Reason = iota // not denied
	Partitioned               // no owner is in reach, and no lease may or can serve it
	Exhausted                 // it passes later
	TooLarge                  // it never passes
	Banned                    // its subject has run into the limit, and it passes after the ban
)

// String returns the name that the API uses, which is empty for Fits.
func (r Reason) String() string {
	return [...]string{"", "partitioned", "exhausted", "too_large", "banned"}[r]
}

var finality = [...]uint8{Partitioned: 1, Exhausted: 2, Banned: 3, TooLarge: 4}

// MoreFinalThan reports whether r is the reason to give for a check that is denied for both.
func (r Reason) MoreFinalThan(other Reason) bool { return finality[r] > finality[other] }

// Subreason tells apart the denials that share a Reason. A client that knows only the reasons still
// does the right thing: it waits after Exhausted, and gives up after TooLarge.
type Subreason uint8

// The subreasons. Most denials have none.
const (
	// Blocked is an operator's block. The reason is Exhausted if it ends, and TooLarge if not.
	Blocked Subreason = iota + 1
	// Spent is a rule that never refills, and has too little left. The reason is TooLarge.
	Spent
	// OverShare is a fair limit that has the units, but keeps them for other tenants. The reason is Exhausted.
	OverShare
	// Queued is a bucket that has the units, but keeps them for checks that wait. The reason is Exhausted.
	Queued
	// QueueFull is a check that could not wait, because too many do. The reason is Exhausted.
	QueueFull
)

// keptForOthers reports whether the bucket had the units, so that no quota is used up.
func (s Subreason) keptForOthers() bool { return s == OverShare || s == Queued }

// String returns the name that the API uses, which is empty for none.
func (s Subreason) String() string {
	return [...]string{"", "blocked", "spent", "over_share", "queued", "queue_full"}[s]
}

// PartitionedRetry is when a caller should try again after Partitioned.
const PartitionedRetry = time.Second

// Standing is how a bucket stands.
type Standing struct {
	// Remaining is in whole units, credit included, and never negative.
	Remaining Units
	// Reset is the time until the bucket is full; zero if it is, or never will be.
	Reset time.Duration
	// Next is the time until Remaining rises. It is never more than Reset, and is Reset itself
	// if the bucket's owner runs the first release.
	Next time.Duration
}

// Verdict is one bucket's answer to one draw.
type Verdict struct {
	// Reason is TooLarge under any block, since the bucket has no part in it. Retry is then the time
	// until the block ends, or zero.
	Reason    Reason
	Subreason Subreason
	Capacity  Units
	// Credit is what the bucket had of it before the check.
	Credit Units
	// Window is the period of the rate in force; zero for a concurrency limit.
	Window time.Duration
	// Before is how the bucket stands if the check is denied, After if it passes.
	Before, After Standing
	Retry, Delay  time.Duration
	// Held says that the draw would fit but for holds, and Contended that those
	// are the holds of checks that other owners may yet deny.
	Held, Contended bool
	// Watched says that the owner is counting such denials towards a reputation, so
	// nobody may repeat this one in its place.
	Watched bool
	// BanBegan says that this very check got its subject banned.
	BanBegan bool
	// Degraded says that the verdict is not the owner's.
	Degraded bool
}

// told returns the reason that a caller hears. A check that meets a block with an end passes later.
func (v *Verdict) told() Reason {
	if v.Subreason == Blocked && v.Retry > 0 {
		return Exhausted
	}
	return v.Reason
}

// Decision is the answer to a check.
type Decision struct {
	Allowed bool
	Status  Status
	Reason  Reason
	// Subreason is that of the limit that denied.
	Subreason Subreason
	// Detail is the text for the person who was refused.
	Detail string
	// RetryAfter is the earliest that the same check would pass. It is zero
	// unless Reason is Exhausted, Banned or Partitioned.
	RetryAfter time.Duration
	// Delay is how long an allowed request should wait, for a leaky bucket.
	Delay    time.Duration
	Degraded bool
	// Waited is how long a check with a Wait waited for its turn.
	Waited time.Duration
	// Forwarded says that another node was asked.
	Forwarded bool
	// Limits has every limit that the check met, in policy order.
	Limits []Outcome
	// Cause is the index in Limits of the limit that denied, or -1.
	Cause int
	// Reservation is set on an allowed reservation.
	Reservation string
	// UnknownUnits has the names of the check's units that no limit of the policy counts. They are
	// the check's own strings.
	UnknownUnits []string
}

// Outcome is one limit's part in a decision.
type Outcome struct {
	// Rule gives the limit and variant. If it is Unlimited, the figures are zero.
	Rule    *Rule
	Subject Subject
	// Tenant is the draw's, and OverShare says that the limit denied it for its share.
	Tenant    Tenant
	OverShare bool
	// Allowed is false for a shadow limit that would have denied.
	Allowed bool
	// Banned says that the limit denied for a ban, and BanBegan that this check began it.
	Banned, BanBegan bool
	Capacity         Units
	// Credit is what the subject had of it before the check.
	Credit Units
	Window time.Duration
	// Amount is what the call draws on the limit if it passes. It is negative in a refund.
	Amount Units
	Standing
}

// Quota returns the limit that a caller is told: the capacity and any credit. It is never less than
// Remaining, even where the owner runs the first release and does not say how much credit there is.
func (o *Outcome) Quota() Units { return max(min(o.Capacity+o.Credit, MaxUnits), o.Remaining) }

// Combine makes d the answer to a check, from its draws and their verdicts. It
// reuses d.Limits.
func (d *Decision) Combine(draws []Draw, verdicts []Verdict) {
	*d = Decision{Allowed: true, Status: StatusOK, Limits: d.Limits[:0], UnknownUnits: d.UnknownUnits[:0], Cause: -1}
	for i := range draws {
		v := &verdicts[i]
		d.Degraded = d.Degraded || v.Degraded
		if draws[i].Rule.Limit.Shadow {
			continue
		}
		d.Delay, d.RetryAfter = max(d.Delay, v.Delay), max(d.RetryAfter, v.Retry)
		if v.told().MoreFinalThan(d.Reason) {
			d.Reason = v.told()
		}
		if v.Reason != Fits && (d.Allowed || outranks(draws[i].Rule, v, draws[d.Cause].Rule, &verdicts[d.Cause])) {
			d.Allowed, d.Cause = false, i
		}
	}
	for i := range draws {
		v := &verdicts[i]
		o := Outcome{Rule: draws[i].Rule, Subject: draws[i].Subject, Allowed: v.Reason == Fits, Capacity: v.Capacity, Window: v.Window, Standing: v.Before}
		o.Credit, o.Amount = v.Credit, cmp.Or(draws[i].Need, draws[i].Cost)
		o.Tenant, o.OverShare = draws[i].Tenant, v.Subreason == OverShare
		o.Banned, o.BanBegan = v.Reason == Banned, v.BanBegan
		if d.Allowed || o.Rule.Limit.ChargeAlways {
			o.Standing = v.After
		}
		d.Limits = append(d.Limits, o)
	}
	if d.Allowed {
		return
	}
	cause, verdict := draws[d.Cause].Rule, &verdicts[d.Cause]
	d.Status, d.Subreason, d.Detail, d.Delay = statusOf(cause, verdict), verdict.Subreason, detail(cause, verdict), 0
	if tellsOfBudget(cause, verdict) {
		d.Detail = budgetDetail(&draws[d.Cause], verdict)
	}
	if d.Reason == TooLarge {
		d.RetryAfter = 0
	}
}

// outranks picks the denial to report: a 402, then a 403, then the more final reason, then
// a block, then the longer wait.
func outranks(r *Rule, v *Verdict, overRule *Rule, over *Verdict) bool {
	if status, overStatus := statusOf(r, v), statusOf(overRule, over); status != overStatus {
		return status < overStatus
	}
	if v.told() != over.told() {
		return v.told().MoreFinalThan(over.told())
	}
	if blocked := v.Subreason == Blocked; blocked != (over.Subreason == Blocked) {
		return blocked
	}
	return v.Retry > over.Retry
}

// HasOwnStatus reports whether r denies with 402 or 403, which an outage must never cause.
func (r *Rule) HasOwnStatus() bool {
	return r.Status == StatusPaymentRequired || r.Status == StatusForbidden
}

func statusOf(r *Rule, v *Verdict) Status {
	if r.HasOwnStatus() && v.Reason != Partitioned && !v.Subreason.keptForOthers() {
		return r.Status
	}
	return StatusTooManyRequests
}

// detail never names a limit, so that hidden ones stay hidden.
func detail(r *Rule, v *Verdict) string {
	switch {
	case v.Reason == Partitioned:
		return "The rate limit cannot be checked right now. Try again shortly."
	case v.Subreason == Blocked && v.Retry > 0: // The limit's own message is about using it up.
		return "Access is blocked for now."
	case v.Subreason == Blocked:
		return "Access is blocked."
	case v.Subreason == OverShare && (r.Message == "" || r.Status != StatusTooManyRequests): // No quota is used up.
		return "Too many requests: this is more than your share for now."
	case v.Subreason == Queued && (r.Message == "" || r.Status != StatusTooManyRequests):
		return "Too many requests: others are waiting ahead of this one."
	case r.Message != "":
		return r.Message
	case v.Reason == Banned:
		return "Too many requests. Access is suspended for now."
	case v.Subreason == Spent && v.Before.Remaining > 0:
		return "The request is more than is left, and the quota does not renew."
	case v.Subreason == Spent && v.Capacity == 0:
		return "There is no quota for this request."
	case v.Subreason == Spent:
		return "The quota is used up, and does not renew."
	case v.Reason == TooLarge:
		return "The request is more than the limit ever allows."
	case r.Status == StatusPaymentRequired:
		return "The quota is used up."
	}
	return "Too many requests."
}
