package faults

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

func TestASettleMayReachTheLogBeforeItsHold(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 300/day, unit: tokens, algorithm: fixed_window, allowance: 0"))
		heal := c.strand(nodes[0])
		d := c.reserve(nodes[0], "ada", 40, time.Hour)
		want(c, "a lease grants it", d.Allowed && d.Degraded, true)
		_, err := nodes[1].Settle(c.t.Context(), d.Reservation, used(70))
		c.must(err)
		time.Sleep(time.Second)
		heal()
		want(c, "left", c.remaining(nodes[1], "ada"), 230)
	})
}

func TestUseMayBeReportedToALimitThatNoLongerCounts(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 300/day, algorithm: fixed_window"))
		heal := c.strand(nodes[0])
		want(c, "passed from a lease", c.passes("ada", 5, nodes[0]), 5)
		_, _, err := nodes[1].ApplyPolicy(c.t.Context(), []byte(oneLimit("rate: unlimited, algorithm: fixed_window")), "")
		c.must(err)
		heal()
		c.await("its record is swept", patience, func() bool { return nodes[1].Status().Buckets == 0 })
	})
}

// One owner denies and charges while the other's partition moves, so the check is tried again.
func TestAHandoverChargesNoDenialTwice(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, `limits:
  - {name: l, per: user, algorithm: fixed_window, rate: 1/year, charge: always}
  - {name: other, per: key, rate: 1000000/s}`)
		const checks = 300
		names := users("u", 8)
		var clients sync.WaitGroup
		for _, name := range names {
			clients.Go(func() {
				for i := range checks {
					c.decide(nodes[0], bucket.Check{Cost: 1, Attributes: append(user(name), bucket.Attribute{Name: "key", Value: fmt.Sprint(name, i)})})
					time.Sleep(5 * ms)
				}
			})
		}
		c.start(c.newMachine())
		c.awaitRest()
		c.stop(nodes[1])
		clients.Wait()
		for _, name := range names {
			info, err := nodes[0].Bucket(c.t.Context(), "l", user(name))
			c.must(err)
			want(c, "charged to "+name, info.Used, checks)
		}
	})
}

// Another check's hold denies it late, over a slow link. Then its owner cannot commit.
func TestACheckThatIsTriedAgainIsAnsweredInTime(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, `limits:
  - {name: l, per: user, rate: 1/day, allowance: 0}
  - {name: closed, per: key, rate: 0/s}`)
		nodes := c.roles()
		owner, far := nodes[0], nodes[1]
		name := c.ownedBy(owner, 1)[0]
		own, rest := []string{far.machine.name}, others(far.machine.name)
		c.impair(own, rest, simnet.Trouble{Delay: 80 * ms})
		c.impair(rest, own, simnet.Trouble{Delay: 80 * ms})
		var key []bucket.Attribute
		for _, value := range users("k", 100) {
			key = []bucket.Attribute{{Name: "key", Value: value}}
			if info, err := owner.Bucket(c.t.Context(), "closed", key); err == nil && info.Owner != owner.machine.name {
				break
			}
		}
		time.Sleep(time.Second)

		var clients sync.WaitGroup
		clients.Go(func() { c.decide(far, bucket.Check{Cost: 1, Attributes: append(user(name), key...)}) })
		time.Sleep(10 * ms)
		clients.Go(func() { want(c, "degraded", c.check(far, name, 1).Degraded, true) })
		time.Sleep(150 * ms)
		for _, p := range nodes {
			p.disk.set(func() { p.disk.delay = time.Second })
		}
		clients.Wait()
	})
}
