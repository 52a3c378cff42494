package node

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
)

// Drain has a member hand its partitions over and leave the region, which costs nothing.
// Its process then ends with ErrDrained.
func (n *Node) Drain(ctx context.Context, name string) error {
	return n.roster.Depart(ctx, name, state.Draining)
}

// Remove takes a member out of the region whether or not it can be reached. What it does
// not hand over is lost once its term has ended.
func (n *Node) Remove(ctx context.Context, name string) error {
	return n.roster.Depart(ctx, name, state.Removing)
}

// Recovered is what Recover did.
type Recovered struct {
	Region, Name string
	// Dropped has the members that are no longer part of the region.
	Dropped []string
	Buckets int
	// LastSeen is when the survivor last heard from the log. Use since then is forgotten.
	LastSeen time.Time
}

// Recover makes a stopped node a whole region by itself, for when the majority is gone for
// good. Run it on one survivor; other nodes then join that one with empty data directories.
func Recover(dataDir string, log *slog.Logger) (Recovered, error) {
	r, err := consensus.Recover(dataDir, bucket.At(time.Now()), cmp.Or(log, slog.New(slog.DiscardHandler)))
	if err != nil {
		return Recovered{}, err
	}
	recovered := Recovered{Region: r.Region, Buckets: r.Records, LastSeen: r.Before.At.Time()}
	for _, m := range r.Before.Members {
		if m.ID == r.Self {
			recovered.Name = m.Name
		} else {
			recovered.Dropped = append(recovered.Dropped, m.Name)
		}
	}
	return recovered, nil
}
