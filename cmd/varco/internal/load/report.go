package load

import (
	"cmp"
	"sync"
	"time"
)

// Counts are checks, by what became of them.
type Counts struct {
	Allowed, Denied, Errors int64
	// Among the decided: without their owner, by a client's block, and under no limit.
	Degraded, FromBlocks, Unmatched int64
}

// Decided is the checks that were answered.
func (c Counts) Decided() int64 { return c.Allowed + c.Denied }

func (c *Counts) add(more Counts) {
	c.Allowed += more.Allowed
	c.Denied += more.Denied
	c.Errors += more.Errors
	c.Degraded += more.Degraded
	c.FromBlocks += more.FromBlocks
	c.Unmatched += more.Unmatched
}

func (c *Counts) count(allowed, degraded, matched bool) {
	if allowed {
		c.Allowed++
	} else {
		c.Denied++
	}
	if degraded {
		c.Degraded++
	}
	if !matched {
		c.Unmatched++
	}
}

// maxTallies keeps the histograms under 100 MB. Further workers share a tally.
const maxTallies = 2048

// tally is what a worker has counted. Its lock is for the progress line, and for a worker that shares it.
type tally struct {
	mu      sync.Mutex
	counts  Counts
	latency *Histogram
	failure error
}

func (t *tally) add(c Counts, latency time.Duration) {
	t.mu.Lock()
	t.counts.add(c)
	t.latency.record(latency)
	t.mu.Unlock()
}

func (t *tally) fail(checks int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Errors += int64(checks)
	t.failure = cmp.Or(t.failure, err)
}

// Report is what a run measured.
type Report struct {
	Counts
	Elapsed time.Duration
	// Latency has one entry for each call that was answered.
	Latency *Histogram
	// Unsent is the checks that were due at a fixed rate, and never went out.
	Unsent int64
	// Failure is one of the errors, if there were any.
	Failure     error
	Interrupted bool
}

func (r *run) counts() (all Counts) {
	for i := range r.tallies {
		t := &r.tallies[i]
		t.mu.Lock()
		all.add(t.counts)
		t.mu.Unlock()
	}
	return all
}

func (r *run) report(elapsed time.Duration, interrupted bool) Report {
	report := Report{Counts: r.counts(), Elapsed: elapsed, Latency: newHistogram(), Interrupted: interrupted}
	for i := range r.tallies {
		report.Latency.merge(r.tallies[i].latency)
		report.Failure = cmp.Or(report.Failure, r.tallies[i].failure)
	}
	if r.Rate > 0 && !interrupted {
		sent, due := report.Decided()+report.Errors, r.Count
		if inTime := int64(r.Duration.Seconds() * float64(r.Rate)); r.Duration > 0 && (due == 0 || inTime < due) {
			due = inTime
		}
		report.Unsent = max(due-sent, 0)
		// The last call's share of the time counts too, or few calls would seem too fast.
		report.Elapsed = max(elapsed, time.Duration(float64(sent)*float64(time.Second)/float64(r.Rate)))
	}
	return report
}
