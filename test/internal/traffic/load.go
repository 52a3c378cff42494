package traffic

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/test/internal/proc"
)

const (
	// maxInFlight is reached only while a process is paused. The load then slows down.
	maxInFlight = 1000
	// maxLoadTime ends a load that its test forgot.
	maxLoadTime = 10 * time.Minute
	// inUse is how many subjects of each quota are being checked at any time.
	inUse = 12
)

// Load is steady checks, over both protocols, that do not wait for each other's answers.
// They go to whatever targets are added.
type Load struct {
	recorder *Recorder
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	targets []*Target
}

// StartLoad checks the quotas in turn. Each subject gets half as many checks again as its
// quota and then gives way to a new one, so that any moment finds buckets that are full,
// half used and empty.
func (r *Recorder) StartLoad(t testing.TB, interval time.Duration, quotas ...Quota) *Load {
	return r.StartChecks(t, interval, func(n int) Bucket {
		q := quotas[n%len(quotas)]
		oldest := int64(n/len(quotas)) / (q.Count * 3 / 2)
		return Bucket{q, fmt.Sprint("s", oldest+rand.Int64N(inUse))}
	})
}

// StartChecks checks the next bucket at each interval.
func (r *Recorder) StartChecks(t testing.TB, interval time.Duration, nth func(int) Bucket) *Load {
	ctx, stop := context.WithTimeout(t.Context(), maxLoadTime)
	l := &Load{recorder: r, stop: stop}
	l.running.Go(func() { l.run(ctx, interval, nth) })
	return l
}

func (l *Load) run(ctx context.Context, interval time.Duration, nth func(int) Bucket) {
	ticker, inFlight := time.NewTicker(interval), make(chan struct{}, maxInFlight)
	defer ticker.Stop()
	for n := 0; ctx.Err() == nil; <-ticker.C {
		on := l.pick()
		if on == nil {
			continue
		}
		b := nth(n)
		n++
		inFlight <- struct{}{}
		l.running.Go(func() {
			l.recorder.Check(on, rand.IntN(2), b)
			<-inFlight
		})
	}
}

func (l *Load) pick() *Target {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.targets) == 0 {
		return nil
	}
	return l.targets[rand.IntN(len(l.targets))]
}

// Add sends a share of the checks to a target.
func (l *Load) Add(target *Target) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.targets = append(l.targets, target)
}

// Remove sends no more checks to a target.
func (l *Load) Remove(target *Target) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.targets = slices.DeleteFunc(l.targets, func(t *Target) bool { return t == target })
}

// Await returns once n more checks have ended.
func (l *Load) Await(t testing.TB, n int) {
	t.Helper()
	want := len(l.recorder.Ops()) + n
	proc.Eventually(t, "the load", func() error {
		if got := len(l.recorder.Ops()); got < want {
			return fmt.Errorf("%d of %d checks have yet to end", want-got, n)
		}
		return nil
	})
}

// Stop returns once the last check has ended.
func (l *Load) Stop() {
	l.stop()
	l.running.Wait()
}
