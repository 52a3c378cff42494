// Package load keeps a number of calls in flight, and counts the answers. Every
// system gets the same treatment: requests are encoded once and patched, and
// answers are scanned in place.
package load

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/stats"
)

// Caller makes one call at a time. A check without an answer counts as failed.
type Caller interface {
	Call(subjects []Subject, t *Tally)
}

// Plan is what to send.
type Plan struct {
	PerCall  int
	Subjects int
	// InOrder goes round the subjects. Otherwise they are drawn uniformly.
	InOrder bool
	// Checks ends the run after that many. If it is 0, Duration does.
	Checks   int64
	Duration time.Duration
}

// Result is what came of a plan.
type Result struct {
	Tally
	Elapsed time.Duration
	Latency stats.Histogram // of calls
}

// Run keeps one call in flight on each caller. It returns once all are answered.
func Run(ctx context.Context, callers []Caller, plan Plan) *Result {
	r := run{plan: plan, start: time.Now()}
	defer context.AfterFunc(ctx, func() { r.cancelled.Store(true) })()
	parts := make([]Result, len(callers))
	var workers sync.WaitGroup
	for i, caller := range callers {
		workers.Go(func() { r.work(caller, &parts[i]) })
	}
	workers.Wait()

	total := &Result{Elapsed: time.Since(r.start)}
	total.Err = ctx.Err()
	for i := range parts {
		total.Add(parts[i].Tally)
		total.Latency.Merge(&parts[i].Latency)
	}
	return total
}

type run struct {
	plan      Plan
	start     time.Time
	claimed   atomic.Int64
	cancelled atomic.Bool
}

func (r *run) work(caller Caller, result *Result) {
	subjects := make([]Subject, r.plan.PerCall)
	// One call begins as the last one ends, so each costs one reading of the clock.
	for began := time.Since(r.start); !r.cancelled.Load(); {
		next := r.next(subjects)
		if len(next) == 0 {
			return
		}
		caller.Call(next, &result.Tally)
		ended := time.Since(r.start)
		result.Latency.Add(ended - began)
		if began = ended; r.plan.Checks == 0 && ended >= r.plan.Duration {
			return
		}
	}
}

// next chooses the subjects of a call: fewer than PerCall, or none, at the end.
func (r *run) next(subjects []Subject) []Subject {
	size, first := int64(len(subjects)), int64(0)
	if r.plan.InOrder || r.plan.Checks > 0 {
		first = r.claimed.Add(size) - size
		size = min(size, max(cmp.Or(r.plan.Checks, first+size)-first, 0))
	}
	for i := range size {
		if r.plan.InOrder {
			subjects[i] = Subject((first + i) % int64(r.plan.Subjects))
		} else {
			subjects[i] = Subject(rand.IntN(r.plan.Subjects))
		}
	}
	return subjects[:size]
}
