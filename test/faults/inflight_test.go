package faults

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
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
