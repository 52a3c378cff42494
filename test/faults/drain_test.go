package faults

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

const roomyQuota = "rate: 1000000/month, algorithm: fixed_window, allowance: 100"

// keepAsking checks some users on each node until that ends, as callers do that heed no
// readiness. The function that it returns stops them, and says how many checks passed.
func (c *cluster) keepAsking(names []string, nodes ...*process) (stop func() bucket.Units) {
	var callers sync.WaitGroup
	var admitted atomic.Int64
	var stopped atomic.Bool
	for first, p := range nodes {
		callers.Go(func() {
			for turn := first; !stopped.Load() && p.Err() == nil; turn++ {
				var d bucket.Decision
				err := p.Check(c.t.Context(), &bucket.Check{Attributes: user(names[turn%len(names)]), Cost: 1}, &d)
				if err == nil && d.Allowed {
					admitted.Add(1)
				}
				time.Sleep(10 * ms)
			}
		})
	}
	return func() bucket.Units {
		stopped.Store(true)
		callers.Wait()
		return bucket.Units(admitted.Load())
	}
}

func (c *cluster) wantCounted(admitted bucket.Units, p *process, names []string) {
	c.t.Helper()
	time.Sleep(lag)
	var counted bucket.Units
	for _, name := range names {
		counted += c.used(p, name)
	}
	if counted < admitted || admitted == 0 {
		c.t.Errorf("%d were admitted, and %d counted", admitted, counted)
	}
}

func TestNineOfTwelveDrainAtOnce(t *testing.T) {
	skipIfShort(t)
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, seed, func(c *cluster) { drainNineOfTwelve(c, seed) })
		})
	}
}

func drainNineOfTwelve(c *cluster, seed uint64) {
	nodes, names := c.found(12, oneLimit(roomyQuota)), users("u", 20)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	leaving, staying := nodes[:9], nodes[9:]
	// On an uneven network, the entry that takes a node out of Raft often misses that node.
	everyone := c.in(node.DefaultRegion)
	c.impair(everyone, everyone, simnet.Trouble{Jitter: 10 * ms})
	stop := c.keepAsking(names, nodes...)

	var drains sync.WaitGroup
	for _, p := range leaving {
		p.leaving.Store(true)
		drains.Go(func() {
			want(c, "draining "+p.name, staying[0].Drain(c.within(patience), p.machine.name), nil)
			// A stream that breaks now cannot be opened again.
			c.net.Reset(p.machine.name, staying[1].machine.name)
			want(c, p.name+" ends", eventually(recovery, p.gone), true)
		})
	}
	drains.Wait()
	c.wantCounted(stop(), staying[0], names)
	want(c, "a node took itself for cut off", c.logged("is cut off"), false)
}

func TestADrainReportsWhatALeaseAdmitted(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, oneLimit(roomyQuota))
		nodes := c.roles()
		leader, leaving, owner := nodes[0], nodes[1], nodes[2]
		names := c.ownedBy(owner, 3)
		cut := simnet.Trouble{Cut: true}
		c.impair([]string{leaving.machine.name}, []string{owner.machine.name}, cut)
		c.await("it serves from a lease", recovery, func() bool { return leaving.complains("no owner in reach") })
		stop := c.keepAsking(names, leaving)
		time.Sleep(time.Second)

		leaving.leaving.Store(true)
		c.must(leader.Drain(c.within(patience), leaving.machine.name))
		c.await("it ends", recovery, leaving.gone)
		c.wantCounted(stop(), leader, names)
	})
}
