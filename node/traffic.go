package node

import (
	"errors"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node/internal/meter"
)

type (
	// Traffic is what a node has counted of the checks that it was asked.
	Traffic = meter.Traffic
	// Decisions counts checks by their answer.
	Decisions = meter.Decisions
	// RuleName is a limit and a variant.
	RuleName = meter.RuleName
	// RuleTraffic is one rule's checks.
	RuleTraffic = meter.RuleTraffic
	// Outcomes counts checks by one limit's part in them.
	Outcomes = meter.Outcomes
	// Heavy is one of the busiest buckets.
	Heavy = meter.Heavy
	// Durations is a histogram.
	Durations = meter.Durations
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
