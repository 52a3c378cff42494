package faults

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

const maxBuckets = 10_000

func (c *cluster) foundWithMaxBuckets(size int) []*process {
	c.settings = func(cfg *node.Config) { cfg.MaxBuckets = maxBuckets }
	return c.found(size, oneLimit("rate: 1000/day, allowance: 10"))
}

// wantWithinATenth gives the commits that are due time to reach every replica.
func (c *cluster) wantWithinATenth(when string, nodes []*process) {
	c.t.Helper()
	time.Sleep(lag)
	for _, p := range nodes {
		if buckets := p.Status().Buckets; buckets > maxBuckets+maxBuckets/10 {
			c.t.Errorf("%s has %d buckets %s", p.name, buckets, when)
		}
	}
}

func TestACrowdFasterThanTheLogStaysWithinATenth(t *testing.T) {
	for _, size := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			scenario(t, func(c *cluster) {
				nodes := c.foundWithMaxBuckets(size)
				// Half an allowance makes a record due, and waits for none.
				c.batch(nodes[0], users("crowd", (size+1)*maxBuckets), 5)
				c.wantWithinATenth("after the crowd", nodes)
			})
		})
	}
}

// Light users are on their owners alone, until something has them logged.
func TestLightUsersStayWithinATenthOnceLogged(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.foundWithMaxBuckets(3)
		for wave := range 4 {
			// Each wave finds the last one's buckets of one owner logged, and the others' not.
			c.batch(nodes[0], users(fmt.Sprint("wave", wave, "-"), maxBuckets), 1)
			c.stop(nodes[wave%3])
			nodes[wave%3] = c.start(nodes[wave%3].machine)
			c.awaitRest()
		}
		c.wantWithinATenth("after the handovers", nodes)
	})
}

func TestEvenlySpreadUsersHaveTheWholeFigure(t *testing.T) {
	for _, size := range []int{1, 3} {
		for name, cost := range map[string]int{"light": 1, "logged": 5} {
			t.Run(fmt.Sprint(name, " on ", size), func(t *testing.T) {
				scenario(t, func(c *cluster) {
					nodes := c.foundWithMaxBuckets(size)
					// In steps, so that commits and counts of them fall in between.
					for step := range 20 {
						c.batch(nodes[0], users(fmt.Sprint("step", step, "-"), maxBuckets/20), bucket.Units(cost))
						time.Sleep(200 * ms)
					}
					time.Sleep(lag)
					want(c, "a subject shared an overflow bucket", c.logged("overflow"), false)
				})
			})
		}
	}
}

func TestChargesWithIDsKeepToMaxBuckets(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.settings = func(cfg *node.Config) { cfg.MaxBuckets = 100 }
		a := c.found(1, oneLimit("rate: 1000/day"))[0]
		for i, u := range users("u", 200) {
			err := a.Charge(c.t.Context(), &bucket.Check{Attributes: user(u), Cost: 5, ChargeID: u}, new(bucket.Decision))
			want(c, "refused", errors.Is(err, node.ErrUnavailable), i >= 100)
		}
		time.Sleep(lag)
		want(c, "buckets", a.Status().Buckets, 100)
	})
}
