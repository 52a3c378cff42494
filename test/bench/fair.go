package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/internal/tenants"
)

const (
	activeTenants = 10_000
	// A case must outlast its slots' two seconds several times over, so it runs for so many
	// times -warm-up and -duration.
	fairWarmUps, fairDurations = 13, 6
)

// undrainable admits every check, and repays so little that each tenant stays in debt.
var undrainable = cluster.Limit{Name: "tenant", Count: 1, Period: time.Second, Burst: 1e12, Allowance: "1000000000"}

var fairTargets = []target{
	{"10,000 active tenants, against a bucket for each", cpu, "varco3/fair/tenants", atMost, 2, "varco3/fair/plain"},
}

// fairRow is a way of calling, or with no cases one side of the cost.
type fairRow struct {
	row
	cases []tenants.Case
}

func (b *bench) fairRows() []fairRow {
	spec := cluster.Spec{System: cluster.Varco, Size: 3, Limit: undrainable}
	interactive := tenants.Interactive("interactive")
	cases := slices.Concat(tenants.Tokens("tokens", 0), tenants.Slots("slots"))
	waiting := func(n int) (all []tenants.Case) {
		for _, c := range append(slices.Clone(cases), interactive.WithBatch()) {
			if n == 1 || len(c.Tenants) > 2 { // With one greedy tenant there is nothing to mix.
				all = append(all, c.Waiting(n))
			}
		}
		return append(all, interactive)
	}
	shared := spec
	shared.Limit.Fair = true
	return chosen(&b.options, []fairRow{
		{newRow(spec, "fair/polling"), append(slices.Clone(cases), interactive.WithBatch(), interactive)},
		{newRow(spec, "fair/waiting"), waiting(1)},
		{newRow(spec, "fair/mixed"), waiting(2)},
		{row: newRow(spec, "fair/plain")},
		{row: newRow(shared, "fair/tenants")},
	})
}

func (b *bench) fair(ctx context.Context) {
	t := table{
		title: "Fair shares",
		about: fmt.Sprintf("One tenant alone, and a modest one beside 1, 3 and 20 greedy ones, on a token bucket and on 200 slots. "+
			"In `wait1` every greedy tenant waits, and in `wait2` every other one. The targets are %v used, %v of the modest calls, "+
			"Jain's index of %v, and interactive calls within %v of what they get without batch work.",
			tenants.MinUsed, tenants.MinModest, tenants.MinJain, tenants.MaxBatchCosts),
		columns: []string{"Case", "Used", "Modest calls passed", "Jain's index", "Interactive, against no batch", "Verdict"},
	}
	for _, r := range b.fairRows() {
		b.say("%s", r.name)
		b.on(ctx, r.row, func(ctx context.Context, c *cluster.Cluster) error {
			if r.cases == nil {
				return b.costOfTenants(ctx, c, r.name)
			}
			return b.playCases(ctx, c, r.cases, &t)
		})
	}
	t.print(b.out)
	b.printTargets(fairTargets, "For fair shares, at 100 checks a call.")
}

// playCases plays them all at once, each on a limit of its own.
func (b *bench) playCases(ctx context.Context, c *cluster.Cluster, cases []tenants.Case, t *table) error {
	limiter, err := c.Share(ctx, cases)
	if err != nil {
		return err
	}
	results, failures := make([]*tenants.Result, len(cases)), make([]error, len(cases))
	var playing sync.WaitGroup
	for i, played := range cases {
		playing.Go(func() {
			results[i], failures[i] = played.Run(ctx, limiter, 1, fairWarmUps*b.warmUp, fairDurations*b.duration)
		})
	}
	playing.Wait()
	// The last case is the one before it without its batch work.
	withoutBatch, results := results[len(cases)-1], results[:len(cases)-1]
	part := func(v float64) string { return strings.Replace(fmt.Sprintf("%.4f", v), "NaN", "–", 1) }
	for i, r := range results {
		verdict, kept := met, math.NaN()
		if i == len(results)-1 {
			kept = r.Interactive() / withoutBatch.Interactive()
		}
		if len(r.Misses()) > 0 || math.Abs(kept-1) > tenants.MaxBatchCosts {
			verdict = missed
		}
		t.add(r.Case.Name, part(r.Used()), part(r.Modest()), part(r.Jain()), part(kept), string(verdict))
	}
	return errors.Join(failures...)
}

func (b *bench) costOfTenants(ctx context.Context, c *cluster.Cluster, name string) error {
	callers, err := c.Dial(ctx, cluster.Batch, c.Limit, inFlight)
	if err != nil {
		return err
	}
	plan := load.Plan{PerCall: cluster.Batch.PerCall(), Subjects: activeTenants, InOrder: true, Checks: activeTenants}
	if err := load.Run(ctx, callers, plan).AllAllowed(c.Limit.Burst); err != nil {
		return fmt.Errorf("filling: %w", err)
	}
	plan.InOrder, plan.Checks, plan.Duration = false, 0, b.duration
	for range b.rounds {
		s, err := b.measure(ctx, c, name, callers, plan)
		if err != nil {
			return err
		}
		b.figures[name] = append(b.figures[name], s)
	}
	return nil
}
