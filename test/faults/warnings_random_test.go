package faults

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/usage"
)

// Whatever happens to the nodes and the receiver, a warning is true by the callers' own count, and
// every threshold that the bill has reached is warned of under one ID.
func TestWarningsAgreeWithCallersAndTheBillThroughRandomFaults(t *testing.T) {
	scenario(t, func(c *cluster) {
		const capacity = 1000
		m, d := c.mailbox(), dice{rand.New(rand.NewPCG(1, 1))}
		c.found(3, oneLimit("algorithm: fixed_window, rate: 1000/month, allowance: 100, notify: [10%, 30%, 50%, 80%]"))
		names, asked := users("u", 40), map[string]bucket.Units{}
		// A check that a lease denied may have been taken by an owner whose answer was lost.
		traffic := func() {
			for range 100 {
				name, cost, p := pick(d, names...), bucket.Units(1+d.IntN(40)), pick(d, c.running()...)
				p.call(func() {
					var answer bucket.Decision
					err := p.Check(c.t.Context(), &bucket.Check{Attributes: user(name), Cost: cost}, &answer)
					if err != nil || answer.Allowed || answer.Degraded {
						asked[name] += cost
					}
				})
				time.Sleep(30 * ms)
			}
		}
		for range 6 {
			traffic()
			m.set(func() { m.down = d.oneIn(3) })
			if p := pick(d, c.running()...); d.oneIn(2) {
				heal := c.isolate(p.machine.name)
				traffic()
				heal()
			} else {
				c.crash(p, d.oneIn(2))
				traffic()
				c.start(p.machine)
			}
			c.awaitRest()
		}
		m.set(func() { m.down = false })
		c.skip(5 * time.Minute)
		time.Sleep(warningLag)

		events, _ := m.read()
		warned := map[string]int{}
		for _, e := range events {
			name := e.Attributes["user"]
			warned[fmt.Sprint(name, " ", e.Percent)]++
			if e.Used > asked[name] || !e.Percent.ReachedBy(e.Used, capacity) {
				c.t.Errorf("%s was warned of %s at %d, and used at most %d", name, e.Percent, e.Used, asked[name])
			}
		}
		page := c.running()[0].RegionUsage(usage.Query{Limit: "l", By: usage.ByWindow, Size: len(names)})
		due := 0
		for _, row := range page.Rows {
			for _, percent := range []bucket.Percent{10, 30, 50, 80} {
				if what := fmt.Sprint(row.Attributes[0].Value, " ", percent); percent.ReachedBy(row.Used, capacity) {
					want(c, "IDs for "+what, warned[what], 1)
					due++
				}
			}
		}
		want(c, "warnings", len(events), due)
		want(c, "enough of them to prove something", due > 2*len(names), true)
	})
}
