package faults

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

func TestOneOfManyAtOncePasses(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 1/30s"))
		var passed atomic.Int64
		var checks sync.WaitGroup
		for i := range 30 {
			checks.Go(func() { passed.Add(int64(c.passes("ada", 1, nodes[i%3]))) })
		}
		checks.Wait()
		want(c, "passed", passed.Load(), 1)
	})
}

func TestCountsOutliveEveryNode(t *testing.T) {
	scenario(t, func(c *cluster) {
		// With an allowance, the four may be in no log when their owner leaves.
		old := c.found(3, oneLimit("rate: 10/hour, allowance: 10"))
		want(c, "passed at first", c.passes("ada", 4, old...), 4)
		for _, p := range old {
			heir := c.start(c.newMachine())
			c.awaitRest()
			p.leaving.Store(true)
			c.must(heir.Drain(c.within(patience), p.machine.name))
			c.await(p.name+" exits", patience, p.gone)
			want(c, "why it exits", p.Err(), node.ErrDrained)
			c.awaitRest()
		}
		c.await("only the new nodes vote", patience, func() bool { return c.running()[0].voters() == "def" })
		want(c, "passed afterwards", c.passes("ada", 20, c.running()...), 6)
	})
}

func TestExhaustedStaysExhausted(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes, names := c.found(3, oneLimit("rate: 100/day")), users("u", 300)
		want(c, "passed at first", c.batch(nodes[0], names, 99)+c.batch(nodes[1], names, 1), 600)
		time.Sleep(lag)

		ctx, cancel := context.WithCancel(c.t.Context())
		var probing sync.WaitGroup
		defer probing.Wait()
		defer cancel()
		probing.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(150 * ms) {
				for _, p := range c.running() {
					probing.Go(func() { c.noneOf(p, names) })
				}
			}
		})

		c.crash(nodes[0], false)
		time.Sleep(recovery)
		c.start(nodes[0].machine)
		c.start(c.newMachine())
		c.awaitRest()
		for _, p := range c.running() {
			c.stop(p)
			c.start(p.machine)
			c.awaitRest()
		}
		for _, p := range c.running() {
			c.crash(p, false)
		}
		for _, m := range c.all() {
			c.start(m)
			time.Sleep(time.Second)
		}
		c.awaitRest()
		want(c, "passed at last", c.batch(c.running()[0], names, 1), 0)
	})
}

// noneOf checks that p, if it lives through the call, denies every user.
func (c *cluster) noneOf(p *process, names []string) {
	checks, decisions := make([]bucket.Check, len(names)), make([]bucket.Decision, len(names))
	for i, name := range names {
		checks[i] = bucket.Check{Attributes: user(name), Cost: 1}
	}
	p.call(func() {
		if err := p.CheckBatch(context.Background(), checks, decisions); err != nil && !p.crashed.Load() {
			c.t.Errorf("at %v a batch on %s failed: %v", c.now(), p.name, err)
		} else if err == nil {
			for i, d := range decisions {
				if d.Allowed {
					c.t.Errorf("at %v %s let %s pass: %+v", c.now(), p.name, names[i], d)
					return
				}
			}
		}
	})
}

func TestACrowdForgivesNobody(t *testing.T) {
	scenario(t, func(c *cluster) {
		const room = 10_000
		c.settings = func(cfg *node.Config) { cfg.MaxBuckets = room }
		nodes := c.found(3, oneLimit("rate: 1000/day"))
		want(c, "the first check passes", c.check(nodes[0], "ada", 1000).Allowed, true)
		passed := 0
		for names := range slices.Chunk(users("crowd", 200_000), bucket.MaxBatch) {
			passed += c.batch(nodes[1], names, 1)
			time.Sleep(20 * ms)
		}
		if passed < 100_000 {
			c.t.Errorf("only %d of the crowd passed", passed)
		}
		want(c, "passed after the crowd", c.passes("ada", 3, nodes...), 0)
		for _, p := range nodes {
			if s := p.Status(); s.Buckets > room+room/5 || !p.complains("overflow") {
				c.t.Errorf("%s has %d buckets, and says %q", p.name, s.Buckets, s.Problems)
			}
		}
		want(c, "the log tells of it", c.logged("overflow"), true)
	})
}

func TestMemoryComesBack(t *testing.T) {
	skipIfShort(t)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first only empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	// The heap is the whole process's, so no other scenario may run meanwhile.
	simulate(t, 0, func(c *cluster) {
		// No allowance, so that every replica has every bucket too.
		nodes := c.found(3, oneLimit("rate: 1/10s"))
		before := heap()
		want(c, "passed", c.batch(nodes[0], users("once", 100_000), 1), 100_000)
		peak := heap()
		c.await("the buckets are dropped", 2*time.Minute, func() bool {
			return nodes[0].Status().Buckets+nodes[1].Status().Buckets+nodes[2].Status().Buckets == 0
		})
		if after := heap(); after-before > (peak-before)/4 {
			c.t.Errorf("the heap went from %d to %d bytes, and back only to %d", before, peak, after)
		}
	})
}

func TestAMonthlyQuotaEndsExact(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, oneLimit("rate: 90000/month, algorithm: fixed_window"))
		nodes := c.roles()
		// Its owner stays with the majority, so no loss is charged.
		name, apart := c.ownedBy(nodes[0], 1)[0], nodes[1]
		heal := c.strand(apart)
		d := c.check(apart, name, 20_000)
		want(c, "a lease admits", d.Allowed && d.Degraded, true)
		want(c, "the owner admits", c.check(nodes[2], name, 5_000).Allowed, true)
		heal()

		c.skip(19 * bucket.Day)
		want(c, "one more than is left passes", c.check(apart, name, 65_001).Allowed, false)
		want(c, "what is left passes", c.check(apart, name, 65_000).Allowed, true)
		time.Sleep(lag)
		for _, p := range nodes {
			heal := c.strand(p)
			want(c, "passed with "+p.name+" cut off", c.passes(name, 9, nodes...), 0)
			heal()
		}

		c.skip(12 * bucket.Day)
		want(c, "the next month passes", c.check(apart, name, 90_000).Allowed, true)
	})
}

func (c *cluster) reserve(p *process, name string, tokens bucket.Units, ttl time.Duration) (d bucket.Decision) {
	check := bucket.Check{Attributes: user(name), Cost: 1, Units: used(tokens)}
	if err := p.Reserve(c.t.Context(), &check, ttl, &d); err != nil {
		c.t.Errorf("a reservation on %s: %v", p.name, err)
	}
	return d
}

func used(tokens bucket.Units) []bucket.Amount {
	return []bucket.Amount{{Unit: "tokens", Units: tokens}}
}

func (c *cluster) remaining(p *process, name string) bucket.Units {
	info, err := p.Bucket(c.t.Context(), "l", user(name))
	c.must(err)
	return info.Remaining
}

func TestReservationsAtOnce(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 100/minute, unit: tokens"))
		var granted atomic.Int64
		var calls sync.WaitGroup
		for i := range 5 {
			calls.Go(func() {
				if c.reserve(nodes[i%3], "ada", 40, time.Minute).Allowed {
					granted.Add(1)
				}
			})
		}
		calls.Wait()
		want(c, "granted", granted.Load(), 2)
	})
}

func TestASettleCountsOnceAfterItsOwnersCrash(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 100/day, unit: tokens, algorithm: fixed_window, allowance: 0"))
		name := c.ownedBy(nodes[0], 1)[0]
		reservation := c.reserve(nodes[0], name, 40, time.Minute).Reservation
		c.crash(nodes[0], false)
		time.Sleep(recovery)
		want(c, "left while it is held", c.remaining(nodes[1], name), 60)

		var changed atomic.Int64
		var calls sync.WaitGroup
		for _, p := range nodes[1:] {
			calls.Go(func() {
				if amended, err := p.Settle(c.t.Context(), reservation, used(25)); err == nil && amended.Changed {
					changed.Add(1)
				}
			})
		}
		calls.Wait()
		want(c, "settles that changed it", changed.Load(), 1)
		want(c, "left afterwards", c.remaining(nodes[1], name), 75)
	})
}

func TestSlotsReturnWhenHoldersAndOwnerVanish(t *testing.T) {
	scenario(t, func(c *cluster) {
		const ttl = 10 * time.Second
		nodes := c.found(3, oneLimit("algorithm: concurrency, max: 2"))
		name, granted := c.ownedBy(nodes[0], 1)[0], time.Now()
		want(c, "both are granted", c.reserve(nodes[0], name, 0, ttl).Allowed && c.reserve(nodes[1], name, 0, ttl).Allowed, true)
		time.Sleep(lag)
		c.crash(nodes[0], true)
		c.await("a slot returns", 2*ttl, func() bool { return c.reserve(nodes[2], name, 0, ttl).Allowed })
		if waited := time.Since(granted); waited < ttl || waited > ttl+lag {
			c.t.Errorf("a slot returned after %v", waited)
		}
	})
}

// Under the lower limit the bucket is empty, so its loss seems to cost nothing.
func TestALossCountsThroughALowerLimit(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 100/day, allowance: 20"))
		name := c.ownedBy(nodes[0], 1)[0]
		apply := func(rate string) {
			_, _, err := nodes[1].ApplyPolicy(c.t.Context(), []byte(oneLimit("rate: "+rate+", allowance: 20")), "")
			c.must(err)
		}
		want(c, "committed", c.check(nodes[0], name, 60).Allowed, true)
		want(c, "unlogged", c.check(nodes[0], name, 9).Allowed, true)
		apply("61/day")
		time.Sleep(time.Second)
		c.crash(nodes[0], true)
		time.Sleep(recovery)
		c.skip(30 * time.Minute)
		passed := 69 + c.passes(name, 1, nodes[1])
		apply("100/day")
		passed += c.passes(name, 100, nodes[1])
		if passed > 102 {
			c.t.Errorf("%d passed in all", passed)
		}
	})
}
