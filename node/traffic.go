package node

import (
	"errors"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/meter"
)

// What a node counts of the checks that it is asked.
type (
	Traffic     = meter.Traffic     // all of it
	Decisions   = meter.Decisions   // checks, by their answer
	RuleName    = meter.RuleName    // a limit and a variant
	RuleTraffic = meter.RuleTraffic // one rule's checks
	Outcomes    = meter.Outcomes    // checks, by one limit's part in them
	Heavy       = meter.Heavy       // one of the busiest buckets
	Durations   = meter.Durations   // a histogram
)

// Traffic returns what this node has counted.
func (n *Node) Traffic() Traffic { return n.meter.Traffic() }

// Latency returns how long this node has taken to decide, from a sample of its checks.
func (n *Node) Latency() Durations { return n.meter.Latency() }

// observe is where every decision on a check or a reservation passes.
func (n *Node) observe(c *bucket.Check, d *bucket.Decision) {
	if n.meter.Count(c, d); n.cfg.Observe != nil {
		n.cfg.Observe(c, d)
	}
}

// answered reports whether some checks got their decisions, and counts them if not. Those
// that were not valid are no failure of the node's.
func (n *Node) answered(t meter.Timing, checks int, err error) bool {
	if err == nil {
		n.meter.End(t, checks)
	} else if _, invalid := errors.AsType[*bucket.InputError](err); !invalid {
		n.meter.CountFailed(checks)
	}
	return err == nil
}
