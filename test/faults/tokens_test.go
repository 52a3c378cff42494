package faults

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/node"
)

// tokenNames returns the named tokens that p knows, such as "desk ops".
func (p *process) tokenNames() string {
	var names []string
	for _, t := range p.Tokens() {
		names = append(names, t.Name)
	}
	return strings.Join(names, " ")
}

func (c *cluster) createToken(p *process, name string) node.CreatedToken {
	created, err := p.CreateToken(c.within(patience), node.Token{Name: name, Rights: rights.Read})
	c.must(err)
	return created
}

// revokeToken returns the nodes that did not confirm it.
func (c *cluster) revokeToken(p *process, created node.CreatedToken) string {
	unconfirmed, err := p.RevokeTokens(c.within(patience), created.Token.Hash)
	c.must(err)
	return strings.Join(unconfirmed, ", ")
}

func TestACutOffNodeKeepsTheTokensThatItKnew(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, oneLimit(quota))
		nodes := c.roles()
		leader, cut := nodes[0], nodes[2]
		desk, ops := c.createToken(nodes[1], "desk"), c.createToken(leader, "ops")
		want(c, "at once, on another node", cut.tokenNames(), "desk ops")
		want(c, "unconfirmed while all are in touch", c.revokeToken(leader, ops), "")
		want(c, "at once, on another node", cut.tokenNames(), "desk")

		heal := c.isolate(cut.machine.name)
		want(c, "unconfirmed", c.revokeToken(leader, desk), cut.machine.name)
		c.await("it knows that it is cut off", patience, cut.Stale)
		want(c, "on the node that is cut off", cut.tokenNames(), "desk")
		_, err := cut.CreateToken(c.within(patience), node.Token{Name: "more", Rights: rights.Read})
		want(c, "it makes none", errors.Is(err, node.ErrUnavailable), true)

		c.crash(cut, true)
		cut = c.start(cut.machine)
		c.await("it answers", patience, func() bool { return cut.Ready() == nil })
		want(c, "after a restart, still cut off", cut.tokenNames(), "desk")
		heal()
		c.await("it has the revocation", patience, func() bool { return cut.tokenNames() == "" })
	})
}

func TestRegionsShareTokensAndARevocationWins(t *testing.T) {
	scenario(t, func(c *cluster) {
		policy := oneLimit(quota) + "regions: [milano, napoli, roma]\n"
		milano := c.startWith(c.newMachine(), flags{region: "milano", bootstrap: "a"}, policy)
		roma := c.startWith(c.newMachine(), flags{region: "roma", bootstrap: "b", join: "a"}, policy)
		napoli := c.startWith(c.newMachine(), flags{region: "napoli", bootstrap: "c", join: "a"}, policy)
		time.Sleep(recovery)
		desk := c.createToken(milano, "desk")
		want(c, "at once, in the others", roma.tokenNames()+" "+napoli.tokenNames(), "desk desk")

		// Napoli keeps its copy, and changes the set that it will offer.
		heal := c.isolate("c")
		want(c, "unconfirmed", c.revokeToken(roma, desk), "c in napoli")
		want(c, "at once, where it was made", milano.tokenNames(), "")
		c.createToken(napoli, "ops")
		c.createToken(milano, "ops")
		time.Sleep(recovery)
		heal()
		for _, p := range []*process{napoli, milano, roma} {
			c.await(p.name+" has both new tokens, and not the old", patience, func() bool { return p.tokenNames() == "ops ops" })
		}
	})
}

func TestARegionThatIsNotListedPlantsNoToken(t *testing.T) {
	scenario(t, func(c *cluster) {
		milano := c.startWith(c.newMachine(), flags{region: "milano", bootstrap: "a"}, oneLimit(quota)+"regions: [milano]\n")
		stranger := c.startWith(c.newMachine(), flags{region: "test", bootstrap: "b"}, oneLimit(quota))
		time.Sleep(recovery)
		c.createToken(milano, "desk")
		c.createToken(stranger, "planted")
		c.stop(stranger)
		stranger = c.startWith(stranger.machine, flags{region: "test", join: "a"}, "")
		c.await("they have met", patience, func() bool { return strings.Contains(stranger.tokenNames(), "desk") })
		time.Sleep(recovery)
		want(c, "in the listed region", milano.tokenNames(), "desk")
	})
}
