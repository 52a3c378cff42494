package faults

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// listing is a policy of some rate, with a list of regions unless that is empty.
func listing(perDay int, regions string) string {
	policy := oneLimit(fmt.Sprintf("rate: %d/day", perDay))
	if regions != "" {
		policy += "regions: [" + regions + "]\n"
	}
	return policy
}

// alone founds a region of one node that knows no other, and takes it through some policies.
func (c *cluster) alone(region string, policies ...string) *process {
	p := c.startWith(c.newMachine(), flags{region: region}, "")
	c.awaitRegion(p)
	for _, policy := range policies {
		c.applyOn(p, policy)
	}
	return p
}

// introduce starts p again with another region's node in its join list.
func (c *cluster) introduce(p, to *process) *process {
	c.stop(p)
	p = c.startWith(p.machine, flags{region: p.Identity().Region, join: to.machine.name}, "")
	time.Sleep(recovery)
	return p
}

func (p *process) source() string { return string(p.Policy().Source) }

// awaitPolicy waits until some regions have one revision, of a given text.
func (c *cluster) awaitPolicy(policy string, nodes ...*process) {
	c.t.Helper()
	for _, p := range nodes {
		c.await(p.name+" has the policy", recovery, func() bool {
			for _, r := range p.Regions() {
				if !r.SamePolicy {
					return false
				}
			}
			return len(p.Regions()) == len(nodes) && p.source() == policy
		})
	}
}

func TestARegionThatIsNotListedCannotChangeThePolicy(t *testing.T) {
	for _, theirs := range []string{"", "staging", "prod", "prod, staging"} {
		t.Run(theirs, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				prod := c.alone("prod", listing(10, "prod"))
				staging := c.introduce(c.alone("staging", listing(1, theirs), listing(2, theirs), listing(3, theirs), listing(4, theirs)), prod)
				want(c, "prod's policy", prod.source(), listing(10, "prod"))
				want(c, "prod's history", len(prod.PolicyHistory()), 1)
				want(c, "prod says so", prod.complains("revision 4 of region staging is refused"), true)
				want(c, "staging says so", staging.complains("region prod does not take revision 4"), true)
			})
		})
	}
}

func TestAnAddedRegionTakesTheClustersPolicy(t *testing.T) {
	for name, own := range map[string][]string{
		"no policy":                   nil,
		"the cluster's file":          {listing(10, "milano")},
		"a file that lists it":        {listing(1, "milano, napoli")},
		"a first revision of its own": {listing(1, "")},
	} {
		for _, revisions := range []int{1, 3} {
			t.Run(fmt.Sprint(name, " at revision ", revisions), func(t *testing.T) {
				scenario(t, func(c *cluster) {
					// Napoli comes first, and of two first revisions the earlier would win.
					napoli := c.alone("napoli", own...)
					milano := c.alone("milano", []string{listing(8, ""), listing(9, "milano"), listing(10, "milano")}[3-revisions:]...)
					napoli = c.introduce(napoli, milano)
					c.awaitPolicy(listing(10, "milano"), milano, napoli)

					c.applyOn(milano, listing(11, "milano, napoli"))
					c.applyOn(napoli, listing(12, "milano, napoli"))
					c.awaitPolicy(listing(12, "milano, napoli"), milano, napoli)
				})
			})
		}
	}
}

func TestListingARegionDoesNotLetItsOwnHistoryWin(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano := c.alone("milano", listing(10, "milano"))
		napoli := c.introduce(c.alone("napoli", listing(1, ""), listing(2, ""), listing(3, "")), milano)
		want(c, "milano's policy until then", milano.source(), listing(10, "milano"))
		c.applyOn(milano, listing(10, "milano, napoli"))
		c.awaitPolicy(listing(10, "milano, napoli"), milano, napoli)
		want(c, "problems", len(milano.Status().Problems)+len(napoli.Status().Problems), 0)
	})
}

func TestARegionThatIsNotListedRefusesAPolicy(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano := c.alone("milano", listing(10, "milano"))
		napoli := c.introduce(c.alone("napoli"), milano)
		mine := []byte(listing(1, "milano, napoli"))
		_, _, err := napoli.ApplyPolicy(c.t.Context(), mine, "")
		_, invalid := errors.AsType[*bucket.InputError](err)
		want(c, fmt.Sprint("refused, with ", err), invalid, true)
		_, err = napoli.ForcePolicy(c.t.Context(), mine, "")
		want(c, "forced while milano is in touch", err == nil, false)

		c.must(napoli.OfferPolicy([]byte(listing(10, "milano"))))
		time.Sleep(time.Second)
		c.must(napoli.OfferPolicy(mine))
		c.await("a changed file is not applied", recovery, func() bool { return c.logged("the policy file is not applied") })
		c.awaitPolicy(listing(10, "milano"), milano, napoli)

		c.stop(milano)
		time.Sleep(recovery)
		_, err = napoli.ForcePolicy(c.t.Context(), mine, "")
		want(c, "forced once milano is gone", err, nil)
	})
}

func TestAMisspeltListLocksNoRegionOut(t *testing.T) {
	scenario(t, func(c *cluster) {
		p := c.alone("milano", listing(1, "milan"), listing(1, "milano"))
		want(c, "the policy", p.source(), listing(1, "milano"))
	})
}
