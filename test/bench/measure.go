package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"syscall"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/stats"
)

const inFlight = 64

// A metric is a kind of figure. Its value is its unit.
type metric string

const (
	cpu        metric = "µs of CPU"
	loadCPU    metric = "µs of the load's CPU"
	throughput metric = "decisions/s"
	p50        metric = "µs at p50"
	p99        metric = "µs at p99"
	resident   metric = "MiB"
	perBucket  metric = "bytes a bucket"
	atRest     metric = "bytes a bucket at rest"
	applied    metric = "records/s"
)

// sample is what one run measured. CPU is per decision, and latency per call.
type sample map[metric]float64

// figures has the samples of each row, by its name.
type figures map[string][]sample

func (f figures) all(row string, m metric) (values []float64) {
	for _, s := range f[row] {
		values = append(values, s[m])
	}
	return values
}

// median is NaN for a row that was not run.
func (f figures) median(row string, m metric) float64 { return stats.Median(f.all(row, m)) }

// best is the median of a row, or of its unbatched twin if that is better.
func (f figures) best(row string, m metric) float64 {
	one, other := f.median(row, m), f.median(row+unbatched, m)
	if math.IsNaN(one) || m == throughput && other > one || m != throughput && other < one {
		return other
	}
	return one
}

// measure runs a plan in which every check must be allowed.
func (b *bench) measure(ctx context.Context, c *cluster.Cluster, name string, callers []load.Caller, plan load.Plan) (s sample, err error) {
	profiling := b.profiled(ctx, c, name, func() { s, err = measure(ctx, c, callers, plan) })
	return s, errors.Join(err, profiling)
}

func measure(ctx context.Context, c *cluster.Cluster, callers []load.Caller, plan load.Plan) (sample, error) {
	before, err := c.Usage()
	if err != nil {
		return nil, err
	}
	ownBefore := ownCPU()
	result := load.Run(ctx, callers, plan)
	own := ownCPU() - ownBefore
	after, err := c.Usage()
	if err := errors.Join(err, result.AllAllowed(c.Limit.Burst)); err != nil {
		return nil, err
	}
	decisions := float64(result.Allowed)
	return sample{
		cpu:        micros(after.CPU-before.CPU) / decisions,
		loadCPU:    micros(own) / decisions,
		throughput: decisions / result.Elapsed.Seconds(),
		p50:        micros(result.Latency.Quantile(0.5)),
		p99:        micros(result.Latency.Quantile(0.99)),
		resident:   after.Resident.MiB(),
	}, nil
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// audit proves that a cluster counts, as one: a fresh subject that asks each node for
// twice its limit gets exactly that limit in all.
func audit(ctx context.Context, c *cluster.Cluster, t cluster.Transport, fresh load.Subject) error {
	if t == cluster.Reserved {
		t = cluster.Unary // The audit's limit has no unit, and so nothing to settle.
	}
	callers, err := c.Dial(ctx, t, cluster.Audit, len(c.Nodes))
	if err != nil {
		return err
	}
	var tally load.Tally
	for range 2 * cluster.Audit.Burst {
		for _, caller := range callers {
			caller.Call([]load.Subject{fresh}, &tally)
		}
	}
	if tally.Err != nil {
		return fmt.Errorf("audit: %w", tally.Err)
	}
	if tally.Allowed != cluster.Audit.Burst {
		return fmt.Errorf("audit: %d of %d checks were allowed under a limit of %d, and %d were degraded", tally.Allowed, tally.Checks(), cluster.Audit.Burst, tally.Degraded)
	}
	return nil
}

// checkSpread proves that Gubernator's nodes share the subjects: each has at least
// half of an even share. Varco is not settled until it has placed its partitions.
func checkSpread(ctx context.Context, c *cluster.Cluster) error {
	if c.System != cluster.Gubernator {
		return nil
	}
	counts, err := c.Buckets(ctx)
	if err != nil {
		return err
	}
	const enough = 300 // for chance to play no part
	for _, n := range counts {
		if sum(counts) == 0 || sum(counts) >= enough && 2*n*len(counts) < sum(counts) {
			return fmt.Errorf("the subjects are not spread over the nodes: %d", counts)
		}
	}
	return nil
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}
