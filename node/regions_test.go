package node_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// shared has a limit that the regions count together, unless home is empty, and one that each
// counts by itself.
func shared(home string) string {
	if home != "" {
		home = ", home: " + home
	}
	return `
regions: [milano, roma, napoli]
limits:
  - {name: plan, per: tenant, rate: 300/month, algorithm: fixed_window, allowance: 20` + home + `}
  - {name: local, per: ip, rate: 2/day}
`
}

// startRegions returns three regions of one node, each named as its region.
func startRegions(t *testing.T, policy string) *cluster {
	c := startCluster(t, policy)
	for _, name := range []string{"milano", "roma", "napoli"} {
		c.start(node.Config{Name: name, Region: name, Bootstrap: []string{name}, Policy: []byte(policy), PeerTimeout: patientTimeout})
	}
	c.meet()
	return c
}

// meet waits until the running regions have one policy, and each reaches the limit's home.
func (c *cluster) meet() {
	c.t.Helper()
	eventually(c.t, func() error {
		for name, n := range c.nodes {
			info, err := n.Bucket(c.t.Context(), "plan", attrs("tenant", "nobody"))
			if err != nil || info.Stale || info.Home != string(n.Policy().Named("plan").Home) {
				return fmt.Errorf("%s has %+v: %w", name, info, err)
			}
			regions := n.Regions()
			for other := range c.nodes {
				if !slices.ContainsFunc(regions, func(r node.RegionStatus) bool { return r.Name == other && r.SamePolicy && r.State <= node.InTouch }) {
					return fmt.Errorf("%s sees %+v", name, regions)
				}
			}
		}
		return nil
	})
}

func (c *cluster) apply(through, policy string) {
	c.t.Helper()
	if _, _, err := c.nodes[through].ApplyPolicy(c.t.Context(), []byte(policy), ""); err != nil {
		c.t.Fatal(err)
	}
	c.meet()
}

// shows waits until a region has a tenant's use at the given figure.
func (c *cluster) shows(region, tenant string, used bucket.Units) {
	c.t.Helper()
	eventually(c.t, func() error {
		info, err := c.nodes[region].Bucket(c.t.Context(), "plan", attrs("tenant", tenant))
		if err != nil || info.Used != used {
			return fmt.Errorf("%s has %+v, not %d used: %w", region, info, used, err)
		}
		return nil
	})
}

func TestRegionsCountALimitWithAHomeOnce(t *testing.T) {
	t.Parallel()
	c := startRegions(t, shared("roma"))
	equal(t, "of the shared limit", c.passes(400, "tenant", "a"), 300)
	equal(t, "of the regional one", c.passes(9, "ip", "192.0.2.1"), 6)
	equal(t, "of both", c.passes(9, "tenant", "b", "ip", "192.0.2.2"), 6)
	c.shows("napoli", "b", 6)
	equal(t, "revisions", len(c.nodes["milano"].PolicyHistory()), 1)

	if _, _, err := c.nodes["milano"].Grant(t.Context(), "plan", attrs("tenant", "a"), node.Grant{ID: "top-up", Units: 5}); err != nil {
		t.Fatal(err)
	}
	if _, err := c.nodes["napoli"].SetOverride(t.Context(), "plan", attrs("tenant", "c"), bucket.Override{Rate: bucket.Rate{Count: 7, Period: bucket.Month}}); err != nil {
		t.Fatal(err)
	}
	equal(t, "on credit", c.passes(7, "tenant", "a"), 5)
	equal(t, "overridden", c.passes(5, "tenant", "c"), 5)

	// These are within the allowance, so only roma's memory has them.
	equal(t, "before the move", c.passes(9, "tenant", "d"), 9)
	c.apply("napoli", shared("milano"))
	c.kill("roma")
	equal(t, "exhausted, after the move", c.passes(2, "tenant", "a"), 0)
	equal(t, "overridden, after the move", c.passes(5, "tenant", "c"), 2)
	equal(t, "the rest, after the move", c.passes(300, "tenant", "d"), 291)
}

// A check every 5 ms is too few for a block from an owner in the same region.
func TestASlowPaceIsHotAcrossRegions(t *testing.T) {
	t.Parallel()
	milano := startRegions(t, strings.Replace(shared("roma"), "300/month, algorithm: fixed_window, allowance: 20", "10000/s", 1)).nodes["milano"]
	var checks uint64
	eventually(t, func() error {
		d := check(t, milano, "tenant", "a")
		checks++
		if !d.Allowed || d.Degraded || d.Forwarded {
			return fmt.Errorf("after %d checks, the last is %+v", checks, d)
		}
		return nil
	})
	if checks <= 8 {
		t.Errorf("check %d was decided away from home", checks)
	}
}

func TestGivingALimitAHomeAddsUpTheRegions(t *testing.T) {
	t.Parallel()
	c := startRegions(t, shared(""))
	equal(t, "apart", c.passes(90, "tenant", "a"), 90)
	if _, _, err := c.nodes["milano"].Grant(t.Context(), "plan", attrs("tenant", "a"), node.Grant{ID: "top-up", Units: 5}); err != nil {
		t.Fatal(err)
	}
	c.apply("milano", shared("roma"))
	c.shows("roma", "a", 90)
	equal(t, "together", c.passes(300, "tenant", "a"), 215)
}

func TestALostHomeIsReplacedOnlyByForce(t *testing.T) {
	t.Parallel()
	c := startRegions(t, shared("roma"))
	if _, err := c.nodes["milano"].SetOverride(t.Context(), "plan", attrs("tenant", "a"), bucket.Override{StartsOn: 2}); err != nil {
		t.Fatal(err)
	}
	// Its own billing day gives it no allowance, so each of these is on record.
	equal(t, "before", c.passes(100, "tenant", "a"), 100)
	// An override returns once the copies have all that came before it.
	if _, err := c.nodes["milano"].SetOverride(t.Context(), "plan", attrs("tenant", "b"), bucket.Override{Block: true}); err != nil {
		t.Fatal(err)
	}
	c.kill("roma")
	milano, moved := c.nodes["milano"], []byte(shared("milano"))
	eventually(t, func() error {
		if problems := strings.Join(milano.Status().Problems, "; "); !strings.Contains(problems, "region roma has been silent") {
			return errors.New(problems)
		}
		return nil
	})
	if _, _, err := milano.ApplyPolicy(t.Context(), moved, ""); err == nil || !strings.Contains(err.Error(), "--force starts from copies that are") {
		t.Fatalf("without force: %v", err)
	}
	forced, err := milano.ForcePolicy(t.Context(), moved, "")
	if err != nil || len(forced.Takeovers) != 1 || forced.Takeovers[0].Copied.IsZero() {
		t.Fatalf("with force: %+v, %v", forced, err)
	}
	c.meet()
	c.shows("napoli", "a", 120)
	c.shows("napoli", "unseen", 20)

	c.start(c.configs["roma"])
	c.meet()
	equal(t, "with the old home back", c.passes(300, "tenant", "a"), 180)
}
