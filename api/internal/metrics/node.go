package metrics

import (
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/node"
)

func (s scrape) checks(n *node.Node) {
	t := n.Traffic()
	checks := s.counter("varco_checks_total", "Checks and reservations, once for each limit that they met.", "limit", "variant", "outcome")
	for _, r := range t.Rules {
		checks(float64(r.Total.Allowed), r.Limit, r.Variant, "allowed")
		checks(float64(r.Total.Denied), r.Limit, r.Variant, "denied")
		checks(float64(r.Total.ShadowDenied), r.Limit, r.Variant, "shadow_denied")
		checks(float64(r.Total.DeniedByOther), r.Limit, r.Variant, "denied_by_other")
	}
	decisions := s.counter("varco_decisions_total", "Checks and reservations, once each, by their answer.", "result")
	decisions(float64(t.Total.Allowed), "allowed")
	decisions(float64(t.Total.Exhausted), "exhausted")
	decisions(float64(t.Total.TooLarge), "too_large")
	decisions(float64(t.Total.Partitioned), "partitioned")
	decisions(float64(t.Total.Banned), "banned")
	decisions(float64(t.Total.Failed), "failed")
	s.counter("varco_forwarded_checks_total", "Checks for which another node was asked.")(float64(t.Total.Forwarded))
	s.counter("varco_degraded_checks_total", "Checks answered by on_partition, with no owner in reach.")(float64(t.Total.Degraded))
	s.counter("varco_block_checks_total", "Checks that clients admitted from blocks, counted when a block is returned.")(float64(t.Total.FromBlocks))
	if p := n.Policy(); p != nil {
		unmet := s.gauge("varco_limit_unmet", "Whether no call to this node has met a limit since it was applied or last changed.", "limit")
		for _, l := range p.Limits {
			unmet(truth(slices.Contains(t.Unmet, l.Name)), l.Name)
		}
	}
	unknown := s.counter("varco_unknown_unit_checks_total", "Calls that named a unit which no limit counts, for up to 32 names.", "unit")
	for unit, count := range t.UnknownUnits {
		unknown(float64(count), unit)
	}
	s.shares(n, &t)
	s.bans(n, &t)
	s.histogram("varco_check_seconds", "Time to decide a check, forwarding and commits included. Sampled under load.", n.Latency())
	s.waits(n, t.Waiting)
}

func (s scrape) waits(n *node.Node, waiting map[string]int) {
	if p := n.Policy(); p != nil {
		waiters := s.gauge("varco_waiters", "Checks that wait for the buckets that this node owns.", "limit")
		for _, l := range p.Limits {
			waiters(float64(waiting[l.Name]), l.Name)
		}
	}
	waits := n.Waits()
	ended := s.counter("varco_waits_total", "Checks with a wait_ms that could not pass at once, by how that ended.", "end")
	for end, count := range waits.Ended {
		ended(float64(count), end)
	}
	s.histogram("varco_wait_seconds", "Time that checks waited for their turns, if they were served.", waits.Served)
}

// bands names the shares that node.FillBounds divide: "0-10%", "10-25%" and so on.
var bands = func() (names []string) {
	from := 0.0
	for _, to := range append(node.FillBounds[:], 1) {
		names, from = append(names, fmt.Sprintf("%.0f-%.0f%%", 100*from, 100*to)), to
	}
	return names
}()

func (s scrape) buckets(n *node.Node) {
	p := n.Policy()
	if p == nil {
		return
	}
	var (
		fills      = n.Fills()
		buckets    = s.gauge("varco_buckets", "Buckets that this node owns and that are not full, by the share that they have left.", "limit", "left")
		low        = s.gauge("varco_buckets_low", "Of those, the ones with under 10% left.", "limit")
		runningLow = s.gauge("varco_buckets_running_low", "Of those, the ones that will be under 10% within five minutes at their pace.", "limit")
		mean       = s.gauge("varco_bucket_fill_ratio", "The share that those have left, on average; 1 if there are none.", "limit")
	)
	for _, l := range p.Limits {
		f := fills[l.Name]
		for i, count := range f.Buckets {
			buckets(float64(count), l.Name, bands[i])
		}
		low(float64(f.Buckets[0]), l.Name)
		runningLow(float64(f.RunningLow), l.Name)
		mean(f.Mean(), l.Name)
	}
}

func (s scrape) region(n *node.Node, ready bool) {
	status, vitals := n.Status(), n.Vitals()
	s.gauge("varco_node_info", "This node's name and region, as labels.", "node", "node_region")(1, status.Node, status.Region)
	s.gauge("varco_ready", "Whether /readyz is 200.")(truth(ready))
	s.gauge("varco_has_leader", "Whether this node knows of a leader.")(truth(status.Leader != ""))
	s.gauge("varco_is_leader", "Whether this node leads its region.")(truth(status.Leader == status.Node))
	s.gauge("varco_cut_off", "Whether this node is cut off from a majority of its region.")(truth(status.Stale))
	s.gauge("varco_policy_revision", "The revision of the policy in force.")(float64(status.PolicyRevision))
	s.gauge("varco_clock_skew_seconds", "How far this node's clock is ahead of the voters' median.")(vitals.Skew.Seconds())
	s.gauge("varco_disk_failing", "Whether this node cannot write to its data directory.")(truth(vitals.DiskFault))
	s.gauge("varco_log_move_failing", "Whether this node has tried in vain to move its log into segments.")(truth(vitals.LogMoveFault))
	s.gauge("varco_log_upkeep_failing", "Whether this node cannot prepare or remove a segment of its log.")(truth(vitals.LogUpkeepFault))
	s.gauge("varco_journal_failing", "Whether this node cannot write its journal of denials.")(truth(vitals.JournalFault))
	s.upgrade(status.Upgrade)
	s.members(&status)
	s.otherRegions(status.Regions)
	s.gauge("varco_partitions_unowned", "Partitions of the region that have no owner.")(float64(status.Unowned))
	s.gauge("varco_partitions_leased", "Partitions that this node answers for by on_partition.")(float64(vitals.Leased))

	s.gauge("varco_table_buckets", "Buckets that this node keeps, as an owner or a replica.")(float64(status.Buckets))
	s.gauge("varco_table_max_buckets", "Its --max-buckets.")(float64(status.MaxBuckets))
	s.counter("varco_overflow_draws_total", "Draws on overflow buckets, by subjects that found no room.")(float64(vitals.Overflows))

	s.histogram("varco_commit_seconds", "Time for a round of this node's records to be committed.", vitals.Commits)
	s.histogram("varco_commit_wait_seconds", "Time that checks, settlements and grants waited here for a commit.", vitals.CommitWaits)
	s.counter("varco_commit_wait_failures_total", "Those waits that ended with no commit.")(float64(vitals.FailedWaits))
	s.counter("varco_deltas_total", "Large records that this node's replica took as a delta.")(float64(vitals.Deltas))
	s.counter("varco_deltas_unmatched_total", "Deltas that did not fit the record here. Anything but zero is a defect.")(float64(vitals.UnmatchedDeltas))
}

func (s scrape) upgrade(u node.Upgrade) {
	s.gauge("varco_feature_level", "The region's feature level.")(float64(u.Level))
	s.gauge("varco_feature_level_shared", "The feature level that every region has.")(float64(u.Shared))
	s.gauge("varco_feature_level_newest", "The highest feature level that this node can bear.")(float64(u.Newest))
}

func (s scrape) members(status *node.Status) {
	var inState [node.Unreachable + 1]float64
	var unreachable, owned float64
	// A node with a new disk has its old name, and for a moment is there twice.
	losses := map[string]uint64{}
	for _, m := range status.Members {
		inState[m.State]++
		unreachable, losses[m.Name] = unreachable+truth(!m.Reachable), losses[m.Name]+m.Losses
		if m.Name == status.Node {
			owned += float64(m.Partitions)
		}
	}
	members := s.gauge("varco_members", "Members of the region, by what they are doing.", "state")
	for state, count := range inState {
		members(count, node.MemberState(state).String())
	}
	lost := s.counter("varco_losses_total", "Times that a member was lost while it owned partitions. Every node reports every member's.", "member")
	for name, count := range losses {
		lost(float64(count), name)
	}
	s.gauge("varco_members_unreachable", "Members that this node cannot reach.")(unreachable)
	s.gauge("varco_losses_bearable", "How many more voters the region can lose at once. Below zero, how many must come back.")(float64(status.Bearable))
	s.gauge("varco_partitions_owned", "Partitions that this node owns.")(owned)
}

func (s scrape) otherRegions(regions []node.RegionStatus) {
	lag := s.gauge("varco_region_lag_seconds", "How far behind this region's copies of another's records may be.", "other_region")
	inTouch := s.gauge("varco_region_in_touch", "Whether another region is heard from.", "other_region")
	for _, r := range regions {
		if r.State != node.Here {
			inTouch(truth(r.State == node.InTouch), r.Name)
		}
		if r.State == node.InTouch || r.State == node.Silent {
			lag(r.Lag.Seconds(), r.Name)
		}
	}
}
