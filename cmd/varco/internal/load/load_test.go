package load

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// script is a cluster whose every answer the test chooses.
type script func() error

func (s script) close() {}

func (s script) call(subjects []uint64) (Counts, error) {
	return Counts{Allowed: int64(len(subjects))}, s()
}

func play(ctx context.Context, p Plan, s script) (Report, error) {
	p.Traffic.Subjects, p.Timeout, p.Batch = 10, time.Second, max(p.Batch, 1)
	return drive(ctx, p, func(int) caller { return s }, nil)
}

func taking(d time.Duration) script {
	return func() error { time.Sleep(d); return nil }
}

func TestAStallCountsAgainstEveryCallThatItHeldUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		r, _ := play(t.Context(), Plan{Workers: 1, Rate: 1000, Duration: 10 * time.Second}, func() error {
			calls++
			if calls == 5000 {
				time.Sleep(2 * time.Second)
			}
			return nil
		})
		// A fifth of the calls came due in the stall, and half of those waited a second.
		p50, p90 := r.Latency.Quantile(0.5), r.Latency.Quantile(0.9)
		if r.Allowed != 10_000 || r.Unsent != 0 || r.Elapsed != 10*time.Second || p50 != 0 || p90 < time.Second || p90 > 1020*time.Millisecond {
			t.Errorf("p50 %v and p90 %v in %+v", p50, p90, r)
		}
	})
}

func TestHowARunEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		Plan
		allowed, unsent int64
	}{
		"by count, within a batch": {Plan{Workers: 3, Batch: 100, Count: 1234}, 1234, 0},
		"by duration":              {Plan{Workers: 2, Duration: time.Second}, 200, 0},
		"by whichever is first":    {Plan{Workers: 1, Duration: time.Second, Count: 500, Rate: 50}, 50, 0},
		"behind its rate":          {Plan{Workers: 1, Duration: time.Second, Rate: 1000}, 200, 800},
	} {
		synctest.Test(t, func(t *testing.T) {
			if r, err := play(t.Context(), tc.Plan, taking(10*time.Millisecond)); err != nil || r.Allowed != tc.allowed || r.Unsent != tc.unsent {
				t.Errorf("%s: %+v, %v", name, r, err)
			}
		})
	}
}

func TestFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := errors.New("down")
		if r, err := play(t.Context(), Plan{Workers: 2, Count: 7}, func() error { return down }); err != nil || r.Errors != 7 || r.Allowed != 0 || !errors.Is(r.Failure, down) {
			t.Errorf("with errors: %+v, %v", r, err)
		}
		if _, err := play(t.Context(), Plan{Workers: 2}, func() error { return invalid{"cost"} }); !errors.Is(err, invalid{"cost"}) {
			t.Errorf("with invalid checks: %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 95*time.Millisecond)
		defer cancel()
		if r, err := play(ctx, Plan{Workers: 1}, taking(10*time.Millisecond)); err != nil || !r.Interrupted || r.Allowed != 10 {
			t.Errorf("interrupted: %+v, %v", r, err)
		}
	})
}

func TestQuantilesErrUpwardAndLittle(t *testing.T) {
	h := newHistogram()
	random, all := rand.New(rand.NewPCG(1, 2)), make([]time.Duration, 1024)
	for i := range all {
		all[i] = time.Duration(random.Int64N(1 << random.IntN(longestBits+1)))
		h.record(all[i])
	}
	slices.Sort(all)
	for i, want := range all {
		if got := h.Quantile(float64(i+1) / 1024); got < want || got > want+want/64 {
			t.Errorf("rank %d: got %v, want %v", i+1, got, want)
		}
	}
	if got := h.Quantile(1); got != all[1023] {
		t.Errorf("the longest is %v, want %v", got, all[1023])
	}
}

func TestDistributions(t *testing.T) {
	// The bounds are dozens of standard deviations wide.
	for distribution, first := range map[Distribution][2]int{Uniform: {0, 200}, Zipf: {12_000, 18_000}, Hot: {100_000, 100_000}} {
		next, seen := (&Traffic{Subjects: 10_000, Distribution: distribution}).picker(), make([]int, 10_000)
		for range 100_000 {
			seen[next()]++
		}
		if seen[0] < first[0] || seen[0] > first[1] {
			t.Errorf("%s: the first subject had %d checks", distribution, seen[0])
		}
	}
}
