package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const stepsBackPolicy = `limits:
  - {name: l, match: {kind: steady}, per: user, rate: 10/s, burst: 5}
  - {name: seconds, match: {kind: steady}, per: user, rate: 10/s, algorithm: fixed_window}
  - {name: daily, match: {kind: daily}, per: user, rate: 3/day, algorithm: fixed_window}
`

// steadily asks four times a second, twenty times, and counts what passes.
func (c *cluster) steadily(p *process) (passed int) {
	for range 20 {
		passed += c.variantPasses(p, "anna", "kind", "steady", 1, 1)
		time.Sleep(250 * ms)
	}
	return passed
}

func (c *cluster) stepEveryClock(by time.Duration) {
	c.note("step every clock by %v", by)
	for _, m := range c.all() {
		m.clock.step(by)
	}
}

func TestClocksThatStepBackStopNothingAndReopenNothing(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			scenario(t, func(c *cluster) {
				a := c.found(nodes, stepsBackPolicy)[0]
				daily := func() int { return c.variantPasses(a, "anna", "kind", "daily", 4, 1) }
				want(c, "before", c.steadily(a), 20)
				want(c, "the day's quota", daily(), 3)

				c.stepEveryClock(-48 * time.Hour)
				time.Sleep(time.Second)
				want(c, "after the step", c.steadily(a), 20)
				want(c, "the quota after the step", daily(), 0)
				want(c, "the status", a.complains("clocks have stepped back, and are 48h0m") || a.complains("clocks have stepped back, and are 47h59m"), true)

				c.setOverride(a, "anna", bucket.Override{Block: true, Expires: bucket.At(a.Now().Add(2 * time.Second))})
				want(c, "under a block that ends by the clocks", c.variantPasses(a, "anna", "kind", "steady", 1, 1), 0)

				for _, p := range c.running() {
					c.crash(p, false)
				}
				for _, m := range c.all() {
					c.start(m)
				}
				c.awaitRest()
				a = c.running()[0]
				// The region's time stood still while every node was down, so the block outlasts its 2 s.
				c.await("the block ends", 3*time.Second, func() bool { return c.variantPasses(a, "anna", "kind", "steady", 1, 1) == 1 })
				want(c, "after a restart", c.steadily(a), 20)
				want(c, "the quota after a restart", daily(), 0)

				c.stepEveryClock(48 * time.Hour)
				time.Sleep(time.Second)
				want(c, "once the clocks are right", c.steadily(a), 20)
				want(c, "the quota then", daily(), 0)
				want(c, "the status then", a.complains("stepped back"), false)
				c.skip(bucket.Day)
				want(c, "the next day", daily(), 3)
			})
		})
	}
}

func TestClocksCatchUpWithANodeThatBootedFast(t *testing.T) {
	scenario(t, func(c *cluster) {
		m := c.newMachine()
		c.founders = []string{m.name}
		m.clock.step(time.Hour)
		a := c.launch(m, stepsBackPolicy)
		c.awaitRest()
		want(c, "an hour fast", c.steadily(a), 20)
		m.clock.correct()
		time.Sleep(time.Second)
		want(c, "corrected", c.steadily(a), 20)
		want(c, "the status", a.complains("until they catch up, in 99h59m"), true)
		c.skip(100 * time.Hour)
		want(c, "the status in the end", a.complains("stepped back"), false)
		want(c, "in the end", c.steadily(a), 20)
	})
}

func TestOneFastClockDoesNotTakeItsRegionAlong(t *testing.T) {
	for i := range 3 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			scenario(t, func(c *cluster) {
				all := c.found(3, stepsBackPolicy)
				for _, p := range all {
					c.crash(p, false)
				}
				all[i].machine.clock.step(time.Hour)
				for _, m := range c.all() {
					c.start(m)
				}
				time.Sleep(recovery)
				all[i].machine.clock.correct()
				c.awaitRest()
				for _, p := range c.running() {
					want(c, p.name+" is ahead of its clock", p.complains("stepped back"), false)
				}
			})
		})
	}
}
