package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
)

const speedSubjects = 10_000

var (
	ordinary   = cluster.Limit{Name: "user", Count: 1_000_000, Period: time.Hour, Burst: 1_000_000}
	strict     = cluster.Limit{Name: "user", Count: 1_000_000, Period: time.Hour, Burst: 1_000_000, Allowance: "0"}
	reservable = cluster.Limit{Name: "user", Count: 1_000_000, Period: time.Hour, Burst: 1_000_000, Allowance: "0", Unit: "tokens"}
	hot        = cluster.Limit{Name: "user", Count: 10_000_000, Period: time.Second, Burst: 10_000_000}
)

// traffic is a shape of load.
type traffic struct {
	work               string
	transport          cluster.Transport
	inFlight, subjects int
}

type speedRow struct {
	row
	traffic
}

func (b *bench) speedRows() (rows []speedRow) {
	var (
		unary    = traffic{"unary", cluster.Unary, inFlight, speedSubjects}
		http     = traffic{"http", cluster.HTTP, inFlight, speedSubjects}
		batch    = traffic{"batch", cluster.Batch, inFlight, speedSubjects}
		single   = traffic{"single", cluster.Unary, 1, speedSubjects}
		client   = traffic{"client", cluster.Client, inFlight, speedSubjects}
		reserved = traffic{"reserved", cluster.Reserved, inFlight, speedSubjects}
		blocks   = traffic{"blocks", cluster.ClientBlocks, inFlight, 100}
		// A check from a block never waits, so callers past the cores only queue for one.
		blocksFew = traffic{"blocks-few", cluster.ClientBlocks, 2 * runtime.GOMAXPROCS(0), 100}
	)
	add := func(spec cluster.Spec, shapes ...traffic) {
		for _, t := range shapes {
			rows = append(rows, speedRow{newRow(spec, t.work), t})
		}
	}
	add(cluster.Spec{System: cluster.Floor, Size: 1, Limit: ordinary}, unary, http, batch)
	add(cluster.Spec{System: cluster.Varco, Size: 1, Limit: ordinary}, unary, http, batch)
	add(cluster.Spec{System: cluster.Redis, Size: 1, Limit: ordinary}, unary, batch, single)
	add(cluster.Spec{System: cluster.Floor, Size: 1, Limit: ordinary, Synced: true}, traffic{"strict", cluster.HTTP, inFlight, speedSubjects})
	add(cluster.Spec{System: cluster.Varco, Size: 1, Limit: strict}, traffic{"strict", cluster.HTTP, inFlight, speedSubjects})
	add(cluster.Spec{System: cluster.Redis, Size: 1, Limit: ordinary, Synced: true}, traffic{"strict", cluster.Unary, inFlight, speedSubjects})
	add(cluster.Spec{System: cluster.Gubernator, Size: 1, Limit: ordinary}, unary, http, batch)
	add(cluster.Spec{System: cluster.Varco, Size: 3, Limit: hot}, traffic{"hot", cluster.Unary, inFlight, 1}, blocks, blocksFew)
	add(cluster.Spec{System: cluster.Varco, Size: 3, Limit: ordinary}, unary, http, batch, single, client)
	add(cluster.Spec{System: cluster.Varco, Size: 3, Limit: strict}, traffic{"strict", cluster.Unary, inFlight, speedSubjects})
	add(cluster.Spec{System: cluster.Varco, Size: 3, Limit: reservable}, reserved)
	add(cluster.Spec{System: cluster.Gubernator, Size: 3, Limit: ordinary}, unary, http, batch, single)
	add(cluster.Spec{System: cluster.Gubernator, Size: 3, Limit: ordinary, NoBatching: true}, unary, http, batch, single)
	return chosen(&b.options, rows)
}

// speed runs every row once in each round. Only the cluster under load is running,
// and every other round goes backwards, so that a drifting machine favours nobody.
func (b *bench) speed(ctx context.Context) {
	rows := b.speedRows()
	order := slices.Clone(rows)
	for round := range b.rounds {
		b.say("round %d of %d", round+1, b.rounds)
		for rest := order; len(rest) > 0; {
			same := 1
			for same < len(rest) && rest[same].spec == rest[0].spec {
				same++
			}
			b.on(ctx, rest[0].row, func(ctx context.Context, c *cluster.Cluster) error {
				for i := 0; i < same && ctx.Err() == nil; i++ {
					b.note(rest[i].row, b.runSpeed(ctx, c, rest[i], load.Subject(i)))
				}
				return nil
			})
			rest = rest[same:]
		}
		slices.Reverse(order)
	}
	b.printSpeed(rows)
}

func (b *bench) runSpeed(ctx context.Context, c *cluster.Cluster, r speedRow, audited load.Subject) error {
	const patience = time.Minute
	ctx, hangUp := context.WithTimeout(ctx, blockSteps*b.warmUp+b.duration+patience)
	defer hangUp()
	callers, err := c.Dial(ctx, r.transport, c.Limit, max(r.inFlight, len(c.Nodes)))
	if err != nil {
		return err
	}
	if r.inFlight == 1 {
		callers = []load.Caller{&inTurn{callers: callers}}
	}
	if err := b.warm(ctx, c, r, callers); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	plan := load.Plan{PerCall: r.transport.PerCall(), Subjects: r.subjects, Duration: b.duration}
	s, err := b.measure(ctx, c, r.name, callers, plan)
	if err != nil {
		return err
	}
	if c.System != cluster.Floor {
		if err := audit(ctx, c, r.transport, audited); err != nil {
			return err
		}
	}
	if err := checkSpread(ctx, c); err != nil {
		return err
	}
	b.figures[r.name] = append(b.figures[r.name], s)
	b.say("  %-30s %8s %s %12s %s", r.name, figure(s[cpu]), cpu, figure(s[throughput]), throughput)
	return nil
}

// blockSteps is in how many steps the subjects of blocks are warmed. Few callers
// cannot make them all hot at once, while each check still waits for a node.
const blockSteps = 6

func (b *bench) warm(ctx context.Context, c *cluster.Cluster, r speedRow, callers []load.Caller) error {
	steps := 1
	if r.transport == cluster.ClientBlocks {
		steps = blockSteps
	}
	for step := range steps {
		// Their number doubles, and the last two steps have them all.
		subjects := r.subjects >> max(steps-2-step, 0)
		plan := load.Plan{PerCall: r.transport.PerCall(), Subjects: subjects, InOrder: true, Duration: b.warmUp}
		if err := load.Run(ctx, callers, plan).AllAllowed(c.Limit.Burst); err != nil {
			return err
		}
	}
	return nil
}

// inTurn takes one call at a time to each node in turn.
type inTurn struct {
	callers []load.Caller
	calls   int
}

func (c *inTurn) Call(subjects []load.Subject, t *load.Tally) {
	c.callers[c.calls%len(c.callers)].Call(subjects, t)
	c.calls++
}

func (b *bench) printSpeed(rows []speedRow) {
	t := table{
		title: "Speed",
		about: fmt.Sprintf("The median of %d runs of %v. A row's name has the system and its number of nodes. "+
			"Unless said, %d calls are in flight, on %s subjects at 1000000/hour, and all are allowed. "+
			"CPU is the user and system time of all server processes, per decision; latency is per call; memory is the largest node's. "+
			"Varco paces its garbage collector, so Gubernator and the floor run with GOGC=400.\n\n"+
			"`batch` has 100 checks a call, which for Redis is a pipeline. `single` has one call in flight. "+
			"`strict` has `allowance: 0`, over HTTP on one node, and for Redis `appendfsync always`. `reserved` counts a reserve and its settlement as one. "+
			"`hot` has one subject at 10000000/s. `client` is the Go client, and `blocks` the same with blocks, on 100 subjects at 10000000/s; "+
			"`blocks-few` has two callers for each core.",
			b.rounds, b.duration, inFlight, figure(speedSubjects)),
		columns: []string{"Row", "CPU, µs", "Least to most", "Decisions/s", "p50, µs", "p99, µs", "Memory, MiB", "The load's CPU, µs"},
	}
	for _, r := range rows {
		if runs := b.figures.all(r.name, cpu); len(runs) > 0 {
			median := func(m metric) string { return figure(b.figures.median(r.name, m)) }
			t.add(r.name, median(cpu), figure(slices.Min(runs))+" to "+figure(slices.Max(runs)),
				median(throughput), median(p50), median(p99), median(resident), median(loadCPU))
		}
	}
	t.print(b.out)
}
