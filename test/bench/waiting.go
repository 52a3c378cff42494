package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/test/bench/internal/cluster"
	"github.com/varco-limiter/varco/test/bench/internal/stats"
)

const (
	p99OfWakes metric = "p99 from free to answered, ms"
	cpuAsleep  metric = "CPU of all nodes, % of a core"

	// refillEvery is long enough for a waiter to be asleep before its unit comes.
	refillEvery = 20 * time.Millisecond
	// arrivalsAtOnce keeps the waiters' arrival from being an overload of its own.
	arrivalsAtOnce = 500
)

var (
	oneSlot  = cluster.Limit{Name: "slot", Count: 1, Slots: true}
	oneToken = cluster.Limit{Name: "token", Count: int64(time.Second / refillEvery), Period: time.Second, Burst: 1, Allowance: "1"}
)

var waitingTargets = []target{
	{"A unit that refills", p99OfWakes, "varco3/refill", under, 10, ""},
	{"A slot that is settled", p99OfWakes, "varco3/slot", under, 10, ""},
	{"Waiters asleep, against none", cpuAsleep, "varco3/asleep", atMost, 1.5, "varco3/asleep/before"},
}

func (b *bench) waitingRows() []row {
	spec := cluster.Spec{System: cluster.Varco, Size: 3, Limit: oneSlot, Second: oneToken}
	return chosen(&b.options, []row{newRow(spec, "refill"), newRow(spec, "slot"), newRow(spec, "asleep")})
}

func (b *bench) waiting(ctx context.Context) {
	wakes := table{
		title: "Waking a waiter",
		about: "From when its unit has refilled, or its slot's settlement is sent, until the Go client has the answer. " +
			"Each subject has another owner. A slot's time includes two commits: the settlement's and the reservation's.",
		columns: []string{"Row", "Waiters", "p50, ms", "p99, ms"},
	}
	asleep := table{
		title:   "Waiters asleep",
		about:   "They wait for one slot, through one Go client. The memory is that of the largest node.",
		columns: []string{"Row", "Waiters", "CPU before, % of a core", "CPU meanwhile, % of a core", "Memory before, MiB", "Memory meanwhile, MiB"},
	}
	for _, r := range b.waitingRows() {
		b.say("%s", r.name)
		b.on(ctx, r, func(ctx context.Context, c *cluster.Cluster) error {
			caller, err := client.New(client.Config{Addrs: c.Addrs()})
			if err != nil {
				return err
			}
			defer caller.Close()
			switch r.name {
			case "varco3/refill":
				return b.timeWakes(ctx, caller, r, &wakes, wakeByRefill)
			case "varco3/slot":
				return b.timeWakes(ctx, caller, r, &wakes, wakeBySettlement)
			}
			return b.runAsleep(ctx, c, caller, r, &asleep)
		})
	}
	wakes.print(b.out)
	asleep.print(b.out)
	b.printTargets(waitingTargets, "For waiting.")
}

func waiterFor(l cluster.Limit, subject string) client.Request {
	return client.Request{Attributes: []client.Attribute{{Name: l.Name, Value: subject}}, Wait: 5 * time.Minute}
}

// served fails unless an owner allowed a call.
func served(d client.Decision, err error) error {
	if err == nil && (!d.Allowed || d.Degraded) {
		return fmt.Errorf("a waiter got %+v", d)
	}
	return err
}

// A waker has one check wait for a fresh subject, and returns how late it was answered.
type waker func(ctx context.Context, caller *client.Client, subject string) (time.Duration, error)

func (b *bench) timeWakes(ctx context.Context, caller *client.Client, r row, t *table, wake waker) error {
	var lateness stats.Histogram
	waiters := max(int64(4*b.duration/refillEvery), 1)
	for i := range waiters {
		late, err := wake(ctx, caller, fmt.Sprint("s", i))
		if err != nil {
			return err
		}
		lateness.Add(late)
	}
	p50, p99 := micros(lateness.Quantile(0.5))/1000, micros(lateness.Quantile(0.99))/1000
	b.figures[r.name] = []sample{{p99OfWakes: p99}}
	t.add(r.name, count(waiters), figure(p50), figure(p99))
	return nil
}

// wakeByRefill counts from before the bucket was emptied, so it errs toward late.
func wakeByRefill(ctx context.Context, caller *client.Client, subject string) (time.Duration, error) {
	request, free := waiterFor(oneToken, subject), time.Now().Add(refillEvery)
	err := errors.Join(served(caller.Check(ctx, request)), served(caller.Check(ctx, request)))
	return time.Since(free), err
}

func wakeBySettlement(ctx context.Context, caller *client.Client, subject string) (time.Duration, error) {
	request := waiterFor(oneSlot, subject)
	holder, err := caller.Reserve(ctx, request, time.Hour)
	if err := served(holder, err); err != nil {
		return 0, err
	}
	var free time.Time
	settled := make(chan error)
	time.AfterFunc(refillEvery, func() {
		free = time.Now()
		_, err := caller.Settle(ctx, holder.Reservation)
		settled <- err
	})
	err = served(caller.Reserve(ctx, request, time.Hour))
	answered := time.Now()
	err = errors.Join(err, <-settled)
	return answered.Sub(free), err
}

func (b *bench) runAsleep(ctx context.Context, c *cluster.Cluster, caller *client.Client, r row, t *table) error {
	request := waiterFor(oneSlot, "scarce")
	holder, err := caller.Reserve(ctx, request, time.Hour)
	if err := served(holder, err); err != nil {
		return err
	}
	cpuBefore, memoryBefore, err := b.idle(c)
	if err != nil {
		return err
	}
	var waiters sync.WaitGroup
	failures := make([]error, b.holds)
	for i := range failures {
		waiters.Go(func() { failures[i] = served(caller.Check(ctx, request)) })
		if arrived := i + 1; arrived%arrivalsAtOnce == 0 || arrived == len(failures) {
			if err := c.AwaitWaiters(ctx, arrived); err != nil {
				return err
			}
		}
	}
	cpu, memory, err := b.idle(c)
	if err != nil {
		return err
	}
	if _, err := caller.Settle(ctx, holder.Reservation); err != nil {
		return err
	}
	waiters.Wait()
	b.figures[r.name], b.figures[r.name+"/before"] = []sample{{cpuAsleep: cpu}}, []sample{{cpuAsleep: cpuBefore}}
	t.add(r.name, count(int64(b.holds)), figure(cpuBefore), figure(cpu), figure(memoryBefore), figure(memory))
	return cmp.Or(failures...)
}

// idle returns the nodes' CPU in percent of a core while nothing is sent, and the largest one's MiB.
func (b *bench) idle(c *cluster.Cluster) (cpu, memory float64, _ error) {
	time.Sleep(b.warmUp)
	before, errBefore := c.Usage()
	began := time.Now()
	time.Sleep(5 * b.duration)
	after, errAfter := c.Usage()
	return 100 * float64(after.CPU-before.CPU) / float64(time.Since(began)), after.Resident.MiB(), errors.Join(errBefore, errAfter)
}
