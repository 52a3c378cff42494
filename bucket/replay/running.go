package replay

import (
	"container/heap"
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// maxRunning is how many requests may hold something at once, so that a replay ends with a message
// and not with the machine's memory.
const maxRunning = 1_000_000

var errTooManyRunning = fmt.Errorf("over %d requests are running at once; check that their durations are in milliseconds", maxRunning)

// A running request has been admitted as a reservation, and is settled when it ends.
type running struct {
	// number orders those that end at the same time.
	number      uint64
	reservation bucket.Reservation
	// held has the buckets in which it holds slots or units.
	held []bucket.Key
}

// ttlOf returns how long a request reserves for: the default, unless it would outlast that. It is zero
// for a plain check, and for a request that none of its limits could hold anything for.
func ttlOf(r *traffic.Request, draws []bucket.Draw) time.Duration {
	if r.Duration == 0 || !slices.ContainsFunc(draws, holds) {
		return 0
	}
	return max(bucket.DefaultTTL, r.Duration+time.Second)
}

func holds(d bucket.Draw) bool { return d.Rule.Limit.Holds() }

// start has a reservation that was made just now settled once its request has lasted its duration.
func (r *room) start(request *traffic.Request, draws []bucket.Draw, made bucket.Reservation) error {
	if r.running >= maxRunning {
		return errTooManyRunning
	}
	r.running++
	r.started++
	run := &running{number: r.started, reservation: made.Of(&request.Check)}
	for _, d := range draws {
		if holds(d) {
			run.held = append(run.held, d.Key())
		}
	}
	heap.Push(&r.alarms, alarm{at: r.now.Add(request.Duration), ending: run})
	return nil
}

// end settles a request with the units that it reserved, and lets waiters have what that frees.
func (r *room) end(run *running) error {
	r.running--
	for _, key := range run.held {
		if l := r.lines[key]; l != nil {
			r.wake(l, r.now)
		}
	}
	return r.book.Settle(run.reservation, nil, r.now)
}
