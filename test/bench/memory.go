package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
)

// Under both limits one check keeps a bucket alive for 14 minutes.
var (
	// logged has an allowance of 1, so that every check reaches the log.
	logged = cluster.Limit{Name: "user", Count: 100, Period: 24 * time.Hour, Burst: 100}
	// unlogged would reach it at a subject's 50th check.
	unlogged = cluster.Limit{Name: "user", Count: 100, Period: 24 * time.Hour, Burst: 1000, Allowance: "100"}
)

type memoryRow struct {
	row
	buckets int
}

func (b *bench) memoryRows() (rows []memoryRow) {
	add := func(s cluster.System, size int, l cluster.Limit, work string, buckets int) {
		// Twice the room, because neither Varco's partitions nor Gubernator's caches fill evenly.
		spec := cluster.Spec{System: s, Size: size, Limit: l, Room: 2 * buckets}
		rows = append(rows, memoryRow{newRow(spec, work), buckets})
	}
	add(cluster.Redis, 1, logged, "live", b.buckets)
	add(cluster.Gubernator, 1, logged, "live", b.buckets)
	add(cluster.Varco, 1, unlogged, "unlogged", b.buckets)
	add(cluster.Varco, 1, logged, "logged", b.buckets)
	add(cluster.Varco, 3, logged, "logged", b.buckets)
	add(cluster.Varco, 1, unlogged, "unlogged-x10", 10*b.buckets)
	add(cluster.Varco, 1, logged, "logged-x10", 10*b.buckets)
	return chosen(&b.options, rows)
}

func (b *bench) memory(ctx context.Context) {
	t := table{
		title: "Memory",
		about: fmt.Sprintf("One check for each subject at 100/day, and %v of rest. Bytes are the growth of the largest node's resident memory "+
			"since it started, mapped files included, over all the cluster's buckets. Then as many checks again, "+
			"on subjects at random and 100 to a call, give the CPU per decision and the peak. "+
			"Varco's `logged` buckets have an allowance of 1; its `unlogged` ones never reach the log.", b.rest),
		columns: []string{"Row", "Live buckets", "Bytes each", "Memory, MiB", "Of it mapped", "Peak, MiB", "CPU of a first check, µs", "CPU, µs", "Decisions/s"},
	}
	for _, r := range b.memoryRows() {
		b.say("%s", r.name)
		b.on(ctx, r.row, func(ctx context.Context, c *cluster.Cluster) error { return b.runMemory(ctx, c, r, &t) })
		if b.figures[r.name] == nil && ctx.Err() == nil {
			t.add(append([]string{r.name, "**failed**"}, make([]string, len(t.columns)-2)...)...)
		}
	}
	t.print(b.out)
}

func (b *bench) runMemory(ctx context.Context, c *cluster.Cluster, r memoryRow, t *table) error {
	empty, err := c.Usage()
	if err != nil {
		return err
	}
	callers, err := c.Dial(ctx, cluster.Batch, c.Limit, inFlight)
	if err != nil {
		return err
	}
	plan := load.Plan{PerCall: cluster.Batch.PerCall(), Subjects: r.buckets, InOrder: true, Checks: int64(r.buckets)}
	first, err := b.measure(ctx, c, r.name+"/fill", callers, plan)
	if err != nil {
		return fmt.Errorf("filling: %w", err)
	}
	b.say("  filled, at %s %s", figure(first[throughput]), throughput)
	select {
	case <-ctx.Done():
	case <-time.After(b.rest):
	}
	full, err := c.Usage()
	if err != nil {
		return err
	}
	if err := checkLive(ctx, c, callers, r.buckets); err != nil {
		return err
	}

	plan.InOrder = false
	s, failure := b.measure(ctx, c, r.name, callers, plan)
	if failure != nil {
		// What the buckets take has been measured, and stands.
		s, failure = sample{cpu: math.NaN(), throughput: math.NaN()}, fmt.Errorf("checking again: %w", failure)
	}
	last, err := c.Usage()
	if err != nil {
		return errors.Join(failure, err)
	}
	s[perBucket] = float64(full.Resident-empty.Resident) / float64(r.buckets)
	b.figures[r.name] = []sample{s}
	t.add(r.name, figure(float64(r.buckets)), figure(s[perBucket]), figure(full.Resident.MiB()), figure(full.Mapped.MiB()),
		figure(last.Peak.MiB()), figure(first[cpu]), figure(s[cpu]), figure(s[throughput]))
	b.say("  %s %s, %s %s", figure(s[perBucket]), perBucket, figure(s[cpu]), cpu)
	return failure
}

// checkLive proves that no bucket was dropped: the servers count them all, and the
// oldest still remember their first check.
func checkLive(ctx context.Context, c *cluster.Cluster, callers []load.Caller, want int) error {
	counts, err := c.Buckets(ctx)
	if err != nil {
		return err
	}
	if sum(counts) < want {
		return fmt.Errorf("the nodes have %d live buckets, not %d", counts, want)
	}
	const oldest = 1000
	plan := load.Plan{PerCall: cluster.Batch.PerCall(), Subjects: oldest, InOrder: true, Checks: oldest}
	if err := load.Run(ctx, callers, plan).AllAllowed(c.Limit.Burst - 1); err != nil {
		return fmt.Errorf("asking for the oldest buckets again: %w", err)
	}
	return nil
}
