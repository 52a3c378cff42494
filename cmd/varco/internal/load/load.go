// Package load puts load on a running cluster, and measures its answers.
package load

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/cmd/varco/internal/credential"
)

const (
	progressInterval = 250 * time.Millisecond
	// errorPause keeps a worker from spinning on a node that is down.
	errorPause = 10 * time.Millisecond
)

// Mode is how checks are sent.
type Mode string

// The modes.
const (
	HTTP   Mode = "http"   // POST /v1/check, a connection for each worker
	Unary  Mode = "unary"  // Check
	Batch  Mode = "batch"  // CheckBatch
	Stream Mode = "stream" // CheckStream, a stream for each worker
	Client Mode = "client" // the Go client
	Blocks Mode = "blocks" // the Go client, with blocks
)

// Modes lists them.
var Modes = []Mode{HTTP, Unary, Batch, Stream, Client, Blocks}

// Batches reports whether one call can carry several checks.
func (m Mode) Batches() bool { return m == Batch || m == Stream }

// Plan is one run. The caller has checked its numbers.
type Plan struct {
	Mode Mode
	// Addrs are HOST:PORT, and the only places that are contacted.
	Addrs   []string
	Access  credential.Access
	Traffic Traffic
	// Workers each have one call in flight, of Batch checks.
	Workers, Batch int
	// The run ends after Duration or Count checks, whichever is set and comes first.
	Duration time.Duration
	Count    int64
	// Rate is in checks a second; zero is full speed.
	Rate int64
	// Timeout bounds each call.
	Timeout time.Duration
}

// A caller makes one worker's calls.
type caller interface {
	// call checks each subject once, and counts the answers unless it fails.
	call(subjects []uint64) (Counts, error)
	close()
}

// invalid is a node's refusal of the checks themselves. More of them would not help.
type invalid struct{ detail string }

func (e invalid) Error() string { return "the node refuses these checks: " + e.detail }

// run is a plan under way.
type run struct {
	Plan
	start   time.Time
	stop    context.CancelCauseFunc
	stopped atomic.Bool
	// claimed is the checks that workers have taken on, when they are numbered.
	claimed atomic.Int64
	tallies []tally
}

// Run carries out p, calling progress, if set, a few times a second. When ctx ends it
// lets the calls in flight finish, and reports what was done.
func Run(ctx context.Context, p Plan, progress func(Counts, time.Duration)) (Report, error) {
	for _, addr := range p.Addrs {
		conn, err := (&net.Dialer{Timeout: p.Timeout}).DialContext(ctx, "tcp", addr)
		if err != nil {
			return Report{}, fmt.Errorf("no node answers at %s: start one with 'varco dev' or 'varco serve', or give its port with --addr\n(%w)", addr, err)
		}
		conn.Close()
	}
	newCaller, disconnect, err := connect(&p)
	if err != nil {
		return Report{}, err
	}
	defer disconnect()
	return drive(ctx, p, newCaller, progress)
}

func connect(p *Plan) (newCaller func(worker int) caller, disconnect func(), err error) {
	switch p.Mode {
	case HTTP:
		return func(worker int) caller { return newHTTPCaller(p, p.Addrs[worker%len(p.Addrs)]) }, func() {}, nil
	case Client, Blocks:
		return connectClient(p)
	default:
		return connectGRPC(p)
	}
}

func drive(parent context.Context, p Plan, newCaller func(worker int) caller, progress func(Counts, time.Duration)) (Report, error) {
	r := &run{Plan: p, tallies: make([]tally, min(p.Workers, maxTallies))}
	for i := range r.tallies {
		r.tallies[i].latency = newHistogram()
	}
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	context.AfterFunc(ctx, func() { r.stopped.Store(true) })
	r.stop, r.start = stop, time.Now()

	var workers sync.WaitGroup
	for i := range p.Workers {
		workers.Go(func() {
			c := newCaller(i)
			defer c.close()
			r.work(ctx, c, &r.tallies[i%maxTallies])
		})
	}
	done := make(chan time.Duration)
	go func() {
		workers.Wait()
		done <- time.Since(r.start)
	}()
	tick := time.NewTicker(progressInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if progress != nil {
				progress(r.counts(), time.Since(r.start))
			}
		case elapsed := <-done:
			if refusal, ok := errors.AsType[invalid](context.Cause(ctx)); ok {
				return Report{}, refusal
			}
			return r.report(elapsed, parent.Err() != nil), nil
		}
	}
}

func (r *run) work(ctx context.Context, c caller, t *tally) {
	next, subjects := r.Traffic.picker(), make([]uint64, r.Batch)
	// At full speed the clock is read once for each call: one's end is the next's start.
	for now := time.Since(r.start); !r.stopped.Load(); {
		size, due := r.claim(now)
		if size == 0 {
			return
		}
		if due > now {
			select {
			case <-time.After(due - now):
			case <-ctx.Done():
				return
			}
			// This worker was free in time, so a late timer is not the cluster's doing.
			due = time.Since(r.start)
		}
		for i := range size {
			subjects[i] = next()
		}
		counts, err := c.call(subjects[:size])
		now = time.Since(r.start)
		if err == nil {
			t.add(counts, now-due)
			continue
		}
		t.fail(size, err)
		if _, ok := errors.AsType[invalid](err); ok {
			r.stop(err)
		}
		if r.Rate == 0 {
			r.pauseAfter(ctx, err)
			now = time.Since(r.start)
		}
	}
}

// overloaded is the error of a call that a node shed.
type overloaded struct {
	addr       string
	retryAfter time.Duration
}

func (o overloaded) Error() string {
	return o.addr + " is overloaded: lower --concurrency or --batch, or give more nodes with --addr"
}

// pauseAfter stays away from an overloaded node for as long as it asks, as any client should.
func (r *run) pauseAfter(ctx context.Context, err error) {
	pause := errorPause
	if shed, ok := errors.AsType[overloaded](err); ok {
		pause = shed.retryAfter
	}
	if r.Duration > 0 {
		pause = min(pause, r.Duration-time.Since(r.start))
	}
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
}

// claim returns the size of the next call, zero at the end, and when it is due.
//
// At a fixed rate that time follows from the call's number alone. A call that finds
// every worker busy is timed from then all the same, so a stall counts against all
// the calls that it held up, and not only those in flight.
func (r *run) claim(now time.Duration) (size int, due time.Duration) {
	size, due = r.Batch, now
	if r.Count > 0 || r.Rate > 0 {
		first := r.claimed.Add(int64(size)) - int64(size)
		if r.Count > 0 {
			size = int(max(min(int64(size), r.Count-first), 0))
		}
		if r.Rate > 0 {
			due = time.Duration(float64(first) * float64(time.Second) / float64(r.Rate))
		}
	}
	// Calls that are overdue at the end get one timeout to catch up.
	if r.Duration > 0 && (due >= r.Duration || now >= r.Duration+r.Timeout) {
		return 0, 0
	}
	return size, due
}
