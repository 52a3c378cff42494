package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/node"
)

// The tests of this file have an adaptive limit's checks decided away from its owners: from
// blocks, and in other regions.

func TestABlockIsDemandOnlyAsFarAsItIsUsed(t *testing.T) {
	scenario(t, func(c *cluster) {
		p := c.found(1, oneLimit("rate: 1000/s, adaptive: {max: 2000/s, every: 1s, few: 1}"))[0]
		time.Sleep(bucket.PaceNotice + 2*time.Second)
		time.Sleep(time.Second - c.now()%time.Second + 100*ms)
		for _, name := range users("u", 5) {
			b := c.takeBlock(p, name, 40)
			want(c, "the block", b.Checks, 40)
			c.must(p.ReturnBlock(c.t.Context(), b.Token, 3))
			c.must(p.ReturnBlock(c.t.Context(), b.Token, 3))
		}
		time.Sleep(1300 * ms)
		a, err := p.AdaptiveNamed("l")
		c.must(err)
		want(c, "the demand of all but one", a.Model.Last.Units, 4*3)
	})
}

func TestBlocksKeepToARateThatMoves(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(1, oneLimit("rate: 100/s, burst: 100, allowance: 64, adaptive: {min: 50/s, max: 150/s, every: 1s, confidence: 0.8}"))
		tide := tideOn(c)
		// What a block holds refills only from its settlement on, so these are not left to run out.
		tide.grab = func(p *process) int {
			b := c.takeBlock(p, "greedy", 100)
			if b.Checks > 0 {
				c.must(p.ReturnBlock(c.t.Context(), b.Token, b.Checks))
			}
			return int(b.Checks)
		}
		near := func(when string, got, rate int) {
			t.Helper()
			// A bucket with under three times the least block gives none, and carries that much over.
			if got < rate-6 || got > rate+6 {
				t.Errorf("blocks gave %d/s %s, and the rate is %d/s", got, when, rate)
			}
		}
		tide.flow("it learns", 20, func(a node.Adaptive) bool { return a.Model.Forecast != nil })
		near("at first", tide.rate(20), 100)
		tide.flow("it rises", 100, atScale(1500))
		near("in a surge", tide.rate(100), 150)
		tide.flow("a lull lowers it", 2, atScale(500))
		near("in a lull", tide.rate(2), 50)
	})
}

func TestARateMovesAtItsHomeByTheDemandOfAllRegions(t *testing.T) {
	scenario(t, func(c *cluster) {
		policy := func(home string) string {
			return homed("rate: 100/s, allowance: 40, adaptive: {min: 50/s, max: 150/s, every: 1s, confidence: 0.8}, home: " + home)
		}
		milano, roma, napoli := c.italy(policy("roma"))
		tide := tideOn(c)
		tide.home, tide.front, tide.inFlight = roma, milano[0], 6
		tide.flow("it learns", 20, func(a node.Adaptive) bool { return a.Model.Forecast != nil })
		want(c, "the subjects of another region", tide.limit().Model.Last.Subjects, 41)
		tide.flow("it rises", 100, atScale(1500))
		want(c, "the first change", tide.limit().Changes[0].Cause, adapt.Surge)
		want(c, "the rate in a surge", tide.rate(100), 150)

		away, err := napoli.AdaptiveNamed("l")
		want(c, "away from home", err == nil && away.State() == node.Elsewhere && away.Home == "roma", true)
		_, err = napoli.Freeze(c.t.Context(), "l", false)
		want(c, "a freeze there names the home", err != nil && strings.Contains(err.Error(), "roma"), true)
		_, err = roma.Freeze(c.t.Context(), "l", false)
		c.must(err)

		heal := c.part(napoli)
		c.passes("ada", 100, napoli)
		time.Sleep(1200 * ms)
		want(c, "cut off, a third of the min", c.passes("ada", 100, napoli), 20)
		heal()

		c.applyOn(roma, policy("napoli"))
		time.Sleep(recovery)
		c.awaitRest()
		tide.home, tide.left, tide.at = napoli, 100, bucket.At(epoch.Add(c.now()))
		moved := tide.limit()
		want(c, "at a new home", moved.State(), node.Learning)
		want(c, "the rate there", tide.rate(20), 100)
	})
}

func (c *cluster) takeBlock(p *process, name string, checks int64) node.Block {
	c.t.Helper()
	b, err := p.TakeBlock(c.t.Context(), &bucket.Check{Attributes: user(name), Cost: 1}, checks, new(bucket.Decision))
	c.must(err)
	return b
}
