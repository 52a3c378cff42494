package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
)

// roundTrip is the distance between any two regions.
const roundTrip = 20 * time.Millisecond

// regionNames begins with the home of every shared limit.
var regionNames = []string{"roma", "milano", "napoli"}

var (
	// cold gives no blocks, and commits nothing for a subject that is seldom seen.
	cold = cluster.Limit{Name: "cold", Count: 1_000_000, Period: time.Hour, Burst: 1_000_000, Allowance: "63", Home: regionNames[0]}
	// budget has the default allowance, and over three times the rate that is asked of it.
	budget = cluster.Limit{Name: "budget", Count: 20_000, Period: time.Second, Burst: 20_000, Home: regionNames[0]}
	// ledger commits every admission before its answer, and takes a minute to refill one.
	ledger = cluster.Limit{Name: "ledger", Count: 1, Period: time.Minute, Burst: 1_000_000, Allowance: "0", Home: regionNames[0]}
	// sharedAudit is small enough to run out of.
	sharedAudit = cluster.Limit{Name: "plan", Count: 5, Period: 24 * time.Hour, Burst: 5, Home: regionNames[0]}
)

// The two places where regional limits are measured.
const (
	alone = "alone"
	among = "among three"
)

var regionTargets = []target{
	{"Regional limit, 64 calls in flight", cpu, among + "/unary", atMost, 1.05, alone + "/unary"},
	{"Regional limit, 64 calls in flight", throughput, among + "/unary", atLeast, 0.95, alone + "/unary"},
	{"Regional limit, one call in flight", p50, among + "/single", atMost, 1.05, alone + "/single"},
	{"Hot shared subject, 1,000/s on each node", uncrossed, pacedRow(1000), atLeast, 95, ""},
	{"Hot shared subject, 100/s on each node", uncrossed, pacedRow(100), atLeast, 95, ""},
	{"A record on every node of the other regions", p99, everyReplica, under, 100_000, ""},
}

func (b *bench) regionRows() []row {
	return chosen(&b.options, []row{newRow(cluster.Spec{System: cluster.Varco, Size: 3, Limit: ordinary}, "regions")})
}

// world is three regions, and beside them one that knows of no other.
type world struct {
	home, lone *cluster.Cluster
	abroad     []*cluster.Cluster
}

func (b *bench) regions(ctx context.Context) {
	for _, r := range b.regionRows() {
		b.note(r, b.runRegions(ctx, r.spec))
	}
}

func (b *bench) runRegions(ctx context.Context, spec cluster.Spec) error {
	const patience = 30 * time.Minute
	ctx, hangUp := context.WithTimeout(ctx, patience)
	defer hangUp()
	b.say("starting the regions")
	three, err := b.workshop.StartRegions(ctx, spec, regionNames, roundTrip, cold, budget, ledger, sharedAudit)
	if err != nil {
		return err
	}
	defer three.Close()
	one, err := b.workshop.StartRegions(ctx, spec, []string{alone}, roundTrip)
	if err != nil {
		return err
	}
	defer one.Close()

	w := &world{home: three.Clusters[0], abroad: three.Clusters[1:], lone: one.Clusters[0]}
	for _, step := range []func(context.Context, *world) error{auditRegions, b.distance, b.regional, b.hotShared, b.visibility} {
		if err := step(ctx, w); err != nil {
			return err
		}
	}
	b.printTargets(regionTargets, "Five percent is left for noise between two clusters that are equally fast.")
	return nil
}

// dialEach returns one caller for each node of some regions.
func dialEach(ctx context.Context, l cluster.Limit, regions ...*cluster.Cluster) (all []load.Caller, _ error) {
	for _, c := range regions {
		callers, err := c.Dial(ctx, cluster.Unary, l, len(c.Nodes))
		if err != nil {
			return nil, err
		}
		all = append(all, callers...)
	}
	return all, nil
}

// auditRegions proves that each region counts a regional limit, and all together a shared one.
func auditRegions(ctx context.Context, w *world) error {
	all := append([]*cluster.Cluster{w.home}, w.abroad...)
	for _, c := range append(all, w.lone) {
		if err := audit(ctx, c, cluster.Unary, 0); err != nil {
			return err
		}
	}
	callers, err := dialEach(ctx, sharedAudit, all...)
	if err != nil {
		return err
	}
	result := load.Run(ctx, []load.Caller{&inTurn{callers: callers}}, load.Plan{PerCall: 1, Subjects: 1, Checks: int64(2 * len(callers))})
	if result.Err == nil && result.Allowed != sharedAudit.Burst {
		return fmt.Errorf("audit: the regions together allowed %d under a limit of %d", result.Allowed, sharedAudit.Burst)
	}
	return result.Err
}

// distance proves the round trip, with checks that must cross and checks that need not.
func (b *bench) distance(ctx context.Context, w *world) error {
	t := table{
		title: "Distance",
		about: fmt.Sprintf("Three regions of three nodes, and a fourth that knows of no other. All that the nodes say to each other passes a relay "+
			"in this process, which adds %v of round trip between regions and no delay within one. Here, one call in flight on cold subjects whose home is %s.",
			roundTrip, regionNames[0]),
		columns: []string{"Asked in", "Checks", "Least, ms", "p50, ms", "p99, ms"},
	}
	for i, c := range append([]*cluster.Cluster{w.home}, w.abroad...) {
		callers, err := dialEach(ctx, cold, c)
		if err != nil {
			return err
		}
		result := load.Run(ctx, []load.Caller{&inTurn{callers: callers}}, load.Plan{PerCall: 1, Subjects: speedSubjects, Duration: b.duration})
		if err := result.AllAllowed(cold.Burst); err != nil {
			return fmt.Errorf("cold checks in %s: %w", regionNames[i], err)
		}
		if near := result.Latency.Under(roundTrip); c != w.home && near > 0 {
			return fmt.Errorf("%d checks in %s took less than the round trip to their home", near, regionNames[i])
		}
		t.add(regionNames[i], count(result.Allowed), millis(result.Latency.Quantile(0)), millis(result.Latency.Quantile(0.5)), millis(result.Latency.Quantile(0.99)))
	}
	t.print(b.out)
	return nil
}

func millis(d time.Duration) string { return figure(micros(d) / 1000) }

// regional loads a region that has neighbours and one that has none, in turns. All four run
// throughout, so the idle ones, which would have machines of their own, weigh on both alike.
func (b *bench) regional(ctx context.Context, w *world) error {
	type run struct {
		speedRow
		cluster *cluster.Cluster
	}
	var runs []run
	for _, shape := range []traffic{{"unary", cluster.Unary, inFlight, speedSubjects}, {"single", cluster.Unary, 1, speedSubjects}} {
		runs = append(runs,
			run{speedRow{row{name: alone + "/" + shape.work}, shape}, w.lone},
			run{speedRow{row{name: among + "/" + shape.work}, shape}, w.abroad[0]})
	}
	rounds, order := 2*b.rounds, slices.Clone(runs)
	for round := range rounds {
		b.say("round %d of %d", round+1, rounds)
		for i, r := range order {
			if err := b.runSpeed(ctx, r.cluster, r.speedRow, load.Subject(1+round*len(order)+i)); err != nil {
				return errors.Join(errors.New(r.name), err)
			}
		}
		slices.Reverse(order)
	}
	t := table{
		title: "Regional limits",
		about: fmt.Sprintf("The median of %d runs of %v, taken in turns, over unary gRPC on %s subjects. `unary` has %d calls in flight, and `single` one. "+
			"CPU is that of the region's three nodes, per decision.", rounds, b.duration, figure(speedSubjects), inFlight),
		columns: []string{"Region", "CPU, µs", "Decisions/s", "Least to most", "p50, µs", "p99, µs"},
	}
	for _, r := range runs {
		median, all := func(m metric) string { return figure(b.figures.median(r.name, m)) }, b.figures.all(r.name, throughput)
		t.add(r.name, median(cpu), median(throughput), figure(slices.Min(all))+" to "+figure(slices.Max(all)), median(p50), median(p99))
	}
	t.print(b.out)
	return nil
}
