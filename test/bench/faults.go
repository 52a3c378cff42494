package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
)

const faultSubjects = 300

var hourly = cluster.Limit{Name: "user", Count: 100, Period: time.Hour, Burst: 100}

// A fault befalls a cluster whose subjects are all exhausted.
type fault func(context.Context, *cluster.Cluster) error

type faultRow struct {
	row
	fault fault
}

func (b *bench) faultRows() (rows []faultRow) {
	add := func(work string, room int, f fault) {
		for _, s := range []cluster.System{cluster.Varco, cluster.Gubernator} {
			rows = append(rows, faultRow{newRow(cluster.Spec{System: s, Size: 3, Limit: hourly, Room: room, Gossip: true}, work), f})
		}
	}
	add("kill", 0, func(_ context.Context, c *cluster.Cluster) error {
		c.Kill(c.Nodes[0])
		return nil
	})
	add("grow", 0, func(ctx context.Context, c *cluster.Cluster) error { return c.Grow(ctx) })
	add("restart", 0, restartEach)
	add("crowd", b.crowdedRoom(), crowd)
	return chosen(&b.options, rows)
}

// crowdedRoom is by default 50,000, which is also the default size of Gubernator's cache.
func (b *bench) crowdedRoom() int { return b.buckets / 20 }

func restartEach(ctx context.Context, c *cluster.Cluster) error {
	for _, n := range slices.Clone(c.Nodes) {
		if err := c.Restart(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

// crowd brings half as many strangers again as all the nodes have room for.
func crowd(ctx context.Context, c *cluster.Cluster) error {
	callers, err := c.Dial(ctx, cluster.Batch, cluster.Audit, inFlight)
	if err != nil {
		return err
	}
	strangers := c.Room * c.Size * 3 / 2
	return load.Run(ctx, callers, load.Plan{PerCall: cluster.Batch.PerCall(), Subjects: strangers, InOrder: true, Checks: int64(strangers)}).Err
}

func (b *bench) faults(ctx context.Context) {
	t := table{
		title: "Faults",
		about: fmt.Sprintf("Three nodes; %d subjects exhausted at 100/hour. After the fault they keep asking until every check is denied by its owner again. "+
			"`kill` is kill -9 of one node, `grow` adds a fourth, and `restart` stops and starts each in turn. "+
			"In `crowd` each node has room for %s buckets, and more strangers come by than fit. "+
			"What the subjects earned by refill in the meantime is theirs, and is left out of the first column.",
			faultSubjects, figure(float64(b.crowdedRoom()))),
		columns: []string{"Row", "Admitted beyond the limit", "Admitted", "Earned", "Checks failed", "Degraded", "For, s"},
	}
	for _, r := range b.faultRows() {
		b.say("%s", r.name)
		b.on(ctx, r.row, func(ctx context.Context, c *cluster.Cluster) error { return b.runFault(ctx, c, r, &t) })
	}
	t.print(b.out)
}

func (b *bench) runFault(ctx context.Context, c *cluster.Cluster, r faultRow, t *table) error {
	start, full := time.Now(), faultSubjects*hourly.Burst
	before, err := exhaust(ctx, c, 0)
	if err != nil {
		return err
	}
	if before.Allowed < full || before.Allowed > full+faultSubjects*hourly.Refill(time.Since(start)) || before.lasted > 0 {
		return fmt.Errorf("before the fault it should admit %d, with no check failed or degraded: %+v", full, before.Tally)
	}
	if err := checkSpread(ctx, c); err != nil {
		return err
	}
	if err := r.fault(ctx, c); err != nil {
		return err
	}
	after, err := exhaust(ctx, c, b.recovery)
	if err != nil {
		return err
	}

	admitted, earned := before.Allowed+after.Allowed-full, faultSubjects*hourly.Refill(time.Since(start))
	share := func(n int64) string { return fmt.Sprintf("%.0f%%", 100*float64(n)/float64(max(after.disturbed, 1))) }
	lasted := figure(after.lasted.Seconds())
	if !after.recovered {
		lasted = "over " + lasted
	}
	beyond := max(admitted-earned, 0)
	t.add(r.name, count(beyond), count(admitted), count(earned), share(after.Failed), share(after.Degraded), lasted)
	// Varco promises none, but for a share on each node that serves from a lease.
	leased := min(after.Degraded, int64(len(c.Nodes))*faultSubjects*(hourly.Burst/int64(c.Size)+1))
	if c.System == cluster.Varco && beyond > leased {
		return fmt.Errorf("it admitted %d checks of exhausted subjects", beyond)
	}
	return nil
}

// episode is a time of asking for exhausted subjects.
type episode struct {
	load.Tally
	disturbed int64         // checks in the sweeps in which any failed or was degraded
	lasted    time.Duration // until the end of the last of those
	recovered bool
}

// exhaust sweeps over the subjects, through every node, until a sweep is cleanly
// denied. Past patience, it ends with any sweep that admits nothing.
func exhaust(ctx context.Context, c *cluster.Cluster, patience time.Duration) (e episode, err error) {
	const pause = 20 * time.Millisecond
	ctx, hangUp := context.WithTimeout(ctx, patience+time.Minute)
	defer hangUp()
	callers, err := c.Dial(ctx, cluster.Batch, c.Limit, len(c.Nodes))
	if err != nil {
		return e, err
	}
	plan := load.Plan{PerCall: faultSubjects, Subjects: faultSubjects, InOrder: true, Checks: faultSubjects}
	for start := time.Now(); ctx.Err() == nil; {
		var sweep load.Tally
		for i := range callers {
			sweep.Add(load.Run(ctx, callers[i:i+1], plan).Tally)
		}
		e.Add(sweep)
		if e.recovered = sweep.Failed+sweep.Degraded == 0; !e.recovered {
			e.disturbed, e.lasted = e.disturbed+sweep.Checks(), time.Since(start)
			time.Sleep(pause)
		}
		if sweep.Allowed == 0 && (e.recovered || e.lasted > patience) {
			break
		}
	}
	return e, ctx.Err()
}
