package bucket

import (
	"fmt"
	"slices"
	"time"
)

// The size of the largest check and batch. Each is well above real use.
const (
	MaxAttributes = 64      // attributes in a check; also its units and its rates
	MaxNameBytes  = 256     // an attribute's, unit's or limit's name
	MaxValueBytes = 8 << 10 // an attribute's value
	MaxBatch      = 1000    // checks in a batch
)

// How long a reservation holds its units unless it is settled.
const (
	DefaultTTL = time.Minute
	MaxTTL     = Day
)

// MaxWait is the longest that a check may wait for its turn.
const MaxWait = 5 * time.Minute

// Check is one request, as a limiter sees it. Nothing keeps its strings or
// slices after the call that decides it returns.
type Check struct {
	Attributes []Attribute
	// Cost is taken from every limit without a unit. Zero takes nothing at all,
	// and is allowed if 1 would be.
	Cost  Units
	Units []Amount
	Rates []CallerRate
	// Wait is how long a check or a reservation may wait for its turn, instead of being denied.
	Wait time.Duration
	// RoomToWait, if set, is called before the check waits, on any goroutine. False denies it as QueueFull.
	RoomToWait func() bool
	// ChargeID, if set, makes a charge or a refund count once in each bucket, however often it
	// is sent within ChargeKept. Only a charge reads it.
	ChargeID string
	// Within, if set, confines the check: a node decides it by those of the limits that it
	// meets which Within covers, and neither touches nor shows the rest.
	Within interface{ Covers(limit string) bool }
}

// Reaches reports whether c may draw on a limit.
func (c *Check) Reaches(l *Limit) bool { return c.Within == nil || c.Within.Covers(l.Name) }

// Confine returns those of c's draws that it reaches, in place of them all.
func (c *Check) Confine(draws []Draw) []Draw {
	if c.Within == nil {
		return draws
	}
	return slices.DeleteFunc(draws, func(d Draw) bool { return !c.Reaches(d.Rule.Limit) })
}

// Attribute is one fact about a request.
type Attribute struct{ Name, Value string }

// Amount is how much of a named unit a request uses.
type Amount struct {
	Unit  string
	Units Units
}

// CallerRate is the rate that a check carries for a limit with `caller_rate`.
type CallerRate struct {
	Limit string
	Rate  Rate
	// Burst is for a token or leaky bucket. Zero means the rate's count.
	Burst Units
}

// InputError is a fault in what a caller sent. Nothing was taken or changed.
type InputError struct {
	// Field is the name that the caller used: "cost", "checks[3].units.tokens".
	Field   string
	Problem string
}

func (e *InputError) Error() string { return e.Field + ": " + e.Problem }

// Invalid returns an InputError.
func Invalid(field, format string, args ...any) error {
	return &InputError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// Draw is what one check asks of one bucket.
type Draw struct {
	Rule    *Rule
	Subject Subject
	// Need is how many units must be there for the check to pass. With none, it
	// passes unless the bucket is in debt.
	Need Units
	// Cost is how many it then takes: Need, or zero for a check that only asks.
	// It is negative in a refund.
	Cost Units
	// Tenant is whose share it comes out of, under a fair limit.
	Tenant Tenant
}

// Key names the bucket that d draws on.
func (d *Draw) Key() Key { return Key{Limit: d.Rule.Limit.ID, Subject: d.Subject} }
