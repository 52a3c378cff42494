// Package replay decides recorded traffic against a policy, or two, on the
// traffic's own clock and with the code that a node uses.
//
// A request with a duration is a reservation, which is settled when that has passed.
//
// Its memory follows the number of subjects and of requests that wait or run at once, not that of all requests.
package replay

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// Options say what a replay reports.
type Options struct {
	// Decided, if set, gets each decision: in a comparison, the first policy's and
	// then the second's. It may not keep its arguments. An error from it ends the replay.
	// A request that waits comes once it is answered, and so after later ones.
	Decided func(*traffic.Request, *bucket.Decision) error
	// Reveal names subjects by their secrets, which are otherwise masked.
	Reveal bool
}

// Summary is what was read, and what a policy did to it.
type Summary struct {
	traffic.Stats
	Outcome
}

// Run decides every request.
func Run(input *traffic.Reader, p *policy.Policy, options Options) (*Summary, error) {
	e := newEngine(p, options)
	report := e.report
	stats, err := input.Each(func(r *traffic.Request) error {
		if err := e.match(r); err != nil {
			return err
		}
		return e.submit(r, report)
	})
	if err == nil {
		err = e.runUntil(bucket.Never)
	}
	if err != nil {
		return nil, err
	}
	return &Summary{*stats, e.tally.finish()}, nil
}
