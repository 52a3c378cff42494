package faults

import (
	"errors"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

func (c *cluster) chargeAs(p *process, id string, cost bucket.Units) error {
	return p.Charge(c.t.Context(), &bucket.Check{Attributes: user("anna"), Cost: cost, ChargeID: id}, new(bucket.Decision))
}

func (c *cluster) delayEveryDisk(by time.Duration) {
	for _, p := range c.running() {
		p.disk.set(func() { p.disk.delay = by })
	}
}

func TestAChargeWithAnIDCountsOnce(t *testing.T) {
	scenario(t, func(c *cluster) {
		all := c.found(3, oneLimit("rate: 100/month, algorithm: fixed_window, allowance: 0"))
		c.must(c.chargeAs(all[0], "", 50))
		c.delayEveryDisk(220 * ms)
		for _, p := range all {
			if err := c.chargeAs(p, "refund 1", -10); err != nil {
				want(c, "a failure leaves it in doubt", errors.Is(err, node.ErrOutcomeUnknown), false)
			}
		}
		c.delayEveryDisk(0)
		time.Sleep(recovery)
		c.awaitRest()
		c.must(c.chargeAs(all[1], "refund 1", -10))
		c.must(c.chargeAs(all[1], "call 7", 5))
		want(c, "used", c.used(all[0], "anna"), 45)

		for _, p := range all {
			c.crash(p, false)
			c.start(p.machine)
			c.awaitRest()
		}
		a := c.running()[0]
		c.must(c.chargeAs(a, "call 7", 5))
		want(c, "after every node has crashed", c.used(a, "anna"), 45)
		c.skip(bucket.ChargeKept)
		c.must(c.chargeAs(a, "call 7", 5))
		want(c, "once it is forgotten", c.used(a, "anna"), 50)

		heal := c.strand(a)
		want(c, "without an owner", errors.Is(c.chargeAs(a, "call 8", 5), node.ErrUnavailable), true)
		heal()
		want(c, "which no lease took", c.used(a, "anna"), 50)
	})
}

func TestARefundWithoutAnIDSaysWhenItsOutcomeIsUnknown(t *testing.T) {
	scenario(t, func(c *cluster) {
		all := c.found(3, oneLimit("rate: 100/month, algorithm: fixed_window, allowance: 0"))
		c.must(c.chargeAs(all[0], "", 50))
		c.delayEveryDisk(220 * ms)
		err := c.chargeAs(all[0], "", -10)
		want(c, "unknown", errors.Is(err, node.ErrOutcomeUnknown) && errors.Is(err, node.ErrUnavailable), true)
		c.delayEveryDisk(0)
		time.Sleep(recovery)

		defer c.strand(all[0])()
		err = c.chargeAs(all[0], "", -10)
		want(c, "one that reached nobody", errors.Is(err, node.ErrUnavailable) && !errors.Is(err, node.ErrOutcomeUnknown), true)
	})
}

func TestAnExtensionNeedsItsOwner(t *testing.T) {
	scenario(t, func(c *cluster) {
		all := c.found(3, oneLimit("algorithm: concurrency, max: 1, on_partition: deny"))
		anna := c.ownedBy(all[1], 1)[0]
		var d bucket.Decision
		c.must(all[0].Reserve(c.t.Context(), &bucket.Check{Attributes: user(anna), Cost: 1}, 15*time.Second, &d))
		defer c.strand(all[0])()
		amended, err := all[0].Extend(c.t.Context(), d.Reservation, time.Minute)
		want(c, "refused", errors.Is(err, node.ErrUnavailable), true)
		want(c, "the answer", amended, node.Amended{})
	})
}
