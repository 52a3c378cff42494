package health

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/lease"
	"github.com/varco-limiter/varco/node/internal/problem"
)

// Condition is how a node that answers checks stands at one moment.
type Condition struct {
	Self      state.MemberID
	View      *state.View
	DiskFault error
	// MoveFault is why the log cannot be moved into segments, and UpkeepFault why those cannot be
	// prepared or removed. Neither stops a write.
	MoveFault, UpkeepFault error
	// Skew is how far its clock is ahead of the voters' median, and Lead how far the region's time is.
	Skew, Lead time.Duration
	Stale      bool
	Attendance Attendance
	// Outage is that of this region's owners, and HomeOutages has those of the other regions'.
	Outage      Outage
	HomeOutages map[bucket.Region]Outage
	// Overflowing says that an overflow bucket was drawn on lately, and Overflows how often ever.
	Overflowing bool
	Overflows   int64
	MaxBuckets  int
}

// Outage is the partitions that have had no owner in reach, and the longest time that one has.
type Outage struct {
	Partitions int
	Longest    time.Duration
}

// Problems has one for anything that is degraded.
func (c *Condition) Problems() (all problem.List) {
	if c.DiskFault != nil {
		all.Add("disk", "this node cannot write to its data directory, and admits nothing that it cannot record: %v", c.DiskFault)
	}
	if c.MoveFault != nil {
		all.Add("log move", "this node cannot move its log from raft.db into segments, so its commits stay slower, and it keeps trying: %v", c.MoveFault)
	}
	if c.UpkeepFault != nil {
		all.Add("log upkeep", "this node cannot prepare or remove a segment of its log, so its disk may be nearly full: %v", c.UpkeepFault)
	}
	if c.Stale {
		all.Add("cut off", "this node is cut off from a majority of its region, which may have no leader: administration is read-only")
	}
	if c.Overflowing {
		all.Add("overflow", "this node is at its limit of %d buckets, or its partitions at their share of it, so new subjects share overflow buckets, which is stricter: %d checks so far; raise --max-buckets",
			c.MaxBuckets, c.Overflows)
	}
	return slices.Concat(all, c.Attendance.problems(c.Stale), c.leaseProblems(), c.clockProblems())
}

// leaseProblems gives each halving of a lease a kind of its own, so that it is logged.
func (c *Condition) leaseProblems() (all problem.List) {
	v := c.View
	if o := c.Outage; o.Partitions > 0 {
		halvings := lease.Halvings(v, o.Longest)
		all.Add([...]string{"leases", "halved leases", "quartered leases"}[halvings],
			"%d partitions have had no owner in reach for %s: limits there follow on_partition, with leases of 1/%d",
			o.Partitions, o.Longest.Round(100*time.Millisecond), max(len(v.Members), 1)<<halvings)
	}
	for _, home := range slices.Sorted(maps.Keys(c.HomeOutages)) {
		if o := c.HomeOutages[home]; o.Partitions > 0 {
			halvings := lease.Halvings(v, o.Longest)
			all.Add(fmt.Sprint("leases of ", home, " ", halvings),
				"%d partitions of region %s have had no owner in reach for %s: the limits that it decides follow on_partition, with a lease of 1/%d for this region",
				o.Partitions, home, o.Longest.Round(100*time.Millisecond), max(len(v.Policies.Current.Regions), 1)<<halvings)
		}
	}
	return all
}

func (c *Condition) clockProblems() (all problem.List) {
	if c.Skew.Abs() > clock.MaxSkew {
		all.Add("clock", "this node's clock is off the voters' median by %s, more than %s: it neither leads nor owns until that is fixed",
			c.Skew.Round(time.Millisecond), clock.MaxSkew)
	}
	for _, m := range c.View.Members {
		if m.Live && m.Intent == state.Aside && m.ID != c.Self {
			all.Add("clock of "+m.Name, "%s stands aside: its clock is more than %s off the voters' median", m.Name, clock.MaxSkew)
		}
	}
	if c.Lead > 0 {
		all.Add("clocks stepped back",
			"the region's clocks have stepped back, and are %s behind its time: limits go on from where they were, so windows and schedules turn that much early; "+
				"set the clocks right if they are wrong, or else its time runs 1%% slow until they catch up, in %s",
			c.Lead.Round(100*time.Millisecond), clock.CatchUp(c.Lead).Round(time.Second))
	}
	return all
}
