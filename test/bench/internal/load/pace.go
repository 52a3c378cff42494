package load

import (
	"context"
	"sync"
	"time"
)

// Pace sends each pool of callers some checks a second, by the clock and whatever their
// answers take. A call's latency counts from when it was due. It returns once all are answered.
func Pace(ctx context.Context, pools [][]Caller, perSecond int, duration time.Duration, subject func() Subject) *Result {
	start, every := time.Now(), time.Second/time.Duration(perSecond)
	total := new(Result)
	var mu sync.Mutex
	var workers sync.WaitGroup
	for i, pool := range pools {
		due := make(chan time.Time)
		workers.Go(func() {
			defer close(due)
			for at := every * time.Duration(i) / time.Duration(len(pools)); at < duration && ctx.Err() == nil; at += every {
				time.Sleep(at - time.Since(start))
				due <- start.Add(at)
			}
		})
		for _, caller := range pool {
			workers.Go(func() {
				for at := range due {
					var tally Tally
					caller.Call([]Subject{subject()}, &tally)
					took := time.Since(at)
					mu.Lock()
					total.Add(tally)
					total.Latency.Add(took)
					mu.Unlock()
				}
			})
		}
	}
	workers.Wait()
	total.Elapsed = time.Since(start)
	total.Fail(0, ctx.Err())
	return total
}
