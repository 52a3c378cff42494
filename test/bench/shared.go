package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/stats"
)

const uncrossed metric = "% without crossing"

func pacedRow(perNode int) string { return count(int64(perNode)) + "/s on each node" }

// hotShared asks for one subject on every node away from its home. The checks go out by the
// clock: callers that waited for each answer would send fewest just when checks cross.
func (b *bench) hotShared(ctx context.Context, w *world) error {
	duration := 4 * b.duration
	t := table{
		title: "A hot shared subject",
		about: fmt.Sprintf("One subject at %d/s whose home is %s, asked at a fixed pace on each of the six nodes elsewhere, for %v from cold. "+
			"The share that did not cross is by the nodes' count of forwarded checks. No check that crosses can be answered within the round trip, "+
			"so the next column bounds it from outside.", budget.Count, regionNames[0], duration),
		columns: []string{"Pace", "Checks", "Without crossing, %", fmt.Sprintf("Within %v, %%", roundTrip), "p50, ms", "p99, ms"},
	}
	forwarded := func() (total float64, _ error) {
		for _, c := range w.abroad {
			count, err := c.Forwarded(ctx)
			if total += count; err != nil {
				return 0, err
			}
		}
		return total, nil
	}
	for i, perNode := range []int{1000, 100} {
		b.say("a hot subject, at %s", pacedRow(perNode))
		nodes, err := dialPools(ctx, budget, w.abroad...)
		if err != nil {
			return err
		}
		before, err := forwarded()
		if err != nil {
			return err
		}
		result := load.Pace(ctx, nodes, perNode, duration, func() load.Subject { return load.Subject(i) })
		after, err := forwarded()
		if err := errors.Join(err, result.AllAllowed(budget.Burst)); err != nil {
			return fmt.Errorf("%s: %w", pacedRow(perNode), err)
		}
		checks, near := float64(result.Allowed), float64(result.Latency.Under(roundTrip))
		if local := checks - (after - before); local < near {
			return fmt.Errorf("the nodes say that they decided %v checks themselves, but %v took less than the round trip", local, near)
		}
		share := 100 * (1 - (after-before)/checks)
		b.figures[pacedRow(perNode)] = []sample{{uncrossed: share}}
		t.add(pacedRow(perNode), count(result.Allowed), figure(share), figure(100*near/checks), millis(result.Latency.Quantile(0.5)), millis(result.Latency.Quantile(0.99)))
	}
	t.print(b.out)
	return nil
}

// dialPools returns, for each node of some regions, callers enough that a paced check seldom
// waits for one.
func dialPools(ctx context.Context, l cluster.Limit, regions ...*cluster.Cluster) (pools [][]load.Caller, _ error) {
	for _, c := range regions {
		callers, err := c.Dial(ctx, cluster.Unary, l, inFlight*len(c.Nodes))
		if err != nil {
			return nil, err
		}
		dealt := make([][]load.Caller, len(c.Nodes))
		for i, caller := range callers {
			dealt[i%len(dealt)] = append(dealt[i%len(dealt)], caller)
		}
		pools = append(pools, dealt...)
	}
	return pools, nil
}

const (
	everyReplica = "every node"
	// lookEvery is the pause between two looks at a replica, which the figures include.
	lookEvery = 2 * time.Millisecond
	// otherCommits is how many other records each node of the home is asked for in a second.
	otherCommits = 50
)

// visibility times how long records take to reach each replica in the other regions. Others are
// committed meanwhile, so that a record finds a digest on its way, and must wait for the next.
func (b *bench) visibility(ctx context.Context, w *world) error {
	b.say("records, on their way to the other regions")
	var replicas []cluster.Replica
	for _, c := range w.abroad {
		some, err := c.Replicas(ctx)
		if replicas = append(replicas, some...); err != nil {
			return err
		}
	}
	callers, err := dialEach(ctx, ledger, w.home)
	if err != nil {
		return err
	}
	pools, err := dialPools(ctx, ledger, w.home)
	if err != nil {
		return err
	}
	duration, others := 18*b.duration, make(chan *load.Result, 1)
	go func() {
		others <- load.Pace(ctx, pools, otherCommits, duration, func() load.Subject { return load.Subject(rand.IntN(speedSubjects)) })
	}()

	var leaders, followers, all stats.Histogram
	records, home := 0, &inTurn{callers: callers}
	for began := time.Now(); records == 0 || time.Since(began) < duration; records++ {
		time.Sleep(rand.N(roundTrip)) // or each would come at the same point between two digests
		took, err := follow(ctx, home, replicas, load.Subject(speedSubjects+records))
		if err != nil {
			return err
		}
		var last time.Duration
		for i, r := range replicas {
			if last = max(last, took[i]); r.Leads {
				leaders.Add(took[i])
			} else {
				followers.Add(took[i])
			}
		}
		all.Add(last)
	}
	if err := (<-others).AllAllowed(ledger.Burst); err != nil {
		return fmt.Errorf("the other commits: %w", err)
	}

	b.figures[everyReplica] = []sample{{p99: micros(all.Quantile(0.99))}}
	t := table{
		title: "A record in the other regions",
		about: fmt.Sprintf("%s records, each timed from before the check that commits it at home until a node elsewhere shows it in its own replica, "+
			"which is read every %v. The home commits %d other records a second meanwhile.", count(int64(records)), lookEvery, otherCommits*len(pools)),
		columns: []string{"Visible on", "p50, ms", "p99, ms", "Most, ms"},
	}
	add := func(name string, h *stats.Histogram) {
		t.add(name, millis(h.Quantile(0.5)), millis(h.Quantile(0.99)), millis(h.Quantile(1)))
	}
	add("a leader", &leaders)
	add("a follower", &followers)
	add(everyReplica, &all)
	t.print(b.out)
	return nil
}

// follow has a fresh subject checked at home, and returns when each replica first showed that.
func follow(ctx context.Context, home load.Caller, replicas []cluster.Replica, s load.Subject) ([]time.Duration, error) {
	const patience = time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began, took, failures := time.Now(), make([]time.Duration, len(replicas)), make([]error, len(replicas))
	var tally load.Tally
	home.Call([]load.Subject{s}, &tally)
	if err := tally.AllAllowed(ledger.Burst); err != nil {
		return nil, fmt.Errorf("a check at home: %w", err)
	}
	var looking sync.WaitGroup
	for i, r := range replicas {
		looking.Go(func() {
			for ; ; time.Sleep(lookEvery) {
				used, err := r.Used(ctx, ledger, s)
				if took[i], failures[i] = time.Since(began), err; err != nil || used > 0 {
					return
				}
			}
		})
	}
	looking.Wait()
	return took, errors.Join(failures...)
}
