package node

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/node/internal/probe"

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
	// MemberTraffic is what one member has counted, if it answered.
	MemberTraffic meter.MemberTraffic
	// Fill is how one limit's buckets stand.
	Fill = meter.Fill
)

// Traffic returns what this node has counted.
func (n *Node) Traffic() Traffic { return n.meter.Traffic() }

// Latency returns how long this node has taken to decide, from a sample of its checks.
func (n *Node) Latency() Durations { return n.meter.Latency() }

// RegionTraffic returns what each member has counted, in order of name. All have this
// node's rules.
func (n *Node) RegionTraffic(ctx context.Context) []MemberTraffic {
	all := []MemberTraffic{}
	for _, t := range n.meter.Gather(ctx, n.peers, n.self.ID, n.replica.View().Members) {
		all = append(all, MemberTraffic(t))
	}
	return all
}

// FillBounds divide a Fill's buckets by the share that they have left.
var FillBounds = meter.FillBounds

// Fills returns how full the buckets that this node owns are, by the name of their limit.
// With very many, the answer may be some seconds old.
func (n *Node) Fills() map[string]Fill { return n.census.Read() }

// Vitals is a node's own condition in figures, for metrics.
type Vitals struct {
	// Leased is how many partitions have no owner in reach, so that on_partition answers.
	Leased int
	// Overflows counts the draws on overflow buckets.
	Overflows int64
	// Skew is how far the clock is ahead of the voters' median.
	Skew      time.Duration
	DiskFault bool
	// LogMoveFault says that the log cannot be moved into segments, and LogUpkeepFault that a
	// segment cannot be prepared or removed.
	LogMoveFault, LogUpkeepFault bool
	// JournalFault says that the journal of denials cannot be written.
	JournalFault bool
	// Commits is how long each round of records took to be committed, and CommitWaits how
	// long checks waited for one. FailedWaits counts those that waited in vain.
	Commits, CommitWaits Durations
	FailedWaits          uint64
	// Deltas counts the records that this node's replica took as a change to the one before, and
	// UnmatchedDeltas those that did not fit it, which only a defect can cause.
	Deltas, UnmatchedDeltas uint64
}

// Vitals returns them as they stand.
func (n *Node) Vitals() Vitals {
	c := n.health.Condition()
	deltas, unmatched := n.replica.Machine.Deltas()
	return Vitals{
		Deltas: deltas, UnmatchedDeltas: unmatched,
		Leased: c.Outage.Partitions, Overflows: c.Overflows, Skew: c.Skew, DiskFault: c.DiskFault != nil,
		LogMoveFault: c.MoveFault != nil, LogUpkeepFault: c.UpkeepFault != nil, JournalFault: n.denials.Journal.Failing(),
		Commits: n.owner.Commits.Read(), CommitWaits: n.owner.Waits.Read(), FailedWaits: n.owner.FailedWaits.Load(),
	}
}

type (
	// ProbeMark is the text by which the checks of one probe are known.
	ProbeMark = probe.Mark
	// ProbeFindings is what a region saw of a probe.
	ProbeFindings = probe.Findings
)

// OpenProbe has every member keep the checks that have a new mark in any attribute, for five
// minutes at most.
func (n *Node) OpenProbe(ctx context.Context) (ProbeMark, error) { return n.probes.Open(ctx) }

// CloseProbe ends a probe, and returns those checks.
func (n *Node) CloseProbe(ctx context.Context, mark ProbeMark) (ProbeFindings, error) {
	return n.probes.Close(ctx, mark)
}
