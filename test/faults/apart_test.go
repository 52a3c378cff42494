package faults

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/node/secret"
)

// homed is a policy of one limit, "l", per user, that three regions share.
func homed(keys string) string { return oneLimit(keys) + "regions: [milano, roma, napoli]\n" }

// italy founds three regions, 20 ms apart. Only milano has two nodes.
func (c *cluster) italy(policy string) (milano []*process, roma, napoli *process) {
	c.foundRegions(map[string]int{"milano": 2, "roma": 1, "napoli": 1}, 10*ms, policy)
	all := c.running()
	return all[:2], all[2], all[3]
}

// part cuts p's region off, and waits until it knows.
func (c *cluster) part(p *process) (heal func()) {
	mend := c.isolate(c.in(p.machine.region)...)
	c.await(p.name+" knows that its region is cut off", recovery, func() bool { return p.complains("has been silent") })
	return func() {
		mend()
		time.Sleep(recovery)
		c.awaitRest()
	}
}

func (c *cluster) used(p *process, name string) bucket.Units {
	c.t.Helper()
	info, err := p.Bucket(c.t.Context(), "l", user(name))
	c.must(err)
	return info.Used
}

func (c *cluster) applyOn(p *process, policy string) {
	c.t.Helper()
	_, _, err := p.ApplyPolicy(c.t.Context(), []byte(policy), "")
	c.must(err)
}

func TestARegionThatIsCutOffHasAThirdOfWhatIsLeft(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano, roma, napoli := c.italy(homed("rate: 900/month, algorithm: fixed_window, allowance: 0, home: roma"))
		want(c, "before", c.check(napoli, "anna", 300).Allowed && c.check(napoli, "spent", 900).Allowed, true)
		time.Sleep(100 * ms)
		heal := c.part(milano[0])
		want(c, "in milano", c.passes("anna", 400, milano...), 200)
		want(c, "of what was spent", c.passes("spent", 4, milano...), 0)
		want(c, "milano says why", milano[1].complains("lease of 1/3"), true)

		c.stop(milano[1])
		milano[1] = c.start(milano[1].machine)
		time.Sleep(recovery)
		want(c, "after a restart", c.passes("anna", 10, milano...), 0)
		want(c, "elsewhere", c.passes("anna", 100, roma, napoli), 100)
		heal()
		want(c, "once reported", c.used(roma, "anna"), 600)
		want(c, "the rest", c.passes("anna", 310, milano[0], roma), 300)
	})
}

func TestTwoPoliciesAcrossASplitEndInOne(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano, roma, napoli := c.italy("regions: [milano, roma, napoli]\nlimits: []")
		heal := c.part(napoli)
		// Each side gives the new limit another home, and counts there.
		c.applyOn(napoli, homed("rate: 100/day, algorithm: fixed_window, home: napoli"))
		time.Sleep(ms) // the later one wins, and a lone node may commit in no virtual time at all
		c.applyOn(milano[0], homed("rate: 50/day, algorithm: fixed_window, home: roma"))
		time.Sleep(time.Second)
		want(c, "on one side", c.passes("anna", 10, napoli), 10)
		want(c, "on the other", c.passes("anna", 15, roma), 15)
		heal()
		for _, p := range c.running() {
			var history []string
			for _, r := range p.PolicyHistory()[:2] {
				history = append(history, fmt.Sprint(r.Number, " ", r.Region, " ", r.Overruled))
			}
			want(c, "the history of "+p.name, strings.Join(history, "; "), "2 milano false; 2 napoli true")
		}
		want(c, "the rest", c.passes("anna", 40, c.running()...), 25)
	})
}

func TestARegionCatchesUpAfterAGap(t *testing.T) {
	scenario(t, func(c *cluster) {
		policy := func(home string) string { return homed("rate: 10/day, algorithm: sliding_log, home: " + home) }
		milano, roma, napoli := c.italy(policy("roma"))
		heal := c.part(napoli)
		crowd := users("u", 10_000) // more than one digest has room for
		want(c, "meanwhile", c.batch(roma, crowd, 7), len(crowd))
		c.applyOn(roma, policy("milano"))
		heal()

		c.crash(milano[0], true)
		c.crash(milano[1], true)
		time.Sleep(recovery)
		_, err := roma.ForcePolicy(c.t.Context(), []byte(policy("napoli")), "")
		c.must(err)
		want(c, "past what the copies show", c.batch(napoli, crowd, 4), 0)
		want(c, "within it", c.batch(napoli, crowd, 3), len(crowd))
	})
}

func TestAHomeThatLostItsDisksGetsTheCopiesBack(t *testing.T) {
	scenario(t, func(c *cluster) {
		_, roma, napoli := c.italy(homed("rate: 100/month, algorithm: fixed_window, allowance: 4, home: roma"))
		want(c, "before", c.check(napoli, "anna", 60).Allowed, true)
		_, err := napoli.SetOverride(c.t.Context(), "l", user("mallory"), bucket.Override{Block: true})
		c.must(err)
		c.crash(roma, true)
		c.wipe(roma.machine)
		c.settings = func(cfg *node.Config) { cfg.Bootstrap = []string{cfg.Name} }
		roma = c.start(roma.machine)
		time.Sleep(recovery)
		c.awaitRest()
		want(c, "blocked", c.check(roma, "mallory", 1).Allowed, false)
		want(c, "the rest, less one allowance", c.passes("anna", 50, c.running()...), 36)
	})
}

func TestARetiredRegionIsForgotten(t *testing.T) {
	scenario(t, func(c *cluster) {
		_, roma, napoli := c.italy(homed("rate: 100/day, home: napoli"))
		want(c, "before", c.passes("anna", 30, roma), 30)
		c.applyOn(roma, oneLimit("rate: 100/day, home: roma")+"regions: [milano, roma]")
		c.stop(napoli)
		c.await("napoli is forgotten", patience, func() bool { return len(roma.Regions()) == 2 })
		want(c, "problems", len(roma.Status().Problems), 0)
		want(c, "the rest", c.passes("anna", 80, c.running()...), 70)
	})
}

func TestACutInTheRateReachesBucketsThatALateHomeHandsOver(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano, roma, _ := c.italy(homed("rate: 60/minute, allowance: 0, home: roma"))
		heal := c.part(roma)
		c.applyOn(milano[0], homed("rate: 60/day, allowance: 0, home: roma"))
		time.Sleep(5 * time.Second)
		want(c, "at the old rate", c.check(roma, "anna", 60).Allowed, true)
		heal()
		left := 60 - int(c.used(roma, "anna"))
		c.applyOn(milano[0], homed("rate: 60/day, allowance: 0, home: milano"))
		time.Sleep(recovery)
		want(c, "at the new home", c.passes("anna", 20, milano...), left)
	})
}

func TestNoCheckIsDegradedOnTheWayToANewHome(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano, _, _ := c.italy(homed("rate: 1000/day"))
		for _, home := range []string{"roma", "milano", "napoli", "roma"} {
			var checks sync.WaitGroup
			for _, p := range milano {
				checks.Go(func() {
					for _, name := range users("u", 100) {
						time.Sleep(2 * ms)
						if d := c.check(p, name, 1); d.Degraded {
							t.Errorf("%s degraded a check on the way to %s", p.name, home)
							return
						}
					}
				})
			}
			c.applyOn(milano[0], homed("rate: 1000/day, home: "+home))
			checks.Wait()
			c.awaitRest()
		}
	})
}

func TestACutInTheRateReachesCopiesInARegionThatHeardLate(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano, roma, _ := c.italy(homed("rate: 60/minute, allowance: 0, home: roma"))
		want(c, "one that refills", c.check(roma, "anna", 2).Allowed, true)
		want(c, "one that does not", c.check(roma, "bea", 60).Allowed, true)
		time.Sleep(100 * ms)
		mend := c.isolate(c.in("milano")...)
		c.applyOn(roma, homed("rate: 60/day, allowance: 0, home: roma"))
		time.Sleep(5 * time.Second)
		mend()
		time.Sleep(recovery)
		c.applyOn(roma, homed("rate: 60/day, allowance: 0, home: milano"))
		c.awaitRest()
		want(c, "a copy that was dropped as full", c.passes("anna", 60, milano...), 58)
		want(c, "one that was kept", c.passes("bea", 20, milano...), 0)
	})
}

func TestNoCheckIsDegradedWhileADistantHomeRestartsANode(t *testing.T) {
	scenario(t, func(c *cluster) {
		key := secret.New()
		c.settings = func(cfg *node.Config) { cfg.Secret = &key }
		c.foundRegions(map[string]int{"milano": 3, "roma": 1, "napoli": 1}, 70*ms, homed("rate: 1000/s, home: milano"))
		leaving, far := c.running()[0], c.running()[3]
		c.stop(leaving)
		var checks sync.WaitGroup
		for i, name := range users("u", 300) {
			checks.Go(func() {
				time.Sleep(time.Duration(i) * 10 * ms)
				if c.check(far, name, 1).Degraded {
					t.Errorf("a check was degraded at %v", c.now())
				}
			})
		}
		c.start(leaving.machine)
		checks.Wait()
	})
}
