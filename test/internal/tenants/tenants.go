// Package tenants plays the cases of docs/fairness.md against a limiter, and judges what each tenant
// got. It only sleeps and calls, so the same cases run on virtual time and against real nodes.
package tenants

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"
)

// Tenant is one caller's habits.
type Tenant struct {
	Name   string
	Weight int
	Role   Role
	// Size is the mean of its calls, which vary by half of that either way.
	Size int64
	// Every is the mean time between its calls, which come at random.
	Every time.Duration
	// Workers, if set, each wait for one call after another, in place of that.
	Workers int
}

// Role says what a tenant is promised.
type Role uint8

// The roles.
const (
	Greedy Role = iota // asks for more than its share
	Modest             // asks for less
	Batch              // is greedy, at a priority below zero
)

// Case is a limit and those who call it.
type Case struct {
	Name string
	// Rate is in units a second, beside a Burst. A concurrency limit has Slots instead.
	Rate, Burst, Slots int64
	// Lasts, if set, makes each call a reservation that is settled after about that long.
	Lasts   time.Duration
	Tenants []Tenant
}

// Policy returns one with a limit for each case, which meets the calls that name it as `case`.
func Policy(cases ...Case) string {
	var text strings.Builder
	text.WriteString("limits:\n")
	for _, c := range cases {
		size := fmt.Sprintf("rate: %d/s, burst: %d, unit: tokens", c.Rate, c.Burst)
		if c.Slots > 0 {
			size = fmt.Sprintf("algorithm: concurrency, max: %d", c.Slots)
		}
		fmt.Fprintf(&text, "  - {name: %s, match: {case: %[1]s}, per: case, %s, fair: {by: tenant}, variants: [", c.Name, size)
		text.WriteString("{name: batch, match: {plan: batch}, priority: -1}, {name: enterprise, match: {plan: enterprise}, weight: 3}]}\n")
	}
	return text.String()
}

// Call is one check, or with a TTL one reservation.
type Call struct {
	Case, Tenant, Plan string
	Tokens             int64
	Wait, TTL          time.Duration
}

// A Limiter decides a call. For a reservation that passes it returns how to settle it as held.
type Limiter func(context.Context, Call) (passed bool, settle func() error, err error)

// patience is how long a worker waits for one call.
const patience = 5 * time.Second

// Run plays c for warmUp and then for measured, and returns what happened in the second.
func (c Case) Run(ctx context.Context, limiter Limiter, seed uint64, warmUp, measured time.Duration) (*Result, error) {
	from := time.Now().Add(warmUp)
	// A deadline would travel with each call, and a node might act on it a moment before this side does.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer time.AfterFunc(warmUp+measured, stop).Stop()
	r := &run{limiter: limiter, from: from, result: Result{Case: c, Measured: measured, Got: make([]Got, len(c.Tenants))}}
	for i, t := range c.Tenants {
		for worker := range max(t.Workers, 1) {
			dice := rand.New(rand.NewPCG(seed, uint64(i<<16+worker)))
			r.calls.Go(func() { r.drive(ctx, i, dice) })
		}
	}
	r.calls.Wait()
	return &r.result, r.err
}

type run struct {
	limiter Limiter
	from    time.Time
	calls   sync.WaitGroup

	mu     sync.Mutex
	result Result
	err    error
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func (r *run) drive(ctx context.Context, tenant int, dice *rand.Rand) {
	c := &r.result.Case
	t := &c.Tenants[tenant]
	call := Call{Case: c.Name, Tenant: t.Name, Plan: t.plan()}
	if c.Lasts > 0 {
		call.TTL = 10 * c.Lasts
	}
	if t.Workers > 0 {
		call.Wait = patience
	}
	for due := time.Now(); ; {
		due = due.Add(time.Duration(dice.ExpFloat64() * float64(t.Every)))
		if !sleep(ctx, time.Until(due)) {
			return
		}
		call.Tokens = t.Size/2 + 1 + dice.Int64N(t.Size)
		lasts := time.Duration((0.5 + dice.Float64()) * float64(c.Lasts))
		if t.Workers > 0 {
			r.play(ctx, tenant, call, lasts)
			due = time.Now()
			continue
		}
		own := call
		r.calls.Go(func() { r.play(ctx, tenant, own, lasts) })
	}
}

func (t *Tenant) plan() string {
	switch {
	case t.Role == Batch:
		return "batch"
	case t.Weight > 1:
		return "enterprise"
	}
	return "standard"
}

func (r *run) play(ctx context.Context, tenant int, call Call, lasts time.Duration) {
	passed, settle, err := r.limiter(ctx, call)
	if ctx.Err() != nil {
		return
	}
	began := time.Now()
	ended := began
	if passed && settle != nil {
		stillOn := sleep(ctx, lasts)
		ended = time.Now()
		if stillOn {
			err = settle()
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.err == nil && ctx.Err() == nil {
		r.err = err
	}
	got := &r.result.Got[tenant]
	if began.Before(r.from) {
		got.Held += max(ended.Sub(r.from), 0)
		return
	}
	got.Calls++
	got.Held += ended.Sub(began)
	if passed {
		got.Passed++
		got.Tokens += call.Tokens
	}
}
