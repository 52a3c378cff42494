package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
)

const (
	overridesEach metric = "µs for each override"
	p99OfChecks   metric = "p99 of checks, ms"
	slowestCheck  metric = "slowest check, ms"

	// singleCallers is how many single calls are in flight, as from a script with a pool of workers.
	singleCallers = 16
	// afterSync is long enough for the owners to move the buckets, which checks must not notice either.
	afterSync = 3 * time.Second
	// largePolicyBytes is near the largest policy.
	largePolicyBytes = 870_000
)

// strictlyLogged commits every check before it answers, so whatever holds up the log shows in its checks.
var strictlyLogged = cluster.Limit{Name: "user", Count: 1000, Period: 24 * time.Hour, Burst: 1000, Allowance: "0"}

var overrideTargets = []target{
	{"Overrides from a file, against single calls", overridesEach, "varco3/sync", atMost, 1.0 / 20, "varco3/set"},
	{"Checks during a sync, against those before", p99OfChecks, "varco3/sync", atMost, 3, "varco3/sync/before"},
	// A tenth of the wait after which a check is answered without its owner.
	{"Checks during a sync", slowestCheck, "varco3/sync", under, 40, ""},
	{"Checks while a large policy is applied", slowestCheck, "varco3/policy", under, 40, ""},
}

func (b *bench) overrideRows() []row {
	spec := cluster.Spec{System: cluster.Varco, Size: 3, Limit: strictlyLogged}
	return chosen(&b.options, []row{newRow(spec, "set"), newRow(spec, "sync"), newRow(spec, "policy")})
}

func (b *bench) overrides(ctx context.Context) {
	t := table{
		title: "Overrides in bulk",
		about: fmt.Sprintf("Each subject has a bucket in use, and gets another rate: by single calls, %d at a time, or from one file. "+
			"In `policy`, a policy of %d KB is applied instead. "+
			"Meanwhile, and for %v more, one caller makes checks that each wait for a commit. None may be denied or degraded.", singleCallers, largePolicyBytes/1000, afterSync),
		columns: []string{"Row", "Changes", "Seconds", "µs for each", "p99 of checks before, ms", "p99 meanwhile, ms", "Slowest before, ms", "Slowest meanwhile, ms"},
	}
	for _, r := range b.overrideRows() {
		b.say("%s", r.name)
		b.on(ctx, r, func(ctx context.Context, c *cluster.Cluster) error { return b.runOverrides(ctx, c, r, &t) })
	}
	t.print(b.out)
	b.printTargets(overrideTargets, "For overrides in bulk.")
}

func (b *bench) runOverrides(ctx context.Context, c *cluster.Cluster, r row, t *table) error {
	const rate = "2000/day"
	subjects, full := b.buckets/10, 2*c.Limit.Burst
	fillers, err := c.Dial(ctx, cluster.Batch, c.Limit, inFlight)
	if err != nil {
		return err
	}
	fill := load.Plan{PerCall: cluster.Batch.PerCall(), Subjects: subjects, InOrder: true, Checks: int64(subjects)}
	if err := load.Run(ctx, fillers, fill).AllAllowed(full); err != nil {
		return fmt.Errorf("filling: %w", err)
	}
	checker, err := c.Dial(ctx, cluster.Unary, c.Limit, 1)
	if err != nil {
		return err
	}
	admin, err := c.DialOverrides(ctx, c.Nodes[0])
	if err != nil {
		return err
	}
	change := func() error { return setEach(ctx, admin, subjects, rate) }
	changes := subjects
	switch r.name {
	case "varco3/sync":
		file := admin.File(subjects, rate)
		change = func() error { return syncAll(ctx, admin, file, subjects) }
	case "varco3/policy":
		source := c.LargePolicy(largePolicyBytes)
		change, changes = func() error { return admin.Apply(ctx, source) }, 1
	}

	before := load.Run(ctx, checker, load.Plan{PerCall: 1, Subjects: subjects, Duration: b.duration})
	checking, stop := context.WithCancel(ctx)
	defer stop()
	checked := make(chan *load.Result, 1)
	go func() {
		checked <- load.Run(checking, checker, load.Plan{PerCall: 1, Subjects: subjects, Duration: time.Hour})
	}()
	began := time.Now()
	if err := change(); err != nil {
		return err
	}
	took := time.Since(began)
	time.AfterFunc(afterSync, stop)
	during := <-checked
	if during.Failed == 0 {
		during.Err = nil // It was only stopped.
	}
	if err := errors.Join(before.AllAllowed(full), during.AllAllowed(full)); err != nil {
		return err
	}

	millis := func(r *load.Result, q float64) float64 { return micros(r.Latency.Quantile(q)) / 1000 }
	s := sample{overridesEach: micros(took) / float64(changes), p99OfChecks: millis(during, 0.99), slowestCheck: millis(during, 1)}
	b.figures[r.name], b.figures[r.name+"/before"] = []sample{s}, []sample{{p99OfChecks: millis(before, 0.99)}}
	t.add(r.name, count(int64(changes)), figure(took.Seconds()), figure(s[overridesEach]),
		figure(millis(before, 0.99)), figure(s[p99OfChecks]), figure(millis(before, 1)), figure(s[slowestCheck]))
	return nil
}

func setEach(ctx context.Context, admin *cluster.Overrides, subjects int, rate string) error {
	var next atomic.Int64
	var callers sync.WaitGroup
	failures := make([]error, singleCallers)
	for i := range failures {
		callers.Go(func() {
			for s := next.Add(1) - 1; s < int64(subjects) && failures[i] == nil; s = next.Add(1) - 1 {
				failures[i] = admin.Set(ctx, load.Subject(s), rate)
			}
		})
	}
	callers.Wait()
	return errors.Join(failures...)
}

func syncAll(ctx context.Context, admin *cluster.Overrides, file []byte, subjects int) error {
	changed, err := admin.Sync(ctx, file)
	if err == nil && changed != subjects {
		return fmt.Errorf("the sync changed %d overrides, not %d", changed, subjects)
	}
	return err
}
