package faults

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/test/history"
)

// addWaits adds limits whose clients wait for their turns, beside others that do not.
func (w *workload) addWaits(d dice) {
	add := func(name, per string, a history.Algorithm, period time.Duration, r history.Rule) *limit {
		l := &limit{per: per, subjects: 2, variants: []string{""}, Limit: history.Limit{
			Name: name, Algorithm: a, Period: period, OnPartition: pick(d, history.Lease, history.Lease, history.Deny, history.Allow),
		}}
		w.limits, w.first = append(w.limits, l), append(w.first, r)
		return l
	}
	awaited := add("awaited", "user", pick(d, algorithms...), time.Second, history.Rule{Count: 4, Allowance: pick[int64](d, 0, 2)})
	seats := add("seats", pick(d, "user", "team"), history.Concurrency, 0, history.Rule{Count: 2})
	const patience = 1500 * ms
	w.clients = append(w.clients,
		client{limits: []*limit{awaited}, every: 300 * ms, most: 4, waits: patience, batch: pick(d, 0, 0, 3)},
		client{limits: []*limit{awaited}, every: 300 * ms, most: 1},
		client{limits: []*limit{seats}, every: 700 * ms, most: 1, waits: patience, reserve: true},
		client{limits: []*limit{awaited, seats}, every: time.Second, most: 1, waits: patience, reserve: true})
}

// A served is the answer to one check that waited.
type served struct {
	bucket.Decision
	err error
	at  time.Duration
}

// line has so many checks of one user wait on each of the nodes in turn, in order. It returns a
// function that waits for their answers.
func (c *cluster) line(name string, checks int, on ...*process) (answers func() []served) {
	all := make([]served, checks)
	var waiting sync.WaitGroup
	for i := range all {
		waiting.Go(func() {
			check := bucket.Check{Attributes: user(name), Cost: 1, Wait: bucket.MaxWait}
			all[i].err = on[i%len(on)].Check(context.Background(), &check, &all[i].Decision)
			all[i].at = c.now()
		})
		time.Sleep(10 * ms)
	}
	return func() []served {
		waiting.Wait()
		return all
	}
}

// wantOneASecond fails unless all were served by an owner, in order, and no faster than the limit.
func (c *cluster) wantOneASecond(all []served, within time.Duration) {
	c.t.Helper()
	for i, s := range all {
		if s.err != nil || !s.Allowed || s.Degraded || s.Waited == 0 {
			c.t.Errorf("waiter %d got %+v", i, s)
		}
		if i > 0 && s.at-all[i-1].at < 900*ms {
			c.t.Errorf("waiter %d was served at %v, and the one before it at %v", i, s.at, all[i-1].at)
		}
	}
	if took := all[len(all)-1].at - all[0].at; took > within {
		c.t.Errorf("serving them all took %v, want at most %v", took, within)
	}
}

func TestWaitersKeepTheirOrderThroughTheLossOfTheirOwner(t *testing.T) {
	for name, c := range map[string]struct {
		lose  func(*cluster, *process)
		costs time.Duration
	}{
		"a handover": {(*cluster).stop, 200 * ms},
		"a crash":    {func(c *cluster, p *process) { c.crash(p, false) }, recovery},
		"a blackout": {func(c *cluster, p *process) { c.crash(p, true) }, recovery},
		"a cut":      {func(c *cluster, p *process) { c.isolate(p.machine.name) }, recovery},
	} {
		lose, costs := c.lose, c.costs
		t.Run(name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				nodes := c.found(3, oneLimit("rate: 1/s"))
				name := c.ownedBy(nodes[0], 1)[0]
				want(c, "passed", c.passes(name, 1, nodes[1]), 1)
				answers := c.line(name, 8, nodes[1:]...)
				time.Sleep(2500 * ms)
				lose(c, nodes[0])
				c.wantOneASecond(answers(), 7*time.Second+costs)
			})
		})
	}
}

func TestTheWaitersOfALostNodeTakeNothing(t *testing.T) {
	for name, silent := range map[string]bool{"a crash": false, "a blackout": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				nodes := c.found(3, oneLimit("rate: 1/s"))
				name := c.ownedBy(nodes[0], 1)[0]
				want(c, "passed", c.passes(name, 1, nodes[1]), 1)
				lost, staying := c.line(name, 20, nodes[1]), c.line(name, 3, nodes[2])
				c.crash(nodes[1], silent)
				for _, s := range lost() {
					want(c, "a waiter of the lost node failed", s.err != nil, true)
				}
				all := staying()
				c.wantOneASecond(all, 2100*ms)
				// A silent node is found out by the first turn that it misses.
				want(c, "the first was served within two turns", all[0].Waited < 2100*ms, true)
			})
		})
	}
}

func TestWaitersOfEveryRegionShareOneQueue(t *testing.T) {
	scenario(t, func(c *cluster) {
		policy := "regions: [" + regions[0] + ", " + regions[1] + "]\n" + oneLimit("rate: 1/s, home: "+regions[0])
		c.foundRegions(map[string]int{regions[0]: 1, regions[1]: 1}, 2*ms, policy)
		nodes := c.running()
		want(c, "passed", c.passes("ada", 1, nodes[1]), 1)
		c.wantOneASecond(c.line("ada", 6, nodes...)(), 5100*ms)
	})
}
