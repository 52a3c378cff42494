package faults

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

func TestEachRowWhileCutOff(t *testing.T) {
	for row, passes := range map[string]int{"lease": 10, "deny": 0, "allow": 50} {
		t.Run(row, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				nodes := c.found(3, oneLimit("rate: 30/day, on_partition: "+row))
				c.strand(nodes[0])
				want(c, "passed", c.passes("ada", 50, nodes[0]), passes)
				d := c.check(nodes[0], "ada", 1)
				want(c, "degraded", d.Degraded, true)
				want(c, "partitioned", d.Reason == bucket.Partitioned, row == "deny")
				want(c, "passed with the majority", c.passes("ada", 50, nodes[1:]...), 30)
			})
		})
	}
}

func TestAFlappingLinkMintsNothing(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 30/day"))
		passed := 0
		for range 3 {
			heal := c.strand(nodes[0])
			passed += c.passes("ada", 20, nodes[0])
			heal()
		}
		want(c, "passed from leases", passed, 10)
	})
}

func TestANodeThatStartsCutOffHasEmptyLeases(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 30/minute"))
		time.Sleep(2 * time.Second)
		c.crash(nodes[0], false)
		c.isolate("a")
		p := c.start(nodes[0].machine)
		started := time.Now()
		c.await("it is ready", recovery, func() bool { return p.Ready() == nil })
		want(c, "passed at once", c.passes("ada", 20, p), 0)
		time.Sleep(time.Until(started.Add(15 * time.Second)))
		want(c, "passed after two refills", c.passes("ada", 20, p), 2)
	})
}

func TestLeasesShrinkAsAnOutageGoesOn(t *testing.T) {
	scenario(t, func(c *cluster) {
		const step = 20 * time.Second
		nodes := c.found(3, oneLimit("rate: 120/s, allowance: 0")+"fallback: {for: 20s}\n")
		heal := c.strand(nodes[0])
		for _, share := range []int{40, 20, 10, 10} {
			want(c, "passed", c.passes("ada", 100, nodes[0]), share)
			time.Sleep(step)
		}
		heal()
		c.strand(nodes[0])
		want(c, "passed in the next outage", c.passes("ada", 100, nodes[0]), 40)
	})
}

func TestEachAddressIsCappedWhileDegraded(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 300/s")+"fallback: {for: 20s, per_ip: 8/s}\n")
		from := func(ip string) (passed int) {
			for _, name := range users("u", 20) {
				check := bucket.Check{Attributes: append(user(name), bucket.Attribute{Name: "ip", Value: ip}), Cost: 1}
				if c.decide(nodes[0], check).Allowed {
					passed++
				}
			}
			return passed
		}
		want(c, "passed while all is well", from("192.0.2.1"), 20)
		heal := c.strand(nodes[0])
		want(c, "passed from one address", from("192.0.2.1"), 8)
		want(c, "passed from another", from("192.0.2.2"), 8)
		time.Sleep(20 * time.Second)
		want(c, "passed once it has halved", from("192.0.2.1"), 4)
		heal()
		want(c, "passed afterwards", from("192.0.2.1"), 20)
	})
}

func TestAdministrationWhileCutOff(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 30/day"))
		p, ada := nodes[0], user("ada")
		want(c, "passed", c.passes("ada", 5, nodes...), 5)
		time.Sleep(lag)
		heal := c.strand(p)

		ctx, errs := c.within(patience), map[string]error{}
		_, _, errs["apply"] = p.ApplyPolicy(ctx, []byte(oneLimit("rate: 1/day")), "")
		_, errs["reset"] = p.ResetBucket(ctx, "l", ada)
		_, _, errs["grant"] = p.Grant(ctx, "l", ada, node.Grant{ID: "order-1", Units: 100})
		_, errs["override"] = p.SetOverride(ctx, "l", ada, bucket.Override{Block: true})
		errs["drain"], errs["remove"] = p.Drain(ctx, "b"), p.Remove(ctx, "b")
		for write, err := range errs {
			if !errors.Is(err, node.ErrUnavailable) || err.Error() == node.ErrUnavailable.Error() {
				c.t.Errorf("%s gave %v, and must be refused with a reason", write, err)
			}
		}

		info, err := p.Bucket(ctx, "l", ada)
		c.must(err)
		want(c, "the bucket is stale", info.Stale, true)
		want(c, "what it had left", info.Remaining, 25)
		want(c, "the status is stale, and says why", p.Status().Stale && len(p.Status().Problems) > 0, true)
		want(c, "the majority's is stale", nodes[1].Status().Stale, false)

		heal()
		want(c, "the revision afterwards", p.Status().PolicyRevision, 1)
		want(c, "the voters afterwards", p.voters(), "abc")
		want(c, "passed afterwards", c.passes("ada", 40, nodes...), 25)
	})
}

func TestUseThatHasRefilledIsNotReported(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 30/10s, allowance: 0"))
		heal := c.strand(nodes[0])
		passed := 0
		for range 60 {
			passed += c.passes("ada", 1, nodes[0])
			time.Sleep(time.Second)
		}
		want(c, "passed from the lease", passed, 60)
		heal()
		want(c, "all of the burst passes", c.check(nodes[1], "ada", 30).Allowed, true)
	})
}

func TestAHoldFromALeaseIsReportedAsAHold(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 300/day, unit: tokens, algorithm: fixed_window, allowance: 0"))
		heal := c.strand(nodes[0])
		d := c.reserve(nodes[0], "ada", 40, time.Minute)
		want(c, "a lease grants it", d.Allowed && d.Degraded, true)
		heal()
		want(c, "left while it is held", c.remaining(nodes[1], "ada"), 260)
		_, err := nodes[2].Settle(c.t.Context(), d.Reservation, used(10))
		c.must(err)
		time.Sleep(time.Second)
		want(c, "left once it is settled", c.remaining(nodes[1], "ada"), 290)
	})
}

func TestAFloodOfDenialsDoesNotTravel(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 5/day"))
		name := c.ownedBy(nodes[0], 1)[0]
		want(c, "passed", c.passes(name, 20, nodes[1]), 5)
		// On virtual time, only a message makes a check take any.
		before := time.Now()
		want(c, "passed in the flood", c.passes(name, 1000, nodes[1]), 0)
		want(c, "the time that it took", time.Since(before), 0)

		_, err := nodes[2].ResetBucket(c.t.Context(), "l", user(name))
		c.must(err)
		time.Sleep(500 * ms)
		want(c, "passed half a second after a reset", c.passes(name, 6, nodes[1]), 5)
	})
}

func TestAFullDiskAdmitsNothingUnrecorded(t *testing.T) {
	scenario(t, func(c *cluster) {
		p := c.found(1, oneLimit("rate: 100/day, allowance: 0, on_partition: deny"))[0]
		passed := c.passes("ada", 10, p)
		p.disk.set(func() { p.disk.full = true })
		want(c, "passed on a full disk", c.passes("ada", 10, p), 0)
		time.Sleep(recovery)
		want(c, "passed later", c.passes("ada", 10, p), 0)
		want(c, "the status and the log say so", p.complains("no space") && c.logged("no space"), true)

		p.disk.set(func() { p.disk.full = false })
		time.Sleep(recovery)
		want(c, "its problems once it has room", len(p.Status().Problems), 0)
		// The checks that found the disk full may have counted.
		passed += c.passes("ada", 100, p)
		if passed < 90 || passed > 100 {
			c.t.Errorf("%d passed in all", passed)
		}
	})
}

func TestANodeWithAFullDiskLosesItsPartitions(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, oneLimit("rate: 100/day, allowance: 0"))
		nodes := c.roles()
		p, name := nodes[0], c.ownedBy(nodes[0], 1)[0]
		p.disk.set(func() { p.disk.full = true })
		time.Sleep(recovery)
		want(c, "its partitions", nodes[1].member(p.machine.name).Partitions, 0)
		want(c, "degraded elsewhere", slices.ContainsFunc(nodes[1:], func(p *process) bool { return c.check(p, name, 1).Degraded }), false)
		p.disk.set(func() { p.disk.full = false })
		c.awaitRest()
		want(c, "passed afterwards", c.passes(name, 200, nodes...), 98)
	})
}

func TestABatchWaitsForASlowDiskOnce(t *testing.T) {
	scenario(t, func(c *cluster) {
		p := c.found(1, oneLimit("rate: 100/day, allowance: 0"))[0]
		p.disk.set(func() { p.disk.delay = 3 * time.Second })
		called := time.Now()
		want(c, "passed", c.batch(p, users("u", 20), 1), 0)
		want(c, "answered in time", time.Since(called) <= deadline, true)
	})
}

// suspend pauses p as a suspended machine is: its monotonic clock stands still.
func (c *cluster) suspend(p *process, length time.Duration) {
	resume, clock := c.pause(p), p.machine.clock
	time.Sleep(recovery)
	c.skipped.Add(int64(length - recovery))
	time.Sleep(time.Second) // for the others to renew their terms
	length += time.Second
	clock.adjust(func() { clock.elapsed -= length })
	resume()
}

func TestADenialIsNotRememberedAcrossASuspend(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 5/10s, on_partition: allow"))
		name := c.ownedBy(nodes[0], 1)[0]
		want(c, "passed", c.passes(name, 20, nodes[1]), 5)
		c.suspend(nodes[1], 20*time.Second)
		want(c, "it passes once it has refilled", c.check(nodes[1], name, 1).Allowed, true)
	})
}

// A node that wakes up cut off cannot tell which of its clocks is right, and keeps
// to the one that is behind. Learning better is not time passing.
func TestCatchingUpWithTheTimeRefillsNoLease(t *testing.T) {
	for _, algorithm := range []string{"token_bucket", "fixed_window", "sliding_log"} {
		t.Run(algorithm, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				nodes := c.found(3, oneLimit("rate: 30/minute, algorithm: "+algorithm))
				p, name := nodes[0], c.ownedBy(nodes[1], 1)[0]
				heal := c.isolate("a")
				c.suspend(p, 2*time.Minute)
				time.Sleep(time.Second)
				want(c, "passed on waking", c.passes(name, 20, p), 10)
				heal()
				c.await("it knows the time", 3*time.Second, func() bool { return !p.complains("clock") })
				c.isolate("a")
				want(c, "passed moments later", c.passes(name, 20, p), 0)
			})
		})
	}
}

// The first attempt of this settle is made and never heard of, just after its
// partition has moved, so that the node tries again.
func TestASettleThatIsTriedTwiceDoesNotSayItWasLate(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 100/day, unit: tokens, algorithm: fixed_window, allowance: 0"))
		asker := nodes[1]
		var reservations []string
		for _, name := range c.ownedBy(nodes[0], 10) {
			reservations = append(reservations, c.reserve(asker, name, 40, time.Minute).Reservation)
		}
		nodes[0].HandOver()
		c.impair([]string{"c"}, []string{"b"}, simnet.Trouble{Jitter: 10 * ms})
		for _, reservation := range reservations {
			reset := time.AfterFunc(3*simnet.Latency, func() { c.net.Reset("b", "c") })
			amended, err := asker.Settle(c.t.Context(), reservation, used(10))
			c.must(err)
			want(c, "changed", amended.Changed, true)
			reset.Stop()
			time.Sleep(30 * ms)
		}
	})
}

// The link is never silent for long enough to count as broken, but its round trip is
// longer than a check may take.
func TestASlowLinkHoldsNoCheckUp(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 3000/day"))
		name := c.ownedBy(nodes[0], 1)[0]
		for range 8 {
			c.impair([]string{"b"}, []string{"a"}, simnet.Trouble{Delay: 100 * ms})
			time.Sleep(time.Second)
		}
		want(c, "passed", c.passes(name, 10, nodes[1]), 10)
	})
}

// The second user's check finds room for one of its two buckets.
func TestALeaseShortOfRoomForgetsNothingThatItAdmits(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.settings = func(cfg *node.Config) { cfg.MaxBuckets = 3 }
		nodes := c.found(3, "version: 1\nlimits:\n  - {name: k, per: user, rate: 30/day}\n  - {name: l, per: user, rate: 30/day}\n")
		heal := c.strand(nodes[0])
		passed := map[string]int{}
		for _, name := range users("u", 3) {
			passed[name] = c.passes(name, 2, nodes[0])
		}
		heal()
		want(c, "passed for the first", passed["u0"], 2)
		for name, n := range passed {
			want(c, "left for "+name, c.remaining(nodes[1], name), bucket.Units(30-n))
		}
	})
}
