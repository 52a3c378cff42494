package faults

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/node"
)

// hold makes some machines' processes run with --hold-upgrade, and no others.
func (c *cluster) hold(names string) {
	c.settings = func(cfg *node.Config) { cfg.HoldUpgrade = strings.Contains(names, cfg.Name) }
}

func (c *cluster) startAnew(p *process) *process {
	c.stop(p)
	p = c.start(p.machine)
	c.awaitRest()
	return p
}

func waitsFor(err error, who string) bool {
	return errors.Is(err, node.ErrNeedsUpgrade) && errors.Is(err, node.ErrUnchanged) && strings.Contains(err.Error(), who)
}

func TestANewRegionStartsAtTheNewestLevel(t *testing.T) {
	scenario(t, func(c *cluster) {
		for _, p := range c.found(3, oneLimit("rate: 1/s")) {
			want(c, "the upgrade", fmt.Sprint(p.Status().Upgrade), "{2 2 2 []}")
		}
		want(c, "it rose after its founding", c.logged("raised the region's feature level"), false)
	})
}

func TestAHeldRegionRisesOnceItIsLetGo(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.hold("b")
		all := c.found(3, oneLimit("rate: 3/hour, algorithm: fixed_window, variants: [{name: export, match: {path: /export}, rate: 1/s}]"))
		a := all[0]
		want(c, "at level 1", c.passes("anna", 4, all...), 3)
		want(c, "a charge with an id", waitsFor(c.chargeAs(a, "x", 1), "b in region default runs with --hold-upgrade"), true)
		var old bytes.Buffer
		c.must(a.SaveSnapshot(c.t.Context(), &old, false))

		c.crash(all[2], false)
		c.hold("")
		c.stop(all[1])
		c.start(all[1].machine)
		time.Sleep(recovery)
		want(c, "while one is down", fmt.Sprint(a.Status().Upgrade), "{1 1 2 [c in region default is down]}")
		c.start(all[2].machine)
		c.await("the level rises", patience, func() bool { return a.Status().Upgrade.Level == 2 })
		c.awaitRest()

		for _, when := range []string{"after the rise", "after a restore of format 1"} {
			c.variantPasses(a, "anna", "path", "/export", 1, 1)
			time.Sleep(6 * time.Second)
			want(c, when, c.passes("anna", 3, a), 0)
			_, err := a.RestoreSnapshot(c.t.Context(), bytes.NewReader(old.Bytes()), true)
			c.must(err)
			want(c, "the level "+when, a.Status().Upgrade.Level, 2)
		}
	})
}

func TestWhatCrossesRegionsWaitsForAllOfThem(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.hold("d")
		milano, roma, napoli := c.italy(homed("rate: 900/month, algorithm: fixed_window, allowance: 0, home: roma"))
		want(c, "levels", fmt.Sprint(roma.Status().Upgrade), "{2 1 2 [d in region napoli runs with --hold-upgrade]}")
		want(c, "a charge with an id", waitsFor(c.chargeAs(milano[0], "x", 1), "d in region napoli"), true)
		var newer bytes.Buffer
		c.must(roma.SaveSnapshot(c.t.Context(), &newer, false))
		_, err := napoli.RestoreSnapshot(c.t.Context(), &newer, true)
		want(c, "a restore of format 2", waitsFor(err, "d in region napoli"), true)

		c.check(milano[0], "anna", 100)
		c.applyOn(roma, homed("rate: 800/month, algorithm: fixed_window, allowance: 0, home: napoli"))
		c.awaitRest()
		want(c, "used, at a home of level 1", c.used(milano[0], "anna"), 100)

		c.hold("")
		c.startAnew(napoli)
		c.await("every region has risen", patience, func() bool { return milano[0].Status().Upgrade.Shared == 2 })
		c.must(c.chargeAs(milano[0], "x", 1))
		c.must(c.chargeAs(milano[0], "x", 1))
		want(c, "used in the end", c.used(milano[0], "anna"), 101)
	})
}
