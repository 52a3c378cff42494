package cli

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/varco-limiter/varco/cmd/varco/internal/load"
)

const clearLine = "\r\x1b[K"

var quantiles = []struct {
	name string
	q    float64
}{{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}}

// progressLine keeps one line up to date, with the rate since it was last drawn.
func progressLine(w io.Writer, p *load.Plan) func(load.Counts, time.Duration) {
	var (
		last   load.Counts
		lastAt time.Duration
	)
	return func(c load.Counts, at time.Duration) {
		var done float64
		if p.Duration > 0 {
			done = at.Seconds() / p.Duration.Seconds()
		}
		if p.Count > 0 {
			done = max(done, float64(c.Decided()+c.Errors)/float64(p.Count))
		}
		fmt.Fprintf(w, "%s%3.0f%%  %s/s  %s allowed  %s denied  %s errors", clearLine, 100*min(done, 1),
			grouped(perSecond(c.Decided()-last.Decided(), at-lastAt)), grouped(c.Allowed), grouped(c.Denied), grouped(c.Errors))
		last, lastAt = c, at
	}
}

func perSecond(n int64, elapsed time.Duration) int64 {
	return int64(float64(n)/max(elapsed, 1).Seconds() + 0.5)
}

// grouped spells a count with commas.
func grouped(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// threeDigits is as much of a latency as its histogram knows.
func threeDigits(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

func printBench(w io.Writer, p *load.Plan, r *load.Report) {
	var t table
	mode := fmt.Sprintf("%s, %s in flight", p.Mode, plural(p.Workers, "call"))
	if p.Mode.Batches() {
		mode += ", " + plural(p.Batch, "check") + " in each"
	}
	t.row("Mode", mode)
	t.row("Subjects", fmt.Sprintf("%s, %s", grouped(int64(p.Traffic.Subjects)), p.Traffic.Distribution))
	t.row("Decisions", fmt.Sprintf("%s in %v: %s a second", grouped(r.Decided()), threeDigits(r.Elapsed), grouped(perSecond(r.Decided(), r.Elapsed))))
	t.row("Allowed", grouped(r.Allowed))
	t.row("Denied", grouped(r.Denied))
	t.row("Degraded", grouped(r.Degraded))
	if p.Mode == load.Blocks {
		t.row("From blocks", grouped(r.FromBlocks))
	}
	t.row("Errors", grouped(r.Errors))
	for _, q := range quantiles {
		t.row("Latency "+q.name, threeDigits(r.Latency.Quantile(q.q)))
	}
	t.print(w)
}

func benchWarnings(p *load.Plan, r *load.Report) []string {
	warnings := []string{}
	warn := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	warn(r.Unmatched > 0, "%s of %s checks met no limit, and so cost less than real ones: choose attributes with --per and NAME=VALUE ('varco policy explain' shows what they meet)",
		grouped(r.Unmatched), grouped(r.Decided()))
	warn(r.Errors > 0, "%s checks failed, such as: %v", grouped(r.Errors), r.Failure)
	warn(r.Unsent > 0, "the run fell behind --rate, and %s checks were never sent: the true latency is higher still", grouped(r.Unsent))
	warn(p.Mode == load.Blocks && r.FromBlocks == 0, "no check came from a block: that takes 100 checks a second on one subject, under token buckets with an allowance of 64 or more")
	warn(r.Interrupted, "the run was interrupted")
	return warnings
}

type benchResult struct {
	Mode         load.Mode          `json:"mode"`
	Addrs        []string           `json:"addrs"`
	Concurrency  int                `json:"concurrency"`
	Batch        int                `json:"batch"`
	Subjects     uint64             `json:"subjects"`
	Distribution load.Distribution  `json:"distribution"`
	Rate         int64              `json:"rate"`
	Elapsed      float64            `json:"elapsed_ms"`
	Decisions    int64              `json:"decisions"`
	PerSecond    int64              `json:"decisions_per_second"`
	Allowed      int64              `json:"allowed"`
	Denied       int64              `json:"denied"`
	Degraded     int64              `json:"degraded"`
	FromBlocks   int64              `json:"from_blocks"`
	Unmatched    int64              `json:"unmatched"`
	Errors       int64              `json:"errors"`
	Unsent       int64              `json:"unsent"`
	Latency      map[string]float64 `json:"latency_ms"`
	Warnings     []string           `json:"warnings"`
}

func benchResultOf(p *load.Plan, r *load.Report, warnings []string) benchResult {
	millis := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	result := benchResult{
		Mode: p.Mode, Addrs: p.Addrs, Concurrency: p.Workers, Batch: p.Batch,
		Subjects: p.Traffic.Subjects, Distribution: p.Traffic.Distribution, Rate: p.Rate,
		Elapsed: millis(r.Elapsed), Decisions: r.Decided(), PerSecond: perSecond(r.Decided(), r.Elapsed),
		Allowed: r.Allowed, Denied: r.Denied, Degraded: r.Degraded, FromBlocks: r.FromBlocks, Unmatched: r.Unmatched,
		Errors: r.Errors, Unsent: r.Unsent, Latency: map[string]float64{}, Warnings: warnings,
	}
	for _, q := range quantiles {
		result.Latency[q.name] = millis(r.Latency.Quantile(q.q))
	}
	return result
}
