package bucket

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// OnPartition is what a limit does while its bucket has no owner in reach.
type OnPartition uint8

// The choices.
const (
	Lease OnPartition = iota
	Deny
	Allow
)

// String returns the name that a policy uses.
func (o OnPartition) String() string { return [...]string{"lease", "deny", "allow"}[o] }

// Limit is one limit of a policy, without the conditions that select it.
type Limit struct {
	ID          LimitID
	Name        string
	Algorithm   Algorithm
	OnPartition OnPartition
	// Home is the region that counts for all. Without one, each counts by itself.
	Home Region
	// Allowance is how many of a bucket's units its owner may have admitted
	// but not committed, and so what the loss of that owner costs.
	Allowance Units
	// Unit names what the limit draws in place of a check's cost, if anything.
	Unit string
	// Currency makes the limit's units billionths of it. Priced says that some rule has Prices.
	Currency Currency
	Priced   bool
	// KeepUsage is how long what each subject used is kept. With zero it is not counted.
	KeepUsage time.Duration
	// Notify has, in rising order, the shares of a window's capacity at which a subject gets a warning.
	Notify []Percent
	// Zone places windows and the schedule. Nil is UTC.
	Zone     *time.Location
	Schedule Schedule
	// Tuning is set if demand moves the rate of some rule, and Reputation if conduct does.
	Tuning     *Tuning
	Reputation *Reputation
	// Ban is set if a subject that runs into the limit is denied for a while.
	Ban *BanRule

	Shadow, Hidden, ChargeAlways, CallerRate bool
	// Fair says that each bucket is shared among tenants, by their rules' weights and priorities.
	Fair bool

	// Rules has the limit's own rule first, then its variants'.
	Rules []*Rule

	// changes and spans are what the limit was under earlier policies. Follow fills them in.
	changes []policyChange
	spans   []span
	pace    atomic.Pointer[Pace]
	// format1 is set by KeepFormat1.
	format1 atomic.Bool
	// These two are worked out when they are first needed.
	hashOfZone atomic.Uint32
	ruleParams atomic.Pointer[[]params]
}

// Rule is a limit's numbers for one kind of caller: its own, or a variant's.
type Rule struct {
	Limit     *Limit
	Variant   string
	VariantID VariantID
	// Rate is zero for a concurrency limit and for an unlimited rule.
	Rate Rate
	// Capacity is a bucket's burst, a window's count, or a concurrency limit's
	// slots. Zero blocks.
	Capacity  Units
	Unlimited bool
	// Adaptive is nil unless demand moves Rate.
	Adaptive *Adaptive
	// FromCaller says that Rate came with the check.
	FromCaller bool
	// StartsOn is the day on which a monthly window starts. Zero is the first.
	StartsOn int
	// Prices, under a limit that is Priced, turn a check's units into its amount.
	Prices *PriceList
	// Cost multiplies a check's.
	Cost    Units
	Status  Status
	Message string
	// Weight and Priority are zero unless the limit is fair.
	Weight   Weight
	Priority Priority

	// blocked is set by an override's Block. Unlike a capacity of zero, it denies a subject with credit too.
	blocked bool
	// blockedFor is how long the block has yet to last, or zero if it has no end.
	blockedFor time.Duration
	// noAllowance says that units count for longer than under any rule of the policy. See Allowance.
	noAllowance bool
	pacing      pacing
	// flags go into the mark of a bucket under the rule.
	flags MarkFlags
	// resting is set by Limit.Resting: advancing a bucket under this rule leaves it under its own.
	resting bool
	// overrideEnds is when the override that made the rule ends, or zero.
	overrideEnds Instant
	// callerBurst is the burst that came with the check's rate, if one did.
	callerBurst Units
	// share divides the capacity of a lease's rule.
	share portion
}

// Rule returns the rule of a variant, or the limit's own if it has no such
// variant any more.
func (l *Limit) Rule(id VariantID) *Rule {
	for _, r := range l.Rules[1:] {
		if r.VariantID == id {
			return r
		}
	}
	return l.Rules[0]
}

// Holds reports whether a reservation holds l's units until it is settled,
// where other limits are charged at once.
func (l *Limit) Holds() bool { return l.CountsUnits() || l.Algorithm == Concurrency }

// WithCallerRate returns r with a rate that a check carried.
func (r *Rule) WithCallerRate(rate Rate) *Rule { return r.WithCallerBurst(rate, 0) }

// WithCallerBurst is WithCallerRate with the burst that came with it. Zero means the rate's count.
func (r *Rule) WithCallerBurst(rate Rate, burst Units) *Rule {
	own := *r
	own.Rate, own.Capacity, own.Unlimited, own.FromCaller = rate, cmp.Or(burst, rate.Count), false, true
	own.callerBurst = burst
	own.flags |= callersRate
	return own.withAllowanceChecked()
}

// RuleRef names a rule of a limit to another node, whose policy may be a
// revision ahead or behind.
type RuleRef struct {
	Variant VariantID
	// CallerRate is zero unless the check carried one.
	CallerRate Rate
	// CallerBurst is zero unless that came with a burst, which needs feature level 2.
	CallerBurst Units
}

// Ref returns r's name within its limit.
func (r *Rule) Ref() RuleRef {
	if r.FromCaller {
		return RuleRef{Variant: r.VariantID, CallerRate: r.Rate, CallerBurst: r.callerBurst}
	}
	return RuleRef{Variant: r.VariantID}
}

// Resolve returns the rule that ref names.
func (l *Limit) Resolve(ref RuleRef) *Rule {
	r := l.Rule(ref.Variant)
	if ref.CallerRate.Period > 0 && l.CallerRate {
		return r.WithCallerBurst(ref.CallerRate, ref.CallerBurst)
	}
	return r
}

// counts reports whether r has units to give: it is neither unlimited nor a rule of zero.
func (r *Rule) counts() bool { return !r.Unlimited && r.Capacity > 0 }

// DefaultAllowance is the allowance of a limit that sets none: one second of
// refill, at most a tenth of the capacity, and at least 1 from a capacity of 100
// up, or a cent from 1.00 up. It is the smallest among the rules that count. A limit that only meters has no
// refill to go by, and gets 1,000 units or 1.00.
func (l *Limit) DefaultAllowance() Units {
	switch {
	case !l.Algorithm.HasAllowance():
		return 0
	case l.onlyMeters() && l.Currency != "":
		return WholeCurrency
	case l.onlyMeters():
		return meteringAllowance
	}
	least, found := Units(0), false
	for _, r := range l.Rules {
		if !r.counts() {
			continue
		}
		second, _ := mulDiv(int64(r.Rate.Count), int64(time.Second), 0, int64(r.Rate.Period))
		allowance := min(Units(second), r.Capacity/10)
		if r.Capacity >= 100*l.leastAllowance() {
			allowance = max(allowance, l.leastAllowance())
		}
		if !found || allowance < least {
			least, found = allowance, true
		}
	}
	return least
}

// meteringAllowance lets a subject make tens of thousands of checks a second without waiting for a
// commit. What a crash loses of a slower one is bounded by time instead.
const meteringAllowance = 1000

// onlyMeters reports whether l is there for its usage: it has an unlimited rule, and none that counts.
func (l *Limit) onlyMeters() bool {
	unlimited := func(r *Rule) bool { return r.Unlimited }
	return l.KeepUsage > 0 && !slices.ContainsFunc(l.Rules, (*Rule).counts) && slices.ContainsFunc(l.Rules, unlimited)
}

// BucketAllowance is the most that any of l's buckets may be ahead of the log, and so what a lost owner
// costs each. The allowance of a limit that only meters is for its usage alone: its buckets are those of
// overrides, callers' rates and credit, whose every unit is logged first.
func (l *Limit) BucketAllowance() Units {
	if l.onlyMeters() {
		return 0
	}
	return l.Allowance
}

// slowest returns the slowest of rate and the rates of l's rules.
func (l *Limit) slowest(rate Rate) Rate {
	for _, r := range l.Rules {
		if r.counts() {
			rate = rate.slower(r.Rate)
		}
	}
	return rate
}

// largest returns the largest of capacity and the capacities of l's rules.
func (l *Limit) largest(capacity Units) Units {
	for _, r := range l.Rules {
		capacity = max(capacity, r.peakCapacity())
	}
	return capacity
}
