package policy

import (
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// The size of the largest suite.
const (
	MaxTests = 1000
	// MaxSteps is for one test, and MaxCalls for all of them, with each step's repeats.
	MaxSteps = 1000
	MaxCalls = 10_000_000
)

// A Suite is the tests of a policy: calls at given times, and the decisions that they must get.
type Suite []Test

// A Test starts with every bucket full.
type Test struct {
	Name  string
	Steps []Step
}

// Call is what a step does.
type Call uint8

// The calls.
const (
	Check Call = iota
	Reserve
	Settle
	Charge
)

// A Step is one call, which may be repeated.
type Step struct {
	Line  int
	Call  Call
	Check bucket.Check
	// At is the time of the first call. Each further one, up to Times, comes Every later.
	At    time.Time
	Times int
	Every time.Duration
	// Reservation is what the test calls the reservations that a step makes or settles.
	Reservation string
	TTL         time.Duration

	// Each is expected of every call, and Last of the last one too.
	Each, Last []Expectation
	// Unused has a sentence for each attribute or unit of Check that the policy does not use.
	Unused []string
}

// NamesLimits reports whether s says which limits it meets. Only such a step may meet none.
func (s *Step) NamesLimits() bool {
	return slices.ContainsFunc(s.Each, func(e Expectation) bool { return e.Fact == FactMeets })
}

// An Expectation is one fact about a decision, in the words of the test file.
type Expectation struct {
	Fact Fact
	// Limit is set for a fact about one limit.
	Limit string
	Value string
}

// Fact is a key of a step that says something of its decision.
type Fact string

// The facts.
const (
	FactVerdict    Fact = "expect"
	FactDeniedBy   Fact = "denied_by"
	FactStatus     Fact = "status"
	FactReason     Fact = "reason"
	FactSubreason  Fact = "subreason"
	FactMessage    Fact = "message"
	FactMeets      Fact = "meets"
	FactVariant    Fact = "variant"
	FactRetryAfter Fact = "retry_after"
	FactDelay      Fact = "delay"
	FactWaited     Fact = "waited"
	FactRemaining  Fact = "remaining"
)
