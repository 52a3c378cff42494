package faults

import (
	"bytes"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
)

// usageOf waits for all to be logged, and adds up a user's rows under limit l on some nodes, one of each region.
func usageOf(name string, on ...*process) (sum usage.Counts) {
	time.Sleep(2 * time.Second)
	for _, p := range on {
		for _, row := range p.RegionUsage(usage.Query{Limit: "l", Attributes: user(name), Size: 100}).Rows {
			sum = sum.Plus(row.Counts)
		}
	}
	return sum
}

func TestALostNodeAddsNothingToABill(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 1000000000000/year, algorithm: fixed_window, usage: {keep: 9d}"))
		names := c.ownedBy(nodes[0], 2)
		c.passes(names[0], 7, nodes...)
		time.Sleep(2 * time.Second)
		c.crash(nodes[0], false)
		time.Sleep(recovery)
		info, err := nodes[1].Bucket(c.t.Context(), "l", user(names[0]))
		c.must(err)
		want(c, "the bucket is charged an allowance", info.Used >= 31_688, true)
		want(c, "usage", usageOf(names[0], nodes[1]), usage.Counts{Used: 7})
		want(c, "usage of a subject that made no call", usageOf(names[1], nodes[1]), usage.Counts{})
	})
}

// Most of these checks have two owners, one of which may deny them.
func TestACrashLosesNoUsageAtAnAllowanceOfZero(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, `limits:
  - {name: l, per: user, rate: 1000/day, allowance: 0, usage: {keep: 9d}}
  - {name: other, per: key, rate: 1/day}`)
		nodes := c.roles()
		leader, owner := nodes[0], nodes[1]
		name := c.ownedBy(owner, 1)[0]
		for i := range 41 {
			c.decide(leader, bucket.Check{Cost: 1, Attributes: append(user(name), bucket.Attribute{Name: "key", Value: fmt.Sprint(i / 2)})})
		}
		c.crash(owner, true)
		want(c, "a lease admits the check in flight", c.check(leader, name, 1).Allowed, true)
		time.Sleep(recovery)
		want(c, "usage", usageOf(name, nodes[2]), usage.Counts{Used: 22})
	})
}

func TestUsageIsExactThroughRestartsAndResizes(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, `limits:
  - name: l
    per: user
    rate: 100000/s
    usage: {keep: 9d}
    variants: [{name: small, match: {user: small}, rate: 50/s}, {name: free, match: {user: free}, rate: unlimited}]
    allowance: 50
  - {name: other, per: key, rate: 300/s}`)
		names, stop := []string{"small", "free", "ada", "bob"}, make(chan struct{})
		counts := make([]usage.Counts, len(names))
		var clients sync.WaitGroup
		for i, name := range names {
			clients.Go(func() {
				for {
					d := c.decide(nodes[0], bucket.Check{Cost: 1, Attributes: append(user(name), bucket.Attribute{Name: "key", Value: "k"})})
					if d.Allowed {
						counts[i].Used++
					} else if !d.Limits[0].Allowed {
						counts[i].Denied++
					}
					select {
					case <-stop:
						return
					case <-time.After(10 * ms):
					}
				}
			})
		}
		c.start(c.newMachine())
		c.awaitRest()
		c.stop(nodes[1])
		c.start(nodes[1].machine)
		c.awaitRest()
		close(stop)
		clients.Wait()
		c.stop(nodes[0])
		for i, name := range names {
			want(c, "usage of "+name, usageOf(name, nodes[2]), counts[i])
		}
	})
}

func TestUsageIsExactThroughADrain(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes, names := c.found(4, oneLimit(roomyQuota+", usage: {keep: 9d}")), users("u", 20)
		stop := c.keepAsking(names, nodes...)
		time.Sleep(time.Second)
		nodes[3].leaving.Store(true)
		c.must(nodes[0].Drain(c.within(patience), nodes[3].machine.name))
		c.await("it ends", recovery, nodes[3].gone)
		unbilled := stop()
		time.Sleep(2 * time.Second)
		for _, row := range nodes[0].RegionUsage(usage.Query{Limit: "l", Size: 100}).Rows {
			unbilled -= row.Used
		}
		want(c, "admitted and not billed", unbilled, 0)
	})
}

func TestBlocksAndRememberedDenialsCountOnce(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 3000/day, allowance: 500, usage: {keep: 9d}"))
		name, local := c.ownedBy(nodes[0], 1)[0], 0
		var counts usage.Counts
		for range 4000 {
			d := c.check(nodes[1], name, 1)
			if d.Allowed {
				counts.Used++
			} else {
				counts.Denied++
			}
			if !d.Forwarded {
				local++
			}
			time.Sleep(ms / 4)
		}
		want(c, "most were answered without the owner", local > 3000, true)
		want(c, "usage", usageOf(name, nodes[2]), counts)
	})
}

func TestALoneNodeKeepsUsageThroughARestartAndABackup(t *testing.T) {
	scenario(t, func(c *cluster) {
		p := c.found(1, oneLimit("rate: 10/day, allowance: 10, usage: {keep: 9d}"))[0]
		c.passes("ada", 3, p)
		c.check(p, "ada", 99)
		c.stop(p)
		p = c.start(p.machine)
		c.awaitRest()
		want(c, "after a restart", usageOf("ada", p), usage.Counts{Used: 3, Denied: 1})

		var file bytes.Buffer
		c.passes("ada", 1, p)
		err := p.SaveSnapshot(c.t.Context(), &file, false)
		c.must(err)
		c.passes("ada", 2, p)
		_, err = p.RestoreSnapshot(c.t.Context(), &file, true)
		c.must(err)
		c.passes("ada", 1, p)
		want(c, "after a restore", usageOf("ada", p), usage.Counts{Used: 5, Denied: 1})
	})
}

func TestASharedLimitsUsageAddsUpOverItsRegions(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.foundRegions(map[string]int{"roma": 1, "milano": 1}, 10*ms, `regions: [roma, milano]
limits: [{name: l, per: user, rate: 1000/day, unit: tokens, home: roma, usage: {keep: 9d}}]`)
		nodes := c.running()
		time.Sleep(recovery)
		var reservations []string
		for _, p := range nodes {
			c.decide(p, bucket.Check{Attributes: user("ada"), Cost: 1, Units: used(1)})
			reservations = append(reservations, c.reserve(p, "ada", 100, time.Hour).Reservation)
		}
		heal := c.isolate(c.in("milano")...)
		time.Sleep(recovery)
		for i, p := range nodes {
			c.decide(p, bucket.Check{Attributes: user("ada"), Cost: 1, Units: used(1)})
			_, err := p.Settle(c.t.Context(), reservations[i], used(10))
			c.must(err)
		}
		heal()
		time.Sleep(2 * recovery)
		want(c, "usage", usageOf("ada", nodes...), usage.Counts{Used: 24})
	})
}
