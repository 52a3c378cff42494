package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/process"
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
		about: fmt.Sprintf("One check for each subject at 100/day. Bytes are the growth of the largest node's resident memory "+
			"since it started, mapped files included, over all the cluster's buckets: in use %v after the last check, and at rest %v after it. "+
			"Then as many checks again, on subjects at random and 100 to a call, give the CPU per decision and the peak. "+
			"Varco's `logged` buckets have an allowance of 1; its `unlogged` ones never reach the log. "+
			"A record costs the difference in CPU between the two on one node, and Records/s is how many a core affords.", b.pause, b.rest),
		columns: []string{
			"Row", "Live buckets", "Bytes in use", "At rest", "Memory, MiB", "Of it mapped", "Peak, MiB",
			"CPU of a first check, µs", "CPU, µs", "Decisions/s", "Records/s",
		},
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
	full, err := usageAfter(ctx, c, b.pause)
	if err != nil {
		return err
	}
	bytesEach := func(u process.Usage) float64 { return float64(u.Resident-empty.Resident) / float64(r.buckets) }
	resting := math.NaN()
	if c.System == cluster.Varco {
		rested, err := usageAfter(ctx, c, b.rest-b.pause)
		if err != nil {
			return err
		}
		resting = bytesEach(rested)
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
	s[perBucket], s[atRest], s[applied] = bytesEach(full), resting, b.figures.recordsPerSecond(r.name, s)
	b.figures[r.name] = []sample{s}
	t.add(r.name, figure(float64(r.buckets)), figure(s[perBucket]), figure(s[atRest]), figure(full.Resident.MiB()), figure(full.Mapped.MiB()),
		figure(last.Peak.MiB()), figure(first[cpu]), figure(s[cpu]), figure(s[throughput]), figure(s[applied]))
	b.say("  %s %s, %s %s", figure(s[perBucket]), perBucket, figure(s[cpu]), cpu)
	return failure
}

func usageAfter(ctx context.Context, c *cluster.Cluster, pause time.Duration) (process.Usage, error) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return c.Usage()
}

// recordsPerSecond returns how many records one core takes through their whole life, from what a
// logged row's check costs above its unlogged twin's. It is NaN for a row without such a twin.
func (f figures) recordsPerSecond(name string, s sample) float64 {
	twin := strings.Replace(name, "/logged", "/unlogged", 1)
	extra := s[cpu] - f.median(twin, cpu)
	if twin == name || extra <= 0 {
		return math.NaN()
	}
	return micros(time.Second) / extra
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
