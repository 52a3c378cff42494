package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/stats"
)

const (
	slowestPage metric = "slowest page, ms"

	// consoleRefresh is how often an open page asks for its figures.
	consoleRefresh = 2 * time.Second
	// pageLoads is how often each page is timed.
	pageLoads = 5
)

var consoleTargets = []target{
	{"Checks beside an open console", cpu, "varco3/console", atMost, 1.05, "varco3/console/closed"},
	{"Checks beside an open console", p99, "varco3/console", atMost, 1.25, "varco3/console/closed"},
	// A subject's page waits up to twice for a renewal, of 250 ms, to be sure of the latest changes.
	{"Pages, with 1,000 limits", slowestPage, "varco3/console/pages", under, 750, ""},
}

func (b *bench) consoleRows() []row {
	return chosen(&b.options, []row{newRow(cluster.Spec{System: cluster.Varco, Size: 3, Limit: undrainable}, "console")})
}

func (b *bench) console(ctx context.Context) {
	t := table{
		title: "The console",
		about: fmt.Sprintf("%s limits all count by one attribute, and %s subjects have a bucket and usage. Each page is loaded %d times.",
			count(policy.MaxLimits), count(int64(b.buckets/10)), pageLoads),
		columns: []string{"Page", "KiB", "First, ms", "Median, ms"},
	}
	for _, r := range b.consoleRows() {
		b.say("%s", r.name)
		b.on(ctx, r, func(ctx context.Context, c *cluster.Cluster) error {
			if err := b.crowd(ctx, c); err != nil {
				return err
			}
			return errors.Join(b.timePages(ctx, c, r.name, &t), b.checkBesideConsole(ctx, c, r.name))
		})
	}
	t.print(b.out)
	b.printTargets(consoleTargets, fmt.Sprintf("For the console. Runs with the overview refreshed every %v alternate with runs without.", consoleRefresh))
}

func (b *bench) crowd(ctx context.Context, c *cluster.Cluster) error {
	for _, n := range c.Nodes { // A node answers once it has the policy itself.
		admin, err := c.DialOverrides(ctx, n)
		if err != nil {
			return err
		}
		if err := admin.Apply(ctx, c.CrowdedPolicy(policy.MaxLimits)); err != nil {
			return err
		}
	}
	fillers, err := c.Dial(ctx, cluster.Batch, c.Limit, inFlight)
	if err != nil {
		return err
	}
	subjects := b.buckets / 10
	return load.Run(ctx, fillers, load.Plan{PerCall: cluster.Batch.PerCall(), Subjects: subjects, InOrder: true, Checks: int64(subjects)}).AllAllowed(c.Limit.Burst)
}

func (b *bench) timePages(ctx context.Context, c *cluster.Cluster, name string, t *table) error {
	who := fmt.Sprintf("?q=%s%%3D%s", c.Limit.Name, load.Subject(0))
	slowest := 0.0
	for _, p := range []struct{ name, address string }{
		{"Overview", ""}, {"A subject", "subject" + who}, {"Limits", "limits"}, {"A limit", "limit?name=" + c.Limit.Name},
		{"Policy", "policy"}, {"Try a request", "try" + who}, {"Nodes", "nodes"}, {"Changes", "changes" + who},
	} {
		var size int64
		var millis []float64
		for range pageLoads {
			began := time.Now()
			var err error
			if size, err = c.Nodes[0].LoadPage(ctx, p.address); err != nil {
				return err
			}
			millis = append(millis, micros(time.Since(began))/1000)
		}
		first := millis[0]
		slowest = max(slowest, stats.Median(millis))
		t.add(p.name, count(size>>10), figure(first), figure(stats.Median(millis)))
	}
	b.figures[name+"/pages"] = []sample{{slowestPage: slowest}}
	return nil
}

func (b *bench) checkBesideConsole(ctx context.Context, c *cluster.Cluster, name string) error {
	callers, err := c.Dial(ctx, cluster.Unary, c.Limit, inFlight)
	if err != nil {
		return err
	}
	plan := load.Plan{PerCall: 1, Subjects: b.buckets / 10, Duration: b.duration}
	for range 2 * b.rounds {
		closed, err := measure(ctx, c, callers, plan)
		if err != nil {
			return err
		}
		measured, watched := make(chan struct{}), make(chan error, 1)
		go func() { watched <- watchOverview(ctx, c.Nodes[0], measured) }()
		open, err := b.measure(ctx, c, name, callers, plan)
		close(measured)
		if err := errors.Join(err, <-watched); err != nil {
			return err
		}
		b.figures[name], b.figures[name+"/closed"] = append(b.figures[name], open), append(b.figures[name+"/closed"], closed)
	}
	return nil
}

// watchOverview asks for what a browser with the overview open does.
func watchOverview(ctx context.Context, n *cluster.Node, stop <-chan struct{}) error {
	for {
		if _, err := n.LoadPage(ctx, ""); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-time.After(consoleRefresh):
		}
	}
}
