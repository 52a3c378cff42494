package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
)

const checksPerSubject = 1000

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
	sizes.print(b.out, "Soak", fmt.Sprintf("`varco bench` sent %s checks through three nodes in %s s, on %s subjects at 15/s with a burst of 10 and an allowance of 1. "+
		"%s were admitted, of the %s that the limit allows in that time.",
		count(r.Decisions), figure(r.elapsed().Seconds()), count(subjects), count(r.Allowed), count(r.most(subjects))))
}
