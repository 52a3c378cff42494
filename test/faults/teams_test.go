package faults

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/node"
)

// forTeams is a main policy with two parts, each of which sees every request.
func forTeams(regions, limits string) string {
	return "regions: [" + regions + "]\nparts: {pay: {match: {}}, search: {match: {}}}\nlimits: [" + limits + "]\n"
}

// teamQuota is a part with one limit, q.
func teamQuota(perDay int, keys string) string {
	return fmt.Sprintf("limits: [{name: q, per: user, rate: %d/day, algorithm: fixed_window%s}]", perDay, keys)
}

// teamRegions founds milano and roma, of three nodes and of one, and returns a node of each.
func (c *cluster) teamRegions() (milano, roma *process) {
	c.foundRegions(map[string]int{"milano": 3, "roma": 1}, 10*ms, forTeams("milano, roma", ""))
	return inRegion(c.running(), "milano")[0], inRegion(c.running(), "roma")[0]
}

// limits spells those in force, with their rates.
func (p *process) limits() string {
	var each []string
	for _, l := range p.Policy().Limits {
		each = append(each, fmt.Sprint(l.Name, "=", l.Rules[0].Rate.Count))
	}
	return strings.Join(each, " ")
}

func (c *cluster) wantEverywhere(limits string) {
	c.t.Helper()
	first := c.running()[0].Policy()
	for _, p := range c.running() {
		want(c, "the limits on "+p.name, p.limits(), limits)
		want(c, p.name+" has the same policy, IDs and all", p.Policy().SameMeaning(first), true)
	}
}

func TestTwoTeamsThatApplyAtOnceBothLand(t *testing.T) {
	for _, where := range []string{"in one region", "in two", "across a split"} {
		t.Run(where, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				first, second := c.teamRegions()
				heal := func() {}
				switch where {
				case "in one region":
					second = inRegion(c.running(), "milano")[1]
				case "across a split":
					heal = c.isolate(c.in("roma")...)
				}
				var both sync.WaitGroup
				for part, p := range map[string]*process{"pay": first, "search": second} {
					both.Go(func() {
						for revision := range uint64(3) {
							change := node.PolicyChange{Part: part, Source: []byte(teamQuota(len(part)+int(revision), "")), IfRevision: &revision}
							if _, err := p.ChangePolicy(c.t.Context(), change); err != nil {
								c.t.Errorf("%s: %v", part, err)
							}
						}
					})
				}
				both.Wait()
				heal()
				time.Sleep(recovery)
				c.awaitRest()
				c.wantEverywhere("pay.q=5 search.q=8")
				for _, p := range c.running() {
					want(c, "the revisions that stand on "+p.name, fmt.Sprint(len(p.kept(&lineage{part: "pay"})), len(p.kept(&lineage{part: "search"}))), "3 3")
				}
			})
		})
	}
}

func TestChangesThatConflictAcrossASplitEndAlikeEverywhere(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano, roma := c.teamRegions()
		heal := c.isolate(c.in("roma")...)
		c.applyOn(milano, forTeams("milano, roma", "{name: pay.q, per: user, rate: 7/day}"))
		c.applyPart(roma, "pay", teamQuota(3, ""))
		c.applyPart(milano, "search", teamQuota(1, ""))
		c.applyPart(milano, "search", teamQuota(2, ""))
		c.applyPart(roma, "search", teamQuota(9, ""))
		heal()
		time.Sleep(recovery)
		c.awaitRest()

		c.wantEverywhere("pay.q=7 search.q=2")
		for _, p := range c.running() {
			want(c, p.name+" tells of the collision", p.complains(`have a limit named "pay.q"`), true)
			all, err := p.PartHistory("search")
			c.must(err)
			want(c, "the revisions that "+p.name+" lists, and those that stand", fmt.Sprint(len(all), len(p.kept(&lineage{part: "search"}))), "3 2")
		}
		c.applyOn(roma, forTeams("milano, roma", ""))
		c.awaitRest()
		c.wantEverywhere("pay.q=3 search.q=2")
		want(c, "problems once it is mended", len(milano.Status().Problems), 0)
	})
}

func TestAPartsQuotaOutlastsAMoveADropAndABusyNeighbour(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano, roma := c.teamRegions()
		c.applyPart(milano, "pay", teamQuota(10, ", home: milano, allowance: 5"))
		time.Sleep(recovery)
		want(c, "passed at first", c.passes("ada", 4, milano, roma), 4)

		// One side drops the part while the other moves its limit.
		c.applyPart(roma, "pay", teamQuota(10, ", home: roma, allowance: 5"))
		heal := c.isolate(c.in("roma")...)
		c.applyOn(milano, strings.Replace(forTeams("milano, roma", ""), "pay: {match: {}}, ", "", 1))
		c.applyPart(roma, "pay", teamQuota(11, ", home: roma, allowance: 5"))
		heal()
		time.Sleep(recovery)
		for i := range 40 {
			c.applyPart(milano, "search", teamQuota(100+i, ""))
		}
		c.awaitRest()
		c.wantEverywhere("search.q=139")

		_, _, err := roma.RollbackPolicy(c.t.Context(), 0)
		c.must(err)
		time.Sleep(recovery)
		c.wantEverywhere("pay.q=11 search.q=139")
		want(c, "passed in all", 4+c.passes("ada", 20, milano, roma), 11)
	})
}

func TestAnAddedRegionTakesTheClustersParts(t *testing.T) {
	scenario(t, func(c *cluster) {
		// Napoli has made more of the part than the cluster has, and its main policy is the earlier.
		napoli := c.alone("napoli", strings.Replace(forTeams("", ""), "regions: []\n", "", 1))
		for rate := range 4 {
			c.applyPart(napoli, "pay", teamQuota(1+rate, ""))
		}
		milano := c.alone("milano", forTeams("milano", ""), forTeams("milano", "{name: all, rate: 1/s}"))
		c.applyPart(milano, "pay", teamQuota(10, ""))
		c.applyPart(milano, "search", teamQuota(20, ""))
		napoli = c.introduce(napoli, milano)
		want(c, "milano's limits while napoli is not listed", milano.limits(), "all=1 pay.q=10 search.q=20")
		want(c, "milano says so", milano.complains("revision 4 of part pay in region napoli is refused"), true)

		listed := forTeams("milano, napoli", "")
		c.applyOn(milano, listed)
		c.awaitPolicy(listed, milano, napoli)
		c.wantEverywhere("pay.q=10 search.q=20")
	})
}
