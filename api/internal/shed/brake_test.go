package shed

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func TestOnlyACallerThatDoesNotWaitIsBraked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		var b Brake
		var held []time.Duration
		for _, away := range []time.Duration{0, time.Second, 0, 0, 0, 0, 0, 0, time.Second} {
			time.Sleep(away)
			held = append(held, timed(b.Wait))
		}
		if want := []time.Duration{0, 0, 16 * ms, 64 * ms, 256 * ms, 1024 * ms, longestHold, longestHold, 0}; !slices.Equal(held, want) {
			t.Errorf("held for %v, want %v", held, want)
		}
	})
}

func TestBatchesThatWereSentTogetherAreHardlyBraked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Brake
		var total atomic.Int64
		var refusals sync.WaitGroup
		for range 16 {
			refusals.Go(func() { total.Add(int64(timed(b.Wait))) })
		}
		refusals.Wait()
		if got := time.Duration(total.Load()); got > firstHold {
			t.Errorf("held for %v in all", got)
		}
	})
}
