package node

import (
	"context"
	"time"

	"github.com/varco-limiter/varco/node/internal/meter"
)

// Vitals is the figures of a node's own condition that its Status puts into words, or lacks.
type Vitals struct {
	// Leased is how many partitions have no owner in reach, so that on_partition answers.
	Leased int
	// Overflows counts the draws on overflow buckets.
	Overflows int64
	// Skew is how far the clock is ahead of the voters' median.
	Skew      time.Duration
	DiskFault bool
	// Commits is how long each round of records took to be committed, and CommitWaits how
	// long checks waited for one. FailedWaits counts those that waited in vain.
	Commits, CommitWaits Durations
	FailedWaits          uint64
}

// Vitals returns them as they stand.
func (n *Node) Vitals() Vitals {
	now := n.now()
	v := Vitals{
		Overflows: n.owner.Overflows(), Skew: n.agreement.Skew(now), DiskFault: n.dir.Fault() != nil,
		Commits: n.owner.Commits.Read(), CommitWaits: n.owner.Waits.Read(), FailedWaits: n.owner.FailedWaits.Load(),
	}
	v.Leased, _ = n.leases.Outages.Over(n.cfg.patience(), now)
	return v
}

// Fill is how one limit's buckets stand.
type Fill = meter.Fill

// FillBounds divide a Fill's buckets by the share that they have left.
var FillBounds = meter.FillBounds

// Fills returns how full the buckets that this node owns are, by the name of their limit.
// With very many, the answer may be some seconds old.
func (n *Node) Fills() map[string]Fill { return n.census.Read() }

func (n *Node) survey(ctx context.Context, visit func(*meter.Gauge)) {
	n.owner.Survey(ctx, n.now().Wall, visit)
}
