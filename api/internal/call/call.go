// Package call is what HTTP and gRPC share: a request once it is decoded, the
// defaults and bounds of its fields, and the way to the node that decides it.
package call

import (
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	// MaxBytes is the size of the largest request that carries no file.
	MaxBytes = 1 << 20
	// MaxMessageBytes is where gRPC itself refuses a message and ends its stream, and where HTTP
	// refuses a request that carries a file as a field. It is well above MaxBytes, so that a
	// batch that is somewhat too long fails alone, and the largest policy fits as a JSON string.
	MaxMessageBytes = 4 << 20
	// MaxEntries is how many any list or map of a request may have.
	MaxEntries = bucket.MaxBatch
)

// Op is what a call asks for.
type Op uint8

// The operations whose request is a check, or a list of them.
const (
	Check Op = iota
	Batch
	Limits
	Reserve
	Charge
	Block // one entry of a TakeBlocks
)

// Call is one request and its answer. Calls are pooled, with all that they
// point to, so that a check allocates nothing.
type Call struct {
	Op        Op
	Checks    []bucket.Check
	Incoming  []Incoming // in the order of their checks
	TTL       time.Duration
	Decisions []bucket.Decision
	// OpenAIHeaders says that the policy gives those to the end users of Incoming.
	OpenAIHeaders bool
	// TraceParent is the caller's TraceHeader, if the node traces.
	TraceParent string
	// In and Out are the transport's. The strings of Checks may point into In.
	In, Out []byte

	class      int // of its pool
	forGateway bool
}

// Add appends an empty check for a decoder to fill.
func (c *Call) Add() (Draft, error) {
	n := len(c.Checks)
	if n == bucket.MaxBatch {
		return Draft{}, bucket.Invalid("", "a batch may have at most %d checks", bucket.MaxBatch)
	}
	c.Checks = slices.Grow(c.Checks, 1)[:n+1]
	check := &c.Checks[n]
	*check = bucket.Check{Attributes: check.Attributes[:0], Units: check.Units[:0], Rates: check.Rates[:0]}
	return Draft{check: check, refunds: c.Op == Charge}, nil
}

// Refunds reports whether c gives anything back.
func (c *Call) Refunds() bool {
	if c.Op != Charge {
		return false
	}
	check := &c.Checks[0]
	return check.Cost < 0 || slices.ContainsFunc(check.Units, func(a bucket.Amount) bool { return a.Units < 0 })
}

// Spends reports whether c does anything but give units back.
func (c *Call) Spends() bool {
	if !c.Refunds() {
		return true
	}
	check := &c.Checks[0]
	return check.Cost > 0 || slices.ContainsFunc(check.Units, func(a bucket.Amount) bool { return a.Units > 0 })
}

// Draft is a check that is being decoded. Its errors have no field: the decoder
// knows where it is, and says so with Within.
type Draft struct {
	check   *bucket.Check
	refunds bool
	hasCost bool
}

var errTooMany = bucket.Invalid("", "one too many: a check may have at most %d", bucket.MaxAttributes)

// Attribute adds an attribute.
func (d *Draft) Attribute(name, value string) error {
	if len(d.check.Attributes) == bucket.MaxAttributes {
		return errTooMany
	}
	d.check.Attributes = append(d.check.Attributes, bucket.Attribute{Name: name, Value: value})
	return nil
}

// Cost sets the cost.
func (d *Draft) Cost(n int64) (err error) {
	d.check.Cost, err = amount(n, d.refunds)
	d.hasCost = true
	return err
}

// Units adds the amount of one unit.
func (d *Draft) Units(unit string, n int64) error {
	if len(d.check.Units) == bucket.MaxAttributes {
		return errTooMany
	}
	units, err := amount(n, d.refunds)
	d.check.Units = append(d.check.Units, bucket.Amount{Unit: unit, Units: units})
	return err
}

// Rate adds the caller's rate for one limit.
func (d *Draft) Rate(limit, text string) error {
	if len(d.check.Rates) == bucket.MaxAttributes {
		return errTooMany
	}
	if slices.ContainsFunc(d.check.Rates, func(r bucket.CallerRate) bool { return r.Limit == limit }) {
		return ErrRepeated
	}
	if len(text) > maxShown {
		return errLongRate
	}
	carried, err := policy.ParseCallerRate(limit, text)
	if err != nil {
		return bucket.Invalid("", "%v", err)
	}
	d.check.Rates = append(d.check.Rates, carried)
	return nil
}

// Wait sets a wait_ms.
func (d *Draft) Wait(ms int64) error {
	if most := bucket.MaxWait.Milliseconds(); ms < 0 || ms > most {
		return bucket.Invalid("", "must be from 0 to %d", most)
	}
	d.check.Wait = time.Duration(ms) * time.Millisecond
	return nil
}

// ChargeID sets a charge's id, whose length the node checks.
func (d *Draft) ChargeID(id string) { d.check.ChargeID = id }

// Finish applies the default cost. A charge that names units is the second half
// of a request whose check was counted already, so it costs nothing more.
func (d *Draft) Finish() {
	if !d.hasCost && (!d.refunds || len(d.check.Units) == 0) {
		d.check.Cost = 1
	}
}

func amount(n int64, refunds bool) (bucket.Units, error) {
	switch units := bucket.Units(n); {
	case units < 0 && !refunds:
		return 0, bucket.Invalid("", "must not be negative")
	case units > bucket.MaxUnits || units < -bucket.MaxUnits:
		return 0, ErrOutOfRange
	default:
		return units, nil
	}
}

var errLongRate = bucket.Invalid("", "is too long for a rate such as 10/s")

// ParseRate reads a rate that an operator sent.
func ParseRate(text string) (bucket.Rate, error) {
	if len(text) > maxShown {
		return bucket.Rate{}, errLongRate
	}
	rate, err := policy.ParseRate(text)
	if err != nil {
		return rate, bucket.Invalid("", "%v", err)
	}
	return rate, nil
}

// TTL reads a ttl_ms.
func TTL(ms int64) (time.Duration, error) {
	if most := bucket.MaxTTL.Milliseconds(); ms < 1 || ms > most {
		return 0, bucket.Invalid("", "must be from 1 to %d", most)
	}
	return time.Duration(ms) * time.Millisecond, nil
}

// Index names an element of a list, for Within.
func Index(i int) string { return fmt.Sprintf("[%d]", i) }

// Millis rounds d up, so that nobody who waits that long is early.
func Millis(d time.Duration) int64 { return roundUp(d, time.Millisecond) }

// Seconds rounds d up, as Millis does.
func Seconds(d time.Duration) int64 { return roundUp(d, time.Second) }

func roundUp(d, unit time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/unit) + 1
}
