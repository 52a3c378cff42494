package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// These scenarios are about what a bucket keeps through a change that it does not see happen.

func TestARenamedVariantKeepsItsRate(t *testing.T) {
	scenario(t, func(c *cluster) {
		const p = "rate: 1000/s, variants: [{name: %s, match: {plan: free}, rate: 100/30d}]"
		a := c.found(1, oneLimit(fmt.Sprintf(p, "free")))[0]
		want(c, "first", c.variantPasses(a, "anna", "plan", "free", 2, 100), 1)
		time.Sleep(5 * time.Second)
		c.applyOn(a, oneLimit(fmt.Sprintf(p, "basic")))
		time.Sleep(2 * time.Second)
		want(c, "after the rename", c.variantPasses(a, "anna", "plan", "free", 120, 1), 0)
	})
}

func TestARenamedVariantKeepsItsRateAtLevel1(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.hold("a")
		const p = "rate: 1000/s, variants: [{name: %s, match: {plan: free}, rate: 100/30d}]"
		a := c.found(1, oneLimit(fmt.Sprintf(p, "free")))[0]
		want(c, "level", a.Status().Upgrade.Level, 1)
		want(c, "first", c.variantPasses(a, "anna", "plan", "free", 2, 100), 1)
		time.Sleep(5 * time.Second)
		c.applyOn(a, oneLimit(fmt.Sprintf(p, "basic")))
		time.Sleep(2 * time.Second)
		want(c, "after the rename", c.variantPasses(a, "anna", "plan", "free", 120, 1), 0)
	})
}

func TestARollbackPutsABucketBackUnderItsVariant(t *testing.T) {
	scenario(t, func(c *cluster) {
		const p = "rate: 1000/hour, variants: [{name: free, match: {plan: free}, rate: 100/30d}]"
		a := c.found(1, oneLimit(p))[0]
		want(c, "first", c.variantPasses(a, "anna", "plan", "free", 2, 100), 1)
		c.applyOn(a, oneLimit("rate: 1000/hour"))
		time.Sleep(2 * time.Second)
		c.rollBack(a)
		c.skip(time.Hour)
		want(c, "an hour after the rollback", c.variantPasses(a, "anna", "plan", "free", 120, 1), 0)
	})
}

func TestAMomentUnderALargerRuleForgivesNoDebt(t *testing.T) {
	for _, detour := range []bool{false, true} {
		t.Run(fmt.Sprint(detour), func(t *testing.T) {
			scenario(t, func(c *cluster) {
				a := c.found(1, oneLimit("rate: 60/hour, variants: [{name: pro, match: {plan: pro}, rate: 10000/hour}]"))[0]
				c.must(c.chargeAs(a, "", 5000))
				if detour {
					c.setOverride(a, "anna", bucket.Override{Rate: bucket.Rate{Count: 10000, Period: time.Hour}, Expires: bucket.At(a.Now().Add(2 * time.Second))})
				}
				time.Sleep(3 * time.Second)
				want(c, "wait", c.check(a, "anna", 1).RetryAfter.Round(time.Hour), 82*time.Hour)
			})
		})
	}
}

func TestAnOverrideEndsEvenIfItsBucketHasNoOwner(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, oneLimit("rate: 1000/30d, on_partition: deny"))
		all := c.roles()
		anna := c.ownedBy(all[1], 1)[0]
		c.setOverride(all[0], anna, bucket.Override{Rate: bucket.Rate{Count: 1000, Period: time.Hour}})
		want(c, "used up", c.check(all[0], anna, 1000).Allowed, true)
		info, err := all[0].Bucket(c.t.Context(), "l", user(anna))
		c.must(err)
		c.crash(all[1], false)
		c.must(all[0].DeleteOverride(c.t.Context(), "l", info.Subject))
		time.Sleep(recovery)
		c.start(all[1].machine)
		c.awaitRest()
		c.skip(time.Hour)
		want(c, "an hour after the deletion", c.check(all[0], anna, 990).Allowed, false)
	})
}

func TestASlowerRateOutlivesManyChangesOfItsLimit(t *testing.T) {
	scenario(t, func(c *cluster) {
		const p = "limits: [{name: l, per: user, rate: 1000/%s, variants: [{name: x, match: {plan: x}, rate: %d/day}]}]"
		a := c.found(1, fmt.Sprintf(p, "hour", 1))[0]
		want(c, "used up", c.check(a, "anna", 1000).Allowed, true)
		for i := range 34 {
			c.applyOn(a, fmt.Sprintf(p, "30d", i+1))
			if i == 0 {
				c.skip(time.Hour)
				want(c, "peek", c.remaining(a, "anna") < 10, true)
			}
		}
		want(c, "after 33 more revisions", c.check(a, "anna", 990).Allowed, false)
	})
}

func TestASlowerRateOutlivesThePolicysHistory(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint(restart), func(t *testing.T) {
			scenario(t, func(c *cluster) {
				const p = "limits: [{name: l, per: user, rate: 1000/%s}, {name: other, match: {plan: x}, rate: %d/day}]\n#%s\n"
				a := c.found(1, fmt.Sprintf(p, "hour", 1, ""))[0]
				want(c, "used up", c.check(a, "anna", 1000).Allowed, true)
				c.applyOn(a, fmt.Sprintf(p, "30d", 1, ""))
				for i := range 32 {
					c.applyOn(a, fmt.Sprintf(p, "30d", i+2, ""))
				}
				for i := range 14 {
					c.applyOn(a, fmt.Sprintf(p, "30d", i+100, fmt.Sprintf("%01000000d", 0)))
				}
				c.skip(time.Hour)
				if restart {
					c.stop(a)
					a = c.start(a.machine)
					c.awaitRest()
				}
				want(c, "an hour later", c.check(a, "anna", 900).Allowed, false)
			})
		})
	}
}

func TestALossCountsInAPeriodThatWasDropped(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, oneLimit("rate: 20/hour, allowance: 10, on_partition: deny, algorithm: fixed_window, variants: [{name: d, match: {plan: d}, rate: 20/day}, {name: w, match: {plan: w}, rate: 20/week}, {name: m, match: {plan: m}, rate: 20/month}, {name: s, match: {plan: s}, rate: 20/s}]"))
		all := c.roles()
		o := all[1]
		anna := c.ownedBy(o, 1)[0]
		n := c.passes(anna, 15, o)
		for _, v := range []string{"d", "w", "m", "s"} {
			c.variantPasses(o, anna, "plan", v, 1, 6)
		}
		time.Sleep(5 * time.Second)
		c.isolate(o.machine.name)
		for range 5 {
			if d := c.check(o, anna, 1); d.Allowed && !d.Degraded {
				n++
			}
		}
		time.Sleep(recovery)
		for range 10 {
			if d := c.check(all[0], anna, 1); d.Allowed && !d.Degraded {
				n++
			}
		}
		want(c, "admitted under 20/hour", max(n, 20), 20)
	})
}

func TestALossFallsInItsOwnWindowAfterTheClocksStepBack(t *testing.T) {
	for _, past := range []time.Duration{70 * ms, 140 * ms, 280 * ms, 420 * ms} {
		t.Run(fmt.Sprint(past), func(t *testing.T) {
			scenario(t, func(c *cluster) {
				a := c.found(1, oneLimit("rate: 20/minute, allowance: 10, algorithm: fixed_window"))[0]
				time.Sleep(time.Minute - 5*time.Second - c.now())
				c.skipped.Add(int64(past))
				time.Sleep(time.Minute + 5*ms - c.now())
				n := c.passes("anna", 4, a)
				c.crash(a, false)
				c.stepEveryClock(-time.Hour)
				a = c.start(a.machine)
				c.awaitRest()
				time.Sleep(3 * time.Second)
				n += c.passes("anna", 25, a)
				want(c, "admitted in one minute", max(n, 20), 20)
			})
		})
	}
}

func TestAShortRuleBetweenTwoBillingDaysGivesNoMonthBack(t *testing.T) {
	scenario(t, func(c *cluster) {
		a := c.found(1, oneLimit("rate: 10/month, algorithm: fixed_window, variants: "+
			"[{name: mid, match: {plan: mid}, starts_on: 15}, {name: fast, match: {plan: fast}, rate: 2/s}]"))[0]
		want(c, "the month", c.check(a, "anna", 10).Allowed, true)
		c.variantPasses(a, "anna", "plan", "fast", 1, 1)
		time.Sleep(3 * time.Second)
		want(c, "under another billing day", c.variantPasses(a, "anna", "plan", "mid", 10, 1), 0)
	})
}

func TestARepeatMovesNoBucketToItsRule(t *testing.T) {
	fast := append(user("anna"), bucket.Attribute{Name: "plan", Value: "fast"})
	for name, send := range map[string]func(*cluster, *process) error{
		"a charge": func(c *cluster, p *process) error {
			return p.Charge(c.t.Context(), &bucket.Check{Attributes: fast, Cost: 1, ChargeID: "one"}, new(bucket.Decision))
		},
		"a grant": func(c *cluster, p *process) error {
			_, _, err := p.Grant(c.t.Context(), "l", fast, node.Grant{ID: "one", Units: 1})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				a := c.found(1, oneLimit("rate: 10/day, variants: [{name: fast, match: {plan: fast}, rate: 10/s}]"))[0]
				c.must(send(c, a))
				c.passes("anna", 12, a)
				c.must(send(c, a))
				time.Sleep(2 * time.Second)
				want(c, "after the repeat", c.passes("anna", 10, a), 0)
			})
		})
	}
}
