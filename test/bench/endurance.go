package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
)

const (
	// faultEvery leaves a region time to heal, and to be measured in good health.
	faultEvery = 20 * time.Second
	// frozenFor is long enough for a node to lose its term and its partitions.
	frozenFor = 3 * time.Second

	// heavySubjects ask for twice their limit between them, at heavyPerSecond.
	heavySubjects, heavyPerSecond = 100, 3000
	reservesPerSecond             = 200
	// strangers is more subjects than any run gets round to.
	strangers = 1 << 40
)

// held is for the reservations. Those that a fault keeps from being settled run out.
var held = cluster.Limit{Name: "holder", Count: 15, Period: time.Second, Burst: 10, Unit: "tokens"}

func (b *bench) enduranceRows() []row {
	return chosen(&b.options, []row{newRow(cluster.Spec{System: cluster.Varco, Size: 3, Limit: soaked, Second: held}, "endurance")})
}

func (b *bench) endurance(ctx context.Context) {
	for _, r := range b.enduranceRows() {
		b.say("%s", r.name)
		b.on(ctx, r, b.endure)
	}
}

// endured is what the three loads of an endurance run were told.
type endured struct{ strangers, heavy, reserves *load.Result }

func (b *bench) endure(ctx context.Context, c *cluster.Cluster) error {
	const exhausted load.Subject = 0
	if err := audit(ctx, c, cluster.Unary, exhausted); err != nil {
		return err
	}
	loading, stop := context.WithCancel(ctx)
	defer stop()
	results, err := startLoads(loading, c)
	if err != nil {
		return err
	}
	var sizes footprint
	faults, err := b.injure(ctx, c, &sizes)
	stop()
	told := results()
	if err != nil {
		return err
	}
	b.printEndurance(told, faults, &sizes)

	// Every degraded answer may have been an admission. The rest were the owners'.
	most := heavySubjects * (soaked.Burst + soaked.Refill(told.heavy.Elapsed))
	if byOwners := told.heavy.Allowed - told.heavy.Degraded; byOwners > most || told.heavy.Denied == 0 {
		return fmt.Errorf("the heavy subjects should be held to %d: %+v", most, told.heavy.Tally)
	}
	if told.reserves.Allowed == 0 {
		return fmt.Errorf("no reservation was made and settled: %+v", told.reserves.Tally)
	}
	return stillExhausted(ctx, c, exhausted)
}

// startLoads runs the loads until ctx ends. The function that it returns waits for that.
func startLoads(ctx context.Context, c *cluster.Cluster) (results func() endured, _ error) {
	const callers, forever = 16, 24 * time.Hour
	clients, err := c.Dial(ctx, cluster.Client, c.Limit, inFlight+callers)
	reservers, reserveErr := c.Dial(ctx, cluster.Reserved, held, callers)
	if err := errors.Join(err, reserveErr); err != nil {
		return nil, err
	}
	heavy := func() load.Subject { return load.Subject(strangers + rand.IntN(heavySubjects)) }
	anyone := func() load.Subject { return load.Subject(rand.IntN(strangers)) }
	var told endured
	var loads sync.WaitGroup
	loads.Go(func() {
		told.strangers = load.Run(ctx, clients[:inFlight], load.Plan{PerCall: 1, Subjects: strangers, InOrder: true, Duration: forever})
	})
	loads.Go(func() {
		told.heavy = load.Pace(ctx, [][]load.Caller{clients[inFlight:]}, heavyPerSecond, forever, heavy)
	})
	loads.Go(func() { told.reserves = load.Pace(ctx, [][]load.Caller{reservers}, reservesPerSecond, forever, anyone) })
	return func() endured {
		loads.Wait()
		return told
	}, nil
}

// injure takes the nodes through one fault after another, and samples their size in between. The
// first node is only ever frozen: one that restarts would shed whatever it leaks.
func (b *bench) injure(ctx context.Context, c *cluster.Cluster, sizes *footprint) (faults int, _ error) {
	nodes := slices.Clone(c.Nodes)
	kinds := []func(round int) error{
		func(round int) error { return c.Crash(ctx, nodes[1+round%2]) },
		func(round int) error { return freeze(ctx, c, nodes[round%3]) },
		func(round int) error { return c.Restart(ctx, nodes[2-round%2]) },
	}
	faults = max(int(b.enduring/faultEvery), len(kinds))
	start := time.Now()
	for i := range faults {
		if err := kinds[i%len(kinds)](i / len(kinds)); err != nil {
			return 0, err
		}
		for calm := true; calm && ctx.Err() == nil; {
			time.Sleep(sampleEvery)
			if err := sizes.sample(c, time.Since(start)); err != nil {
				return 0, err
			}
			calm = time.Since(start) < b.enduring*time.Duration(i+1)/time.Duration(faults)
		}
	}
	return faults, ctx.Err()
}

func freeze(ctx context.Context, c *cluster.Cluster, n *cluster.Node) error {
	if err := n.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	time.Sleep(frozenFor)
	if err := n.Signal(syscall.SIGCONT); err != nil {
		return err
	}
	return c.Settle(ctx)
}

// stillExhausted proves that no fault has given an audited subject anything back.
func stillExhausted(ctx context.Context, c *cluster.Cluster, s load.Subject) error {
	callers, err := c.Dial(ctx, cluster.Unary, cluster.Audit, len(c.Nodes))
	if err != nil {
		return err
	}
	var tally load.Tally
	for _, caller := range callers {
		caller.Call([]load.Subject{s}, &tally)
	}
	if tally.Denied != int64(len(callers)) {
		return fmt.Errorf("a subject that was exhausted before the faults should be denied by every node: %+v", tally)
	}
	return nil
}

func (b *bench) printEndurance(told endured, faults int, sizes *footprint) {
	var checks load.Tally
	checks.Add(told.strangers.Tally)
	checks.Add(told.heavy.Tally)
	sizes.print(b.out, "Endurance", fmt.Sprintf("For %s s three nodes went through %d faults: kill -9, a freeze of %v and a clean restart, in turn. "+
		"One node never restarted. Meanwhile they answered %s checks, %s of them degraded, on ever new subjects and on %d heavy ones, "+
		"and %s reservations. %s checks failed.",
		figure(told.strangers.Elapsed.Seconds()), faults, frozenFor, count(checks.Allowed+checks.Denied), count(checks.Degraded), heavySubjects,
		count(told.reserves.Allowed), count(checks.Failed)))
}
