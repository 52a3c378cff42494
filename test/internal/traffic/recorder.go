package traffic

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
)

// Recorder keeps the history of a run. It is safe for concurrent use.
type Recorder struct {
	start time.Time

	mu      sync.Mutex
	history history.History
}

// NewRecorder starts the history of a region of so many members. It sets no deadline for
// an answer: real time is for measuring.
func NewRecorder(members int, limits ...history.Limit) *Recorder {
	start := time.Now()
	return &Recorder{start: start, history: history.History{
		Start: start, Members: members, Limits: limits,
		// One machine has one clock. A fault lasts until the region is seen to have
		// settled, so little recovery is left after it.
		Skew: 10 * time.Millisecond, Recovery: time.Second, Lag: 2 * time.Second,
	}}
}

// Now returns the time on the history's clock.
func (r *Recorder) Now() time.Duration { return time.Since(r.start) }

// Note records something that was done to a process from a time until now.
func (r *Recorder) Note(process string, from time.Duration, kinds ...history.EventKind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, kind := range kinds {
		r.history.Events = append(r.history.Events, history.Event{Kind: kind, Node: process, From: from, Until: r.Now()})
	}
}

// Decided records a check or a reservation that has just ended, and returns it complete.
func (r *Recorder) Decided(op history.Op, d *varcov1.Decision, err error) history.Op {
	if err == nil {
		op.Answer = map[string]history.Answer{
			"": history.Allowed, "exhausted": history.Exhausted, "partitioned": history.Partitioned, "too_large": history.TooLarge,
		}[d.Reason]
		op.Degraded, op.Reservation = d.Degraded, d.Reservation
		op.RetryAfter = time.Duration(d.RetryAfterMs) * time.Millisecond
		for i := range op.Draws {
			op.Draws[i].Denied = slices.ContainsFunc(d.Limits, func(l *varcov1.Limit) bool {
				return l.Name == op.Draws[i].Limit && !l.Allowed
			})
		}
	}
	return r.add(op, err)
}

// Amended records a settle that has just ended, and returns it complete.
func (r *Recorder) Amended(op history.Op, a *varcov1.Amendment, err error) history.Op {
	if err == nil {
		if op.Answer, op.Degraded = history.Unchanged, a.Degraded; a.Changed {
			op.Answer = history.Changed
		}
	}
	return r.add(op, err)
}

func (r *Recorder) add(op history.Op, err error) history.Op {
	if op.Return = r.Now(); err != nil {
		op.Error = err.Error()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Ops = append(r.history.Ops, op)
	return op
}

// Ops returns the calls that have ended so far. The caller must not change them.
func (r *Recorder) Ops() []history.Op {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.history.Ops
}

// Count returns how many of the calls so far fit.
func (r *Recorder) Count(fits func(history.Op) bool) (n int) {
	for _, op := range r.Ops() {
		if fits(op) {
			n++
		}
	}
	return n
}

// shown is how many failures of one kind a test prints.
const shown = 5

// Verify fails the test if the history breaks the promise, or if a live node failed a call.
func (r *Recorder) Verify(t testing.TB) {
	t.Helper()
	r.VerifyAnswered(t)
	r.mu.Lock()
	defer r.mu.Unlock()
	violations, err := r.history.Verify()
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range violations[:min(len(violations), shown)] {
		t.Error(v)
	}
	if len(violations) > 0 {
		t.Logf("%d violations in %d calls since %v, with events %+v", len(violations), len(r.history.Ops), r.start, r.history.Events)
	}
}

// VerifyAnswered fails the test if any call failed but those on a process that crashed.
func (r *Recorder) VerifyAnswered(t testing.TB) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	failed := 0
	for _, op := range r.history.Ops {
		if op.Answer == history.Failed && !slices.ContainsFunc(r.history.Events, func(e history.Event) bool {
			return e.Kind == history.Crash && e.Node == op.Node && e.From <= op.Return
		}) {
			if failed++; failed <= shown {
				t.Errorf("a call on a live node failed: %v", &op)
			}
		}
	}
}
