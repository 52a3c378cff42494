package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/stats"
)

const (
	checksPerSubject = 1000
	soakSampling     = 250 * time.Millisecond
	soakLines        = 10
	// flat is the most that stats.Growth may be. Steady growth from nothing gives 1.5.
	flat = 1.15
)

// soaked is under the demand, and sends every admission through the log, which so
// is compacted several times.
var soaked = cluster.Limit{Name: "user", Count: 15, Period: time.Second, Burst: 10, Allowance: "1"}

func (b *bench) soakRows() []row {
	return chosen(&b.options, []row{newRow(cluster.Spec{System: cluster.Varco, Size: 3, Limit: soaked}, "soak")})
}

// soakReport is the part of `varco bench --output json` that the soak reads.
type soakReport struct {
	ElapsedMillis                                   float64 `json:"elapsed_ms"`
	Decisions, Allowed, Degraded, Unmatched, Errors int64
}

func (r soakReport) elapsed() time.Duration {
	return time.Duration(r.ElapsedMillis * float64(time.Millisecond))
}

// most is what the limit lets so many subjects have in the time that the run took.
func (r soakReport) most(subjects int64) int64 {
	return subjects * (soaked.Burst + soaked.Refill(r.elapsed()))
}

func (r soakReport) verify(decisions, subjects int64) error {
	switch least := min(subjects*soaked.Burst, decisions); {
	case r.Decisions != decisions || r.Degraded+r.Unmatched+r.Errors > 0:
		return fmt.Errorf("all %d checks should meet the limit and be decided by their owners: %+v", decisions, r)
	case r.Allowed < least || r.Allowed > r.most(subjects):
		return fmt.Errorf("%d checks were admitted, and the limit is for %d to %d", r.Allowed, least, r.most(subjects))
	}
	return nil
}

// footprint is the largest node's size over time, in MiB.
type footprint struct {
	at           []time.Duration
	memory, disk []float64
}

func (f *footprint) sample(c *cluster.Cluster, at time.Duration) error {
	usage, err := c.Usage()
	disk, diskErr := c.Disk()
	f.at, f.memory, f.disk = append(f.at, at), append(f.memory, usage.Resident.MiB()), append(f.disk, disk.MiB())
	return errors.Join(err, diskErr)
}

// watch samples until it is stopped, and once more then.
func (f *footprint) watch(c *cluster.Cluster, stop <-chan struct{}) error {
	for start := time.Now(); ; {
		select {
		case <-stop:
			return f.sample(c, time.Since(start))
		case <-time.After(soakSampling):
			if err := f.sample(c, time.Since(start)); err != nil {
				return err
			}
		}
	}
}

func (b *bench) soak(ctx context.Context) {
	for _, r := range b.soakRows() {
		b.say("%s", r.name)
		b.on(ctx, r, func(ctx context.Context, c *cluster.Cluster) error { return b.runSoak(ctx, c, r) })
	}
}

func (b *bench) runSoak(ctx context.Context, c *cluster.Cluster, r row) error {
	varco, err := b.workshop.Binary(ctx, cluster.Varco)
	if err != nil {
		return err
	}
	subjects := max(b.decisions/checksPerSubject, 1)
	cmd := exec.CommandContext(ctx, varco, "bench", "--addr", strings.Join(c.Addrs(), ","), "--mode", "batch", "--per", soaked.Name,
		"--subjects", strconv.FormatInt(subjects, 10), "--count", strconv.FormatInt(b.decisions, 10), "--output", "json")
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, b.progress

	var sizes footprint
	stop, watched := make(chan struct{}), make(chan error)
	go func() { watched <- sizes.watch(c, stop) }()
	profiling := b.profiled(ctx, c, r.name, func() { err = cmd.Run() })
	close(stop)
	if err := errors.Join(err, profiling, <-watched); err != nil {
		return fmt.Errorf("varco bench: %w", err)
	}

	var report soakReport
	if err := json.Unmarshal(output.Bytes(), &report); err != nil {
		return fmt.Errorf("reading the report of varco bench: %w", err)
	}
	b.printSoak(report, subjects, &sizes)
	return report.verify(b.decisions, subjects)
}

func (b *bench) printSoak(r soakReport, subjects int64, sizes *footprint) {
	t := table{
		title: "Soak",
		about: fmt.Sprintf("`varco bench` sent %s checks through three nodes in %s s, on %s subjects at 15/s with a burst of 10 and an allowance of 1. "+
			"%s were admitted, of the %s that the limit allows in that time.\n\n"+
			"Each line has the largest node's peak since the line before. From the middle third of the run to the last, "+
			"the peak of memory was %s, and that of the log and snapshots %s.",
			count(r.Decisions), figure(r.elapsed().Seconds()), count(subjects), count(r.Allowed), count(r.most(subjects)),
			trend(sizes.memory), trend(sizes.disk)),
		columns: []string{"Until, s", "Memory, MiB", "Log and snapshots, MiB"},
	}
	for line, from := 1, 0; line <= soakLines; line++ {
		if to := line * len(sizes.at) / soakLines; to > from {
			t.add(figure(sizes.at[to-1].Seconds()), figure(slices.Max(sizes.memory[from:to])), figure(slices.Max(sizes.disk[from:to])))
			from = to
		}
	}
	t.print(b.out)
}

func trend(samples []float64) string {
	switch growth := stats.Growth(samples); {
	case math.IsNaN(growth):
		return string(notMeasured)
	case growth <= flat:
		return fmt.Sprintf("flat (%.2f×)", growth)
	default:
		return fmt.Sprintf("**growing** (%.2f×)", growth)
	}
}
