package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/test/bench/internal/cluster"
)

// Both are for one call, on one node.
const (
	toDisk  metric = "bytes to disk"
	written metric = "bytes written"
)

const (
	// changes is how many of each kind are measured, one at a time.
	changes = 200
	// turn is how many go to new buckets, and then to the large one. They take turns because what a
	// write costs depends on where in the log's file it falls.
	turn = 10
	// logEntries is how many a large sliding log has before them.
	logEntries = 1400
)

// Nothing refills within a run, so every answer is known beforehand. Each waits for its commit.
var (
	tokenQuota = cluster.Limit{Name: "user", Count: 1, Period: 24 * time.Hour, Burst: 1_000_000, Allowance: "0", Unit: "tokens"}
	dailyLog   = cluster.Limit{Name: "user", Count: 2000, Period: 24 * time.Hour, Allowance: "0", Log: true}
)

func writtenTargets() (all []target) {
	for _, call := range []string{"reserve", "extend", "settle", "check", "charge"} {
		for _, m := range []metric{toDisk, written} {
			all = append(all, target{"One " + call + " on a large bucket", m, call + "/large", atMost, 2, call + "/new"})
		}
	}
	return all
}

// A writtenRow is one kind of list. Its first step adds an item to a bucket, and any others change that item.
type writtenRow struct {
	row
	items int
	steps []writtenStep
}

type writtenStep struct {
	name string
	do   func(*item, context.Context) error
}

func (b *bench) writtenRows() []writtenRow {
	on := func(l cluster.Limit, work string) row {
		return newRow(cluster.Spec{System: cluster.Varco, Size: 3, Limit: l}, work)
	}
	return chosen(&b.options, []writtenRow{
		{on(tokenQuota, "holds"), b.holds - changes, []writtenStep{{"reserve", (*item).reserve}, {"extend", (*item).extend}, {"settle", (*item).settle}}},
		{on(dailyLog, "log"), logEntries, []writtenStep{{"check", (*item).check}}},
		{on(tokenQuota, "receipts"), b.holds - changes, []writtenStep{{"charge", (*item).charge}}},
	})
}

func (b *bench) written(ctx context.Context) {
	t := table{
		title: "Bytes written",
		about: fmt.Sprintf("What one call makes a node write, as the mean of three nodes and %d calls, made one at a time. "+
			"They go each to a new bucket, or all to one that already has many items: holds, log entries or charges with an id. "+
			"Bytes to disk are in the kernel's pages. Bytes written are exact, and include the network. "+
			"Afterwards every node crashes, and the large bucket must have exactly what it had.", changes),
		columns: []string{"Row", "Call", "Items", "To disk: new", "To disk: large", "Written: new", "Written: large"},
	}
	for _, r := range b.writtenRows() {
		b.say("%s", r.name)
		b.on(ctx, r.row, func(ctx context.Context, c *cluster.Cluster) error { return b.runWritten(ctx, c, r) })
		for _, step := range r.steps {
			of := func(size string, m metric) string { return figure(b.figures.median(step.name+"/"+size, m)) }
			t.add(r.name, step.name, count(int64(r.items)), of("new", toDisk), of("large", toDisk), of("new", written), of("large", written))
		}
	}
	t.print(b.out)
	if len(t.rows) > 0 {
		b.printTargets(writtenTargets(), "A change costs its own size, however large its bucket.")
	}
}

func (b *bench) runWritten(ctx context.Context, c *cluster.Cluster, r writtenRow) error {
	varco, err := client.New(client.Config{Addrs: c.Addrs()})
	if err != nil {
		return err
	}
	defer varco.Close()
	nth := func(subject string, n int) *item {
		return &item{varco: varco, limit: c.Limit, subject: subject, number: n}
	}

	const large = "large"
	if err := fill(r.items, func(n int) error { return r.steps[0].do(nth(large, n).unordered(), ctx) }); err != nil {
		return fmt.Errorf("filling: %w", err)
	}
	items := map[string][]*item{}
	for i := range changes {
		items["new"] = append(items["new"], nth(strconv.Itoa(i), 1))
		items[large] = append(items[large], nth(large, r.items+1+i))
	}
	for _, step := range r.steps {
		samples := map[string]sample{"new": {}, large: {}}
		for i := 0; i < changes; i += turn {
			for size, s := range samples {
				if err := addWritten(ctx, c, step, items[size][i:i+turn], s); err != nil {
					return fmt.Errorf("%s on a %s bucket: %w", step.name, size, err)
				}
			}
		}
		for size, s := range samples {
			b.figures[step.name+"/"+size] = []sample{s}
		}
	}
	return outlives(ctx, c, nth(large, r.items+changes))
}

// fill calls add with each number from 1 to n, several at a time.
func fill(n int, add func(int) error) error {
	const callers = 16
	failures := make([]error, callers)
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for i := 1 + caller; i <= n && failures[caller] == nil; i += callers {
				failures[caller] = add(i)
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

// addWritten takes some items through a step, and adds their share of its means to s.
func addWritten(ctx context.Context, c *cluster.Cluster, step writtenStep, items []*item, s sample) error {
	before, err := c.Written()
	if err != nil {
		return err
	}
	for _, it := range items {
		if err := step.do(it, ctx); err != nil {
			return err
		}
	}
	after, err := c.Written()
	calls := float64(changes * len(c.Nodes))
	s[toDisk] += float64(after.Disk-before.Disk) / calls
	s[written] += float64(after.All-before.All) / calls
	return err
}

// outlives proves that what was written is enough: after every node has crashed, the bucket of an
// item still has that item and all before it.
func outlives(ctx context.Context, c *cluster.Cluster, last *item) error {
	for _, n := range slices.Clone(c.Nodes) {
		if err := c.Crash(ctx, n); err != nil {
			return err
		}
	}
	varco, err := client.New(client.Config{Addrs: c.Addrs()})
	if err != nil {
		return err
	}
	defer varco.Close()
	s, err := varco.Limits(ctx, last.request())
	if err := last.verify(client.Decision{Allowed: s.Allowed, Degraded: s.Degraded, Limits: s.Limits}, err); err != nil {
		return fmt.Errorf("after the crashes: %w", err)
	}
	return nil
}

// An item takes one unit of a subject's bucket.
type item struct {
	varco   *client.Client
	limit   cluster.Limit
	subject string
	// number is its place in the bucket, from 1. anyPlace says that it races others for that.
	number      int
	anyPlace    bool
	reservation client.Reservation
}

func (it *item) unordered() *item {
	it.anyPlace = true
	return it
}

func (it *item) request() client.Request {
	r := client.Request{Attributes: []client.Attribute{{Name: it.limit.Name, Value: it.subject}}}
	if it.limit.Unit != "" {
		r.Units = []client.Amount{{Unit: it.limit.Unit, Count: 1}}
	}
	return r
}

func (it *item) verify(d client.Decision, err error) error {
	switch {
	case err != nil:
		return err
	case !d.Allowed || d.Degraded || len(d.Limits) != 1:
		return fmt.Errorf("item %d was answered %+v", it.number, d)
	case !it.anyPlace && d.Limits[0].Remaining != d.Limits[0].Capacity-int64(it.number):
		return fmt.Errorf("item %d left %d of %d", it.number, d.Limits[0].Remaining, d.Limits[0].Capacity)
	}
	return nil
}

func (it *item) verifyAmendment(a client.Amendment, err error) error {
	if err == nil && (!a.Changed || a.Degraded) {
		return fmt.Errorf("the amendment of item %d was answered %+v", it.number, a)
	}
	return err
}

func (it *item) check(ctx context.Context) error { return it.verify(it.varco.Check(ctx, it.request())) }

func (it *item) charge(ctx context.Context) error {
	return it.verify(it.varco.ChargeOnce(ctx, strconv.Itoa(it.number), it.request()))
}

func (it *item) reserve(ctx context.Context) error {
	d, err := it.varco.Reserve(ctx, it.request(), time.Hour)
	it.reservation = d.Reservation
	return it.verify(d, err)
}

// extend moves the hold from the end of its list to the start.
func (it *item) extend(ctx context.Context) error {
	return it.verifyAmendment(it.varco.Extend(ctx, it.reservation, 30*time.Minute))
}

func (it *item) settle(ctx context.Context) error {
	return it.verifyAmendment(it.varco.Settle(ctx, it.reservation))
}
