// Package policy reads a policy file, and turns checks into draws by it.
//
// [Parse] compiles a policy once, and refuses one that cannot mean what it
// says. A [Policy] is safe for concurrent use: only [Policy.KeepFormat1] changes it.
//
// The parser may change from one version to the next. To store a policy, keep
// what [Policy.Compiled] returns, which [Load] reads without the parser.
package policy

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// The size of the largest policy. Each is well above real use.
const (
	MaxSourceBytes = 1 << 20
	MaxLimits      = 1000

	maxVariants     = 1000 // of one limit
	maxScalings     = 100  // entries of one schedule
	maxPer          = 8    // attributes that make up one subject
	maxMessageBytes = 1024
	maxProblems     = 100 // mistakes or warnings listed
)

// Policy is a compiled policy.
type Policy struct {
	// Source is the file as it was given.
	Source []byte
	// Limits are in the file's order.
	Limits []*bucket.Limit
	// Regions share the limits that have a home.
	Regions []bucket.Region
	// Parts are those that it declares, in the file's order.
	Parts []*Part
	// Part is the name of the part that this is, and empty for any other policy.
	Part string
	// Warnings are about what is valid but cannot do what it seems to.
	// Only Parse gives them.
	Warnings []Problem
	// Advice is about choices that the policy has left to a default which is seldom the
	// best. Only Parse gives it.
	Advice   []Problem
	Fallback Fallback
	Gateway

	selectors []*selector // one for each of Limits
	byName    map[string]*selector
	byID      map[bucket.LimitID]*bucket.Limit
	slots     map[string]filter.Slot
	replacing bool // some limit replaces another
	format1   atomic.Bool

	// main and parts are what With made it of, if it did.
	main  *Policy
	parts []*Policy
	facts partFacts
}

// KeepFormat1 says whether p matches as the first release does, which it must while nodes of
// that release may count in the same buckets. They read a path in one way only, and take a
// NAT64 address for IPv6. It is safe to call while p is in use.
func (p *Policy) KeepFormat1(keep bool) { p.format1.Store(keep) }

// Fallback is how a node serves while owners are out of its reach.
type Fallback struct {
	// For is how long a lease lasts before its share halves.
	For time.Duration
	// PerIP, if set, caps each address on each degraded node.
	PerIP *bucket.Limit
}

const (
	defaultFallbackFor = 15 * time.Minute
	perIPName          = "fallback.per_ip"
)

// A selector is a limit with the conditions that lead a request to it.
type selector struct {
	limit *bucket.Limit
	line  int
	// part is the name of the part whose file has the limit, and within the declaration that it is in force under.
	part   string
	within *Part
	filter filter.Filter
	per    per
	// tenant is what a fair limit shares by.
	tenant per
	// variants[i] selects limit.Rules[i+1].
	variants []filter.Filter
	// arms has the variants with a share, and salt deals the subjects among them.
	arms map[bucket.VariantID]*arm
	salt uint64

	replaces   []*bucket.Limit
	replacedBy []string
}

// rule returns the rule of the first variant that fits, or the limit's own.
func (s *selector) rule(r *request, subject bucket.Subject) *bucket.Rule {
	for i := range s.variants {
		if s.variants[i].Admits(&r.Request) && (s.arms == nil || s.shares(s.limit.Rules[i+1], subject)) {
			return s.limit.Rules[i+1]
		}
	}
	return s.limit.Rules[0]
}

// Limit returns the limit with that ID, Fallback.PerIP included, or nil.
func (p *Policy) Limit(id bucket.LimitID) *bucket.Limit { return p.byID[id] }

// Named returns the one of Limits that has that name, or nil.
func (p *Policy) Named(name string) *bucket.Limit {
	if s := p.byName[name]; s != nil {
		return s.limit
	}
	return nil
}

// Problem is a mistake in a policy, or a warning about it. Its text is one
// printable line.
type Problem struct {
	Line int
	Text string
}

func (p Problem) String() string { return fmt.Sprintf("line %d: %s", p.Line, p.Text) }

// Problems is the error of a policy that was refused: its mistakes, by line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}
