package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Algorithm is how a limit counts, as a policy spells it.
type Algorithm string

// The algorithms.
const (
	TokenBucket    Algorithm = "token_bucket"
	LeakyBucket    Algorithm = "leaky_bucket"
	FixedWindow    Algorithm = "fixed_window"
	SlidingLog     Algorithm = "sliding_log"
	SlidingWindow  Algorithm = "sliding_window"
	Concurrency    Algorithm = "concurrency"
	AnchoredWindow Algorithm = "anchored_window"
)

// OnPartition is a limit's row of the promise, as a policy spells it.
type OnPartition string

// The rows.
const (
	Lease OnPartition = "lease"
	Deny  OnPartition = "deny"
	Allow OnPartition = "allow"
)

// Month is the Period of a fixed window that follows the calendar in UTC.
const Month time.Duration = -1

// Limit is one limit of the policy, through all its revisions.
type Limit struct {
	Name        string
	Algorithm   Algorithm
	OnPartition OnPartition
	// Period is that of every rate that names none. Windows are aligned to the Unix epoch.
	Period time.Duration
	// HasUnit says that a reservation holds this limit's units until it is
	// settled. A concurrency limit's are held in any case.
	HasUnit bool
	// Blocks says that nodes or clients may take units ahead of the checks that
	// spend them. Those are in flight: an allowance at most, for about a second.
	Blocks bool
	// Fair is set if its buckets are shared among tenants.
	Fair *Fair
	// Shared says that it has a home. A subject of any other is named apart in each region.
	Shared bool
	// Ban is nil for a limit without bans.
	Ban *Ban
	// Usage says that it keeps each subject's use. Notify has its thresholds, in percent.
	Usage  bool
	Notify []int64
	// Rules has the numbers of each revision. Between them they cover the run,
	// and they overlap while nodes may disagree.
	Rules []Rule
}

// Rule is a limit's numbers while one revision may have been in force.
type Rule struct {
	// From and Until bound when any node decided by it. Until zero is Forever.
	From, Until time.Duration
	// Count is the units in each period, or a concurrency limit's slots.
	Count int64
	// Burst is a token or leaky bucket's capacity. Zero is Count.
	Burst     int64
	Allowance int64
	// Period zero is the limit's.
	Period time.Duration
	// StartsOn is the billing day of a Month. Zero is the first.
	StartsOn int
	// Cost multiplies what a call draws. Zero is 1.
	Cost int64
	// Prices, if set, make the numbers billionths of a currency. The limit needs HasUnit.
	Prices *Prices
	// Home is the region that the revision names for a Shared limit.
	Home string
	// Lists is nil in a plain rule. It is a pointer so that rules can be compared with ==.
	Lists *Lists
}

// Lists is the variants and the schedule of a Rule.
type Lists struct {
	// Variants has other numbers for some draws. A draw that names none of them
	// gets the rule's own.
	Variants []Variant
	// Schedule scales every rate by the time of day. The first entry that fits wins.
	Schedule []Scaling
}

// String shows the lists, where a report of a failed run would show the pointer.
func (l *Lists) String() string { return fmt.Sprintf("%+v", *cmp.Or(l, new(Lists))) }

// Variants returns those of r's Lists, if it has any.
func (r Rule) Variants() []Variant { return cmp.Or(r.Lists, new(Lists)).Variants }

// Schedule returns that of r's Lists, if it has any.
func (r Rule) Schedule() []Scaling { return cmp.Or(r.Lists, new(Lists)).Schedule }

// Variant is a rule's numbers for one kind of caller. It inherits nothing from
// the rule: a field that is zero means what it would in a Rule.
type Variant struct {
	Name         string
	Count, Burst int64
	Period       time.Duration
	StartsOn     int
	Cost         int64
	Unlimited    bool
}

// Scaling multiplies a refill or a window's count, but never a burst, for some
// hours of each day.
type Scaling struct {
	// From and Until are times of day in UTC. They may cross midnight.
	From, Until time.Duration
	Percent     int64
}

// Override is one subject's own numbers. What it leaves zero stays as the policy says.
type Override struct {
	// Count and Period are its rate, if Period is set.
	Count  int64
	Period time.Duration
	// Burst is also a concurrency limit's slots. Beside a rate, zero is Count.
	Burst    int64
	StartsOn int
	Block    bool
}

// refills reports whether a gives units back continuously.
func (a Algorithm) refills() bool { return a == TokenBucket || a == LeakyBucket }

func (a Algorithm) hasWindows() bool { return !a.refills() && a != Concurrency }

// variant returns the numbers that r gives to a draw of that variant.
func (r *Rule) variant(name string) Variant {
	for _, v := range r.Variants() {
		if v.Name == name {
			return v
		}
	}
	return Variant{Count: r.Count, Burst: r.Burst, Period: r.Period, StartsOn: r.StartsOn, Cost: r.Cost}
}

// variantNames returns every variant that l ever had, after the empty name of its own rule.
func (l *Limit) variantNames() []string {
	names := []string{""}
	for _, r := range l.Rules {
		for _, v := range r.Variants() {
			if !slices.Contains(names, v.Name) {
				names = append(names, v.Name)
			}
		}
	}
	return names
}

func (l *Limit) mayBeUnlimited(variant string) bool {
	return slices.ContainsFunc(l.Rules, func(r Rule) bool { return r.variant(variant).Unlimited })
}
