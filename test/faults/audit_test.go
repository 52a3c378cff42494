package faults

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node"
)

func (c *cluster) as(name string) context.Context {
	return node.WithActor(c.t.Context(), node.Actor{Name: name, From: "192.0.2.1:4000"})
}

// trail returns every entry that a query chooses, oldest first, and the last page.
func (c *cluster) trail(p *process, q node.AuditQuery) (all []*state.AuditEntry, page node.AuditPage) {
	c.t.Helper()
	for {
		var err error
		page, err = p.Audit(c.t.Context(), q)
		c.must(err)
		all, q.Before = append(all, page.Entries...), page.Next
		if page.Next == (state.AuditPosition{}) {
			slices.Reverse(all)
			return all, page
		}
	}
}

// deeds says who did what, through which region, and then which regions were not read.
func (c *cluster) deeds(p *process, q node.AuditQuery) string {
	c.t.Helper()
	var texts []string
	entries, page := c.trail(p, q)
	for _, e := range entries {
		if e.By.Name != "(policy file)" { // Which node's file comes first is chance.
			texts = append(texts, fmt.Sprintf("%s %s in %s", e.By.Name, e.Action, e.By.Region))
		}
	}
	for _, unread := range page.Unread {
		texts = append(texts, fmt.Sprintf("not %s", unread.Region))
	}
	return strings.Join(texts, "; ")
}

// With no allowance a loss charges nothing, so a bucket shows exactly the changes that were made.
const exact = "rate: 1000000/month, algorithm: fixed_window, allowance: 0, on_partition: deny"

// changer refunds and grants without pause, through whichever node is up.
type changer struct {
	name              string
	refunded, granted int // as far as it was told
}

func (ch *changer) run(c *cluster, random *rand.Rand, stop <-chan struct{}) {
	ctx := c.as(ch.name)
	for i := 0; ; i++ {
		select {
		case <-stop:
			return
		case <-time.After(time.Duration(20+random.IntN(60)) * ms):
		}
		refund := &bucket.Check{Attributes: user(ch.name), Cost: -1}
		if i%3 == 1 {
			refund.ChargeID = fmt.Sprint(i)
		}
		// Whatever has an ID is sent twice, and counts once.
		done := false
		for range min(i%3+1, 2) {
			up := c.running()
			if len(up) == 0 {
				break
			}
			p := up[random.IntN(len(up))]
			p.call(func() {
				var err error
				if i%3 == 2 {
					_, _, err = p.Grant(ctx, "l", user(ch.name+"-buyer"), node.Grant{ID: fmt.Sprint(i), Units: 1})
				} else {
					err = p.Charge(ctx, refund, new(bucket.Decision))
				}
				done = done || err == nil
			})
		}
		switch {
		case done && i%3 == 2:
			ch.granted++
		case done:
			ch.refunded++
		}
	}
}

func TestThroughCrashesEveryChangeHasOneEntryAndNoOtherDoes(t *testing.T) {
	scenario(t, func(c *cluster) {
		const used = 100_000
		all, stop := c.found(3, oneLimit(exact)), make(chan struct{})
		var changers []*changer
		var running sync.WaitGroup
		for i, name := range users("desk", 6) {
			c.must(all[0].Charge(c.t.Context(), &bucket.Check{Attributes: user(name), Cost: used}, new(bucket.Decision)))
			ch := &changer{name: name}
			changers = append(changers, ch)
			running.Go(func() { ch.run(c, rand.New(rand.NewPCG(1, uint64(i))), stop) })
		}
		for round := range 6 {
			victim := c.roles()[round%2] // the leader, or a follower
			// Slow disks keep commits in flight, and make some rounds fail after they were appended.
			c.delayEveryDisk(time.Duration(30+round*40) * ms)
			time.Sleep(time.Second)
			if round%3 == 2 {
				mend := c.isolate(victim.machine.name)
				time.Sleep(time.Second)
				c.crash(victim, true)
				mend()
			} else {
				c.crash(victim, round == 1)
			}
			c.delayEveryDisk(0)
			time.Sleep(3 * time.Second)
			c.start(victim.machine)
			c.awaitRest()
		}
		close(stop)
		running.Wait()
		for _, p := range c.running() {
			c.crash(p, true)
		}
		for _, m := range c.all() {
			c.start(m)
		}
		c.awaitRest()

		for _, p := range c.running() {
			for _, ch := range changers {
				refunds, _ := c.trail(p, node.AuditQuery{By: ch.name, Action: "refund", Size: 50})
				grants, _ := c.trail(p, node.AuditQuery{By: ch.name, Action: "bucket grant"})
				buyer, err := p.Bucket(c.t.Context(), "l", user(ch.name+"-buyer"))
				c.must(err)
				want(c, ch.name+"'s refunds", bucket.Units(len(refunds)), used-c.used(p, ch.name))
				want(c, ch.name+"'s grants", len(grants), len(buyer.Credits))
				want(c, "all that were answered", len(refunds) >= ch.refunded && len(grants) >= ch.granted && ch.granted > 20, true)
				for i := 1; i < len(refunds); i++ {
					want(c, "each starts where the last ended", refunds[i].Before, refunds[i-1].After)
				}
			}
		}
	})
}

func TestTheTrailHasEveryRegionsChanges(t *testing.T) {
	scenario(t, func(c *cluster) {
		home, away := regions[0], regions[1]
		policy := fmt.Sprintf("regions: [%s, %s]\n", home, away) + oneLimit("rate: 100/30d, home: "+home)
		c.foundRegions(map[string]int{home: 1, away: 2}, 20*ms, policy)
		here, there := inRegion(c.running(), home)[0], inRegion(c.running(), away)
		ctx := c.as("desk")
		_, _, err := there[0].Grant(ctx, "l", user("anna"), node.Grant{ID: "x", Units: 5})
		c.must(err)
		_, err = there[1].SetOverride(ctx, "l", user("anna"), bucket.Override{Capacity: 7})
		c.must(err)
		c.must(there[1].Charge(c.as("shop"), &bucket.Check{Attributes: user("anna"), Cost: -1}, new(bucket.Decision)))
		_, _, err = there[0].ApplyPolicy(c.as("ci"), []byte(strings.Replace(policy, "100/", "200/", 1)), "")
		c.must(err)
		_, err = here.ResetBucket(ctx, "l", user("anna"))
		c.must(err)

		names := strings.NewReplacer("HOME", home, "AWAY", away)
		for _, p := range c.running() {
			want(c, "through "+p.name, c.deeds(p, node.AuditQuery{Size: 2}), names.Replace(
				"desk bucket grant in AWAY; desk override set in AWAY; shop refund in AWAY; ci policy apply in AWAY; desk bucket reset in HOME"))
			want(c, "the revision's token", p.PolicyHistory()[0].Token, "ci")
		}
		defer c.isolate(here.machine.name)()
		for _, p := range there {
			want(c, "without the home", c.deeds(p, node.AuditQuery{}), names.Replace("ci policy apply in AWAY; not HOME"))
		}
	})
}

func TestTheTrailOutlivesARestore(t *testing.T) {
	scenario(t, func(c *cluster) {
		p := c.found(1, oneLimit(roomy))[0]
		_, err := p.ResetBucket(c.as("before"), "l", user("anna"))
		c.must(err)
		var file bytes.Buffer
		c.must(p.SaveSnapshot(c.as("cron"), &file, false))
		_, err = p.ResetBucket(c.as("after"), "l", user("anna"))
		c.must(err)
		restore := func(p *process) {
			_, err := p.RestoreSnapshot(c.as("ops"), bytes.NewReader(file.Bytes()), true)
			c.must(err)
		}

		restore(p)
		const saved = "before bucket reset in default; cron snapshot save in default; "
		want(c, "in its own region", c.deeds(p, node.AuditQuery{}), saved+"after bucket reset in default; ops snapshot restore in default")
		p = c.replace(1, "")[0]
		restore(p)
		want(c, "in a new one", c.deeds(p, node.AuditQuery{}), saved+"ops snapshot restore in default")
	})
}

func TestAtLevel1ARefundIsLoggedAndTheTrailSaysWhyItIsEmpty(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.hold("a")
		p := c.found(1, oneLimit(roomy))[0]
		refund := &bucket.Check{Attributes: user("anna"), Cost: -3}
		c.must(p.Charge(c.as("shop"), refund, new(bucket.Decision)))
		want(c, "it is logged", c.logged("units=3 by=shop"), true)
		want(c, "the trail", c.deeds(p, node.AuditQuery{}), "not default")

		c.hold("")
		p = c.startAnew(p)
		c.await("level 2", patience, func() bool { return p.Status().Upgrade.Level == 2 })
		c.must(p.Charge(c.as("shop"), refund, new(bucket.Decision)))
		want(c, "once it has risen", c.deeds(p, node.AuditQuery{}), "shop refund in default")
	})
}
