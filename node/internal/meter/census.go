package meter

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// A bucket is low with less than this share left, and running low if it will be within horizon.
	low     = 0.1
	horizon = 5 * time.Minute
	// How fast a bucket empties is measured over one or two of these, and ignored if over less than half of one.
	paceEvery = time.Minute
	// maxPaced bounds the buckets whose pace is followed, at some megabytes. Those that have
	// used less than low are left out: most buckets are such.
	maxPaced = 1 << 15

	// restFactor keeps the counting to a fiftieth of a core, however often it is asked for.
	restFactor = 50
	// censusPatience is how long a reader waits for a new census before it takes the last.
	censusPatience = 250 * time.Millisecond
)

// FillBounds divide buckets by the share that they have left. The first is low.
var FillBounds = [...]float64{low, 0.25, 0.5, 0.75}

// Gauge is how one bucket stands.
type Gauge struct {
	Key      bucket.Key
	Limit    *bucket.Limit
	Capacity bucket.Units
	bucket.Standing
}

// Fill is how one limit's buckets stand. A full bucket does not exist, and is not counted.
type Fill struct {
	// Buckets counts those under each of FillBounds and not under the one before, then the rest.
	Buckets [len(FillBounds) + 1]int
	// RunningLow is how many are not low, and will be within five minutes at their pace.
	RunningLow int
	// left is the sum of their shares.
	left float64
}

// Mean returns the share that a bucket has left on average, which is 1 if none is in use.
func (f Fill) Mean() float64 {
	n := 0
	for _, count := range f.Buckets {
		n += count
	}
	if n == 0 {
		return 1
	}
	return f.left / float64(n)
}

// Census finds how full an owner's buckets are. It looks only when it is asked.
type Census struct {
	survey func(context.Context, func(*Gauge))
	asked  chan chan struct{}
	last   atomic.Pointer[map[string]Fill]
	paces  map[bucket.Key]pace
}

// A pace is two earlier readings of a bucket, the older first.
type pace [2]struct {
	left float64
	at   time.Time
}

// NewCensus returns a census of the buckets that survey visits.
func NewCensus(survey func(context.Context, func(*Gauge))) *Census {
	c := &Census{survey: survey, asked: make(chan chan struct{})}
	c.last.Store(&map[string]Fill{})
	return c
}

// Read returns the fill of each limit that has buckets, by name.
func (c *Census) Read() map[string]Fill {
	done, impatient := make(chan struct{}), time.After(censusPatience)
	select {
	case c.asked <- done:
		select {
		case <-done:
		case <-impatient:
		}
	case <-impatient:
	}
	return *c.last.Load()
}

// Run takes the censuses that Read asks for, until ctx ends.
func (c *Census) Run(ctx context.Context) {
	for {
		var done chan struct{}
		select {
		case <-ctx.Done():
			return
		case done = <-c.asked:
		}
		began := time.Now()
		c.take(ctx, began)
		close(done)
		select {
		case <-ctx.Done():
			return
		case <-time.After(restFactor * time.Since(began)):
		}
	}
}

func (c *Census) take(ctx context.Context, now time.Time) {
	byLimit, paces := map[*bucket.Limit]*Fill{}, map[bucket.Key]pace{}
	newcomers := maxPaced - len(c.paces)
	c.survey(ctx, func(g *Gauge) {
		f := byLimit[g.Limit]
		if f == nil {
			f = new(Fill)
			byLimit[g.Limit] = f
		}
		left, band := min(float64(g.Remaining)/float64(max(g.Capacity, 1)), 1), 0
		for band < len(FillBounds) && left >= FillBounds[band] {
			band++
		}
		f.Buckets[band]++
		f.left += left
		if left < low || left > 1-low {
			return
		}
		p, followed := c.paces[g.Key]
		if !followed {
			newcomers--
			if newcomers < 0 {
				return
			}
			p[0].left, p[0].at = left, now
			p[1] = p[0]
		}
		if p.runsLow(g, left, now) {
			f.RunningLow++
		}
		if now.Sub(p[1].at) >= paceEvery {
			p[0], p[1].left, p[1].at = p[1], left, now
		}
		paces[g.Key] = p
	})
	fills := map[string]Fill{}
	for l, f := range byLimit {
		fills[l.Name] = *f
	}
	c.paces = paces
	c.last.Store(&fills)
}

func (p *pace) runsLow(g *Gauge, left float64, now time.Time) bool {
	over, ahead := now.Sub(p[0].at), horizon
	if g.Limit.Algorithm == bucket.FixedWindow && g.Reset > 0 {
		ahead = min(ahead, g.Reset)
	}
	return over >= paceEvery/2 && left-(p[0].left-left)*float64(ahead)/float64(over) < low
}
