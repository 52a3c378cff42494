package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

var windows = []string{"fixed_window", "sliding_window", "sliding_log"}

// variantPasses is passes for a subject that has one more attribute, as in "path", "/export".
func (c *cluster) variantPasses(p *process, name, attribute, value string, checks int, cost bucket.Units) (passed int) {
	c.t.Helper()
	for range checks {
		if c.decide(p, bucket.Check{Attributes: append(user(name), bucket.Attribute{Name: attribute, Value: value}), Cost: cost}).Allowed {
			passed++
		}
	}
	return passed
}

func (c *cluster) setOverride(p *process, name string, o bucket.Override) {
	c.t.Helper()
	_, err := p.SetOverride(c.t.Context(), "l", user(name), o)
	c.must(err)
}

func (c *cluster) deleteOverride(p *process, name string) {
	c.t.Helper()
	info, err := p.Bucket(c.t.Context(), "l", user(name))
	c.must(err)
	c.must(p.DeleteOverride(c.t.Context(), "l", info.Subject))
}

func (c *cluster) rollBack(p *process) {
	c.t.Helper()
	_, _, err := p.RollbackPolicy(c.t.Context(), 0)
	c.must(err)
}

// skipTo moves every clock on to the start of a day of 2027.
func (c *cluster) skipTo(month time.Month, day int) {
	c.skip(time.Date(2027, month, day, 0, 0, 0, 0, time.UTC).Sub(epoch) - c.now())
}

func TestAVariantWithAnotherPeriodErasesNoWindow(t *testing.T) {
	for _, algorithm := range windows {
		t.Run(algorithm, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				a := c.found(1, oneLimit("rate: 3/hour, algorithm: "+algorithm+", variants: [{name: export, match: {path: /export}, rate: 1/s}]"))[0]
				want(c, "at first", c.passes("anna", 3, a), 3)
				want(c, "an export", c.variantPasses(a, "anna", "path", "/export", 1, 1), 0)
				time.Sleep(6 * time.Second)
				want(c, "six seconds later", c.passes("anna", 3, a), 0)
				want(c, "exports then", c.variantPasses(a, "anna", "path", "/export", 3, 1), 1)

				c.stop(a)
				a = c.start(a.machine)
				c.awaitRest()
				want(c, "after a restart", c.passes("anna", 3, a), 0)
				c.skip(2 * time.Hour)
				want(c, "two hours later", c.passes("anna", 4, a), 3)
			})
		})
	}
}

func TestAShortDetourGivesNoMonthBack(t *testing.T) {
	const plan = "algorithm: fixed_window, status: 402, rate: "
	for name, detour := range map[string]func(*cluster, *process){
		"an override that runs out": func(c *cluster, p *process) {
			c.setOverride(p, "anna", bucket.Override{Rate: bucket.Rate{Count: 1, Period: time.Second}, Expires: bucket.At(p.Now().Add(2 * time.Second))})
		},
		"an override that is deleted": func(c *cluster, p *process) {
			c.setOverride(p, "anna", bucket.Override{Rate: bucket.Rate{Count: 1, Period: time.Second}})
			time.Sleep(2 * time.Second)
			want(c, "under the override", c.passes("anna", 2, p), 1)
			c.deleteOverride(p, "anna")
		},
		"a policy that is rolled back": func(c *cluster, p *process) {
			c.applyOn(p, oneLimit(plan+"1000/s"))
			time.Sleep(5 * time.Second)
			c.rollBack(p)
		},
		"a time zone that is rolled back": func(c *cluster, p *process) {
			c.skipTo(time.March, 31)
			c.applyOn(p, oneLimit(plan+"1000/month, timezone: Pacific/Auckland"))
			want(c, "in Auckland's March", c.passes("anna", 1, p), 0)
			c.skip(12 * time.Hour)
			c.rollBack(p)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				all := c.found(3, oneLimit(plan+"1000/month"))
				want(c, "the month", c.check(all[0], "anna", 1000).Allowed, true)
				detour(c, all[1])
				time.Sleep(10 * time.Second)
				want(c, "afterwards", c.check(all[2], "anna", 1).Status, bucket.StatusPaymentRequired)
				c.skipTo(time.April, 1)
				want(c, "the next month", c.check(all[2], "anna", 1000).Allowed, true)
			})
		})
	}
}

func TestAVariantKeepsItsBillingDay(t *testing.T) {
	const plans = "algorithm: fixed_window, rate: %d/month, variants: [{name: pro, match: {plan: pro}, rate: 100/month, starts_on: 15}]"
	for name, disturb := range map[string]func(*cluster, *process){
		"the base rate changes": func(c *cluster, p *process) { c.applyOn(p, oneLimit(fmt.Sprintf(plans, 20))) },
		"it is blocked and unblocked": func(c *cluster, p *process) {
			c.setOverride(p, "anna", bucket.Override{Block: true})
			c.deleteOverride(p, "anna")
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				a := c.found(1, oneLimit(fmt.Sprintf(plans, 10)))[0]
				c.skipTo(time.March, 20)
				want(c, "on 20 March", c.variantPasses(a, "anna", "plan", "pro", 2, 100), 1)
				time.Sleep(5 * time.Second)
				disturb(c, a)
				c.skipTo(time.April, 2)
				want(c, "on 2 April", c.variantPasses(a, "anna", "plan", "pro", 1, 1), 0)
				c.skipTo(time.April, 15)
				want(c, "on 15 April", c.variantPasses(a, "anna", "plan", "pro", 2, 100), 1)
			})
		})
	}
}

// The lost owner had logged nothing, and the first check afterwards is under the other period.
func TestALossCountsInEveryPeriod(t *testing.T) {
	for _, algorithm := range windows {
		t.Run(algorithm, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				a := c.found(1, oneLimit("rate: 20/hour, allowance: 10, algorithm: "+algorithm+", variants: [{name: export, match: {path: /export}, rate: 20/s}]"))[0]
				want(c, "unlogged", c.passes("anna", 4, a), 4)
				c.crash(a, false)
				a = c.start(a.machine)
				c.awaitRest()
				time.Sleep(3 * time.Second)
				want(c, "an export", c.variantPasses(a, "anna", "path", "/export", 1, 1), 1)
				want(c, "the rest of the hour", c.passes("anna", 20, a), 10)
			})
		})
	}
}

func TestAFastOverrideStopsRefillingWhenItEnds(t *testing.T) {
	scenario(t, func(c *cluster) {
		a := c.found(1, oneLimit("rate: 1000/30d"))[0]
		c.check(a, "anna", 1000)
		c.setOverride(a, "anna", bucket.Override{Rate: bucket.Rate{Count: 1, Period: time.Second}, Expires: bucket.At(a.Now().Add(2500 * ms))})
		c.skip(30 * time.Minute)
		want(c, "half an hour later", c.passes("anna", 100, a), 3) // two and a half, and 0.7 of its own
	})
}

func TestWhatWasLawfulDrainsAtTheFasterRate(t *testing.T) {
	scenario(t, func(c *cluster) {
		a := c.found(1, oneLimit("rate: 60/hour, variants: [{name: pro, match: {plan: pro}, rate: 10000/hour}]"))[0]
		want(c, "as a pro", c.variantPasses(a, "anna", "plan", "pro", 1, 5000), 1)
		want(c, "the wait after a downgrade", c.check(a, "anna", 1).RetryAfter.Round(time.Minute), 31*time.Minute)
		c.skip(31 * time.Minute)
		want(c, "then", c.passes("anna", 5, a), 1)

		c.applyOn(a, oneLimit("rate: 6000/minute"))
		c.check(a, "bruno", 3000)
		c.applyOn(a, oneLimit("rate: 60/minute"))
		want(c, "the wait after a new policy", c.check(a, "bruno", 1).RetryAfter.Round(time.Second), 30*time.Second)
	})
}

func TestAnOverrideGoesWhenItsLimitLeavesTheHistory(t *testing.T) {
	scenario(t, func(c *cluster) {
		a := c.found(1, oneLimit("rate: 5/hour"))[0]
		c.setOverride(a, "anna", bucket.Override{Block: true})
		c.applyOn(a, "limits: [{name: other, rate: 1/s}]")
		c.rollBack(a)
		want(c, "after a rollback", c.passes("anna", 1, a), 0)
		for i := range 40 {
			c.applyOn(a, fmt.Sprintf("limits: [{name: other, rate: %d/s}]", i+1))
		}
		c.applyOn(a, oneLimit("rate: 5/hour"))
		want(c, "under a new limit of that name", c.passes("anna", 1, a), 1)
		want(c, "overrides", len(a.Overrides()), 0)
	})
}

func TestUseCountsOnceWhenALimitGetsItsHomeBack(t *testing.T) {
	for _, keys := range []string{
		"rate: 900/month, algorithm: fixed_window", "rate: 900/30d", "rate: 900/30d, algorithm: sliding_log", "rate: 900/30d, algorithm: sliding_window",
	} {
		for _, home := range []string{"roma", "napoli"} {
			t.Run(keys+" in "+home, func(t *testing.T) {
				scenario(t, func(c *cluster) {
					milano, roma, napoli := c.italy(homed(keys + ", allowance: 0, home: roma"))
					c.check(napoli, "anna", 100)
					time.Sleep(time.Second)
					c.applyOn(roma, homed(keys+", allowance: 0"))
					c.check(milano[0], "anna", 1)
					c.check(roma, "anna", 2)
					c.check(napoli, "anna", 4)
					c.applyOn(roma, homed(keys+", allowance: 0, home: "+home))
					time.Sleep(recovery)
					want(c, "used", c.used(milano[1], "anna"), 107)
				})
			})
		}
	}
}

// Every region's copy has the reservation, and only the region that made it hears how it ends.
func TestAReservationCountsOnceWhenALimitGetsItsHomeBack(t *testing.T) {
	const keys = "rate: 900/month, algorithm: fixed_window, unit: tokens, allowance: 0"
	for _, home := range []string{"roma", "napoli"} {
		t.Run(home, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				milano, roma, napoli := c.italy(homed(keys + ", home: roma"))
				settle := func(p *process, d bucket.Decision, tokens bucket.Units) {
					_, err := p.Settle(c.t.Context(), d.Reservation, used(tokens))
					c.must(err)
				}
				c.reserve(napoli, "abandoned", 40, 3*time.Second)
				atHome := c.reserve(roma, "settled at home", 40, 3*time.Second)
				longHeld := c.reserve(roma, "held long, and settled at home", 40, time.Minute)
				abroad := c.reserve(napoli, "settled abroad", 40, 3*time.Second)
				later := c.reserve(milano[0], "settled later", 40, time.Minute)
				time.Sleep(countsTravel)

				c.applyOn(roma, homed(keys))
				settle(roma, atHome, 10)
				settle(roma, longHeld, 10)
				settle(napoli, abroad, 55)
				time.Sleep(3 * time.Second) // for the short ones to run out in the other regions
				c.applyOn(roma, homed(keys+", home: "+home))
				time.Sleep(recovery)
				settle(milano[0], later, 5)

				for name, tokens := range map[string]bucket.Units{
					"abandoned": 40, "settled at home": 10, "held long, and settled at home": 10, "settled abroad": 55, "settled later": 5,
				} {
					want(c, "taken by the one that is "+name, 900-c.remaining(milano[1], name), tokens)
				}
			})
		})
	}
}
