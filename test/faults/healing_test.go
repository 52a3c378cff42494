package faults

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
	"github.com/varco-limiter/varco/ring"
	"github.com/varco-limiter/varco/test/internal/simnet"
)

func TestGossipMergesAfterALongSplit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, net: simnet.New(0), began: time.Now()}
		defer c.shutDown()
		var all []*ring.Gossip
		for i, name := range []string{"a", "b", "c", "d"} {
			addr := netip.AddrFrom4([4]byte{127, 0, 1, byte(i + 1)})
			g, err := ring.Start(ring.Config{
				Self: ring.Member{ID: name, Name: name}, Bind: netip.AddrPortFrom(addr, ring.DefaultPort),
				Join: []string{"127.0.9.9", "a"}, Network: c.net.Host(name, addr),
			})
			c.must(err)
			defer g.Close()
			all = append(all, g)
		}
		eachSees := func(n int) func() bool {
			return func() bool {
				return !slices.ContainsFunc(all, func(g *ring.Gossip) bool { return len(g.Members()) != n })
			}
		}
		c.await("they meet", time.Second, eachSees(4))
		heal := c.isolate("a", "b")
		time.Sleep(10 * time.Minute)
		want(c, "each half has forgotten the other", eachSees(2)(), true)
		heal()
		c.await("the halves merge", 3*time.Second, eachSees(4))
	})
}

func TestARegionHealsAfterALongSplit(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 30/day, on_partition: deny"))
		heal := c.isolate("a")
		time.Sleep(90 * time.Second)
		heal()
		c.await("all three serve", recovery, c.atRest)
		want(c, "passed", c.passes("ada", 40, nodes...), 30)
	})
}

func TestFailover(t *testing.T) {
	for victim, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				c.found(3, oneLimit("rate: 100/day, allowance: 10"))
				nodes := c.roles()
				p, rest := nodes[victim], nodes[2]
				lost, kept := c.ownedBy(p, 1)[0], c.ownedBy(rest, 1)[0]
				crashed := time.Now()
				c.crash(p, true)
				c.await("every partition has a live owner", 4*time.Second-time.Since(crashed), func() bool {
					return rest.member(p.machine.name).Partitions == 0 && rest.Status().Unowned == 0
				})
				c.t.Logf("it took %v", time.Since(crashed))
				time.Sleep(lag)
				want(c, "left in a bucket of the lost node", c.remaining(rest, lost), 90)
				want(c, "left in another's", c.remaining(rest, kept), 100)
			})
		})
	}
}

func TestANodeComesBackAsAStranger(t *testing.T) {
	for name, change := range map[string]func(*cluster, *machine){"new address": (*cluster).move, "empty disk": (*cluster).wipe} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				nodes := c.found(3, oneLimit("rate: 30/day"))
				want(c, "passed at first", c.passes("ada", 10, nodes...), 10)
				// Each in turn, so that at the end nothing is as it was.
				for _, p := range nodes {
					c.crash(p, true)
					change(c, p.machine)
					back := c.start(p.machine)
					c.awaitRest()
					c.await("it votes", patience, func() bool { return back.voters() == "abc" })
					time.Sleep(time.Second)
				}
				want(c, "the members", len(c.running()[0].Status().Members), 3)
				want(c, "passed afterwards", c.passes("ada", 40, c.running()...), 20)
			})
		})
	}
}

func TestADeadVoterIsReplaced(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(5, oneLimit("rate: 30/day"))
		follower := c.start(c.newMachine())
		c.awaitRest()
		want(c, "the voters", follower.voters(), "abcde")
		c.crash(nodes[0], true)
		c.await("the follower takes the vote", patience, func() bool { return follower.voters() == "bcdef" })

		// Without that, these two would leave no majority.
		time.Sleep(lag)
		c.crash(nodes[1], true)
		c.crash(nodes[2], true)
		time.Sleep(recovery)
		want(c, "degraded", c.check(follower, "ada", 1).Degraded, false)
	})
}

func TestASilentMemberIsRemovedAndMayReturn(t *testing.T) {
	scenario(t, func(c *cluster) {
		const after = 30 * time.Second
		c.settings = func(cfg *node.Config) { cfg.RemoveAfter = after }
		nodes := c.found(3, oneLimit("rate: 30/day"))
		c.crash(nodes[0], true)
		time.Sleep(after - time.Second)
		want(c, "its state until then", nodes[1].member("a").State.String(), "down")
		c.await("it is removed", recovery, func() bool { return len(nodes[1].Status().Members) == 2 })
		back := c.start(nodes[0].machine)
		c.awaitRest()
		c.await("it votes again", patience, func() bool { return back.voters() == "abc" })
	})
}

func TestABadClockStandsAside(t *testing.T) {
	for _, by := range []time.Duration{700 * ms, -700 * ms, 48 * time.Hour, -48 * time.Hour} {
		t.Run(by.String(), func(t *testing.T) {
			scenario(t, func(c *cluster) {
				c.found(3, oneLimit("rate: 30/day"))
				nodes := c.roles()
				p, name := nodes[0], c.ownedBy(nodes[0], 1)[0]
				want(c, "passed at first", c.passes(name, 20, nodes...), 20)
				p.machine.clock.step(by)
				// Whatever its clock says, these refill nothing.
				passed := c.passes(name, 5, nodes...)
				c.await("it neither leads nor owns", recovery, func() bool {
					m := nodes[1].member(p.machine.name)
					return m.State.String() == "standing aside" && m.Partitions == 0 && !m.Leader && nodes[1].Status().Leader != ""
				})
				c.await("it says why", recovery, func() bool { return p.complains("clock") && c.logged("clock is") })
				time.Sleep(time.Second)
				want(c, "it still answers exactly", c.check(p, name, 0).Degraded, false)

				p.machine.clock.correct()
				c.awaitRest()
				want(c, "passed in all", 20+passed+c.passes(name, 40, nodes...), 30)
			})
		})
	}
}

func TestRemove(t *testing.T) {
	for _, state := range []string{"alive", "dead"} {
		t.Run(state, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				nodes := c.found(3, oneLimit("rate: 100/day, allowance: 10"))
				p, name := nodes[0], c.ownedBy(nodes[0], 1)[0]
				want(c, "passed at first", c.passes(name, 3, p), 3)
				p.leaving.Store(true)
				if state == "dead" {
					c.crash(p, true)
					time.Sleep(time.Second) // for an election
				}
				c.must(nodes[1].Remove(c.within(patience), "a"))
				c.await("it has ended", recovery, p.gone)
				if state == "alive" {
					want(c, "why it exits", p.Err(), node.ErrRemoved)
				}
				c.awaitRest()
				want(c, "the voters", nodes[2].voters(), "bc")
				if passed := c.passes(name, 100, nodes[1:]...); passed < 87 || passed > 97 {
					c.t.Errorf("%d passed afterwards", passed)
				}
			})
		})
	}
}

func TestRecoverFromOneSurvivor(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes, names := c.found(3, oneLimit("rate: 100/day, allowance: 5")), users("u", 30)
		want(c, "passed at first", c.batch(nodes[1], names, 60), 30)
		time.Sleep(lag)
		c.crash(nodes[1], true)
		c.crash(nodes[2], true)
		c.await("the survivor is stuck", recovery, nodes[0].Stale)
		c.stop(nodes[0])

		recovered, err := node.Recover(nodes[0].machine.dir, slog.New(slog.DiscardHandler))
		c.must(err)
		want(c, "the members that it drops", slices.Equal(recovered.Dropped, []string{"b", "c"}), true)
		c.start(nodes[0].machine)
		c.awaitRest()
		c.wipe(nodes[1].machine)
		p := c.start(nodes[1].machine)
		c.awaitRest()
		want(c, "passed with more than is left after one loss", c.batch(p, names, 36), 0)
		want(c, "passed with just that", c.batch(p, names, 35), 30)
	})
}

// A leader that stands aside offers the lead to a member that has just died. It
// must go on committing, and find the other.
func TestTheLeadPassesADeadMemberBy(t *testing.T) {
	for dead := 1; dead <= 2; dead++ {
		t.Run(fmt.Sprint(dead), func(t *testing.T) {
			scenario(t, func(c *cluster) {
				c.found(3, oneLimit("rate: 30/day"))
				nodes := c.roles()
				heir := nodes[3-dead]
				nodes[0].machine.clock.step(time.Second)
				c.crash(nodes[dead], true)
				c.await("the live member leads and owns all", recovery, func() bool {
					m := heir.member(heir.machine.name)
					return m.Leader && m.Partitions == bucket.Partitions
				})
				want(c, "how often it was lost", heir.member(heir.machine.name).Losses, 0)
			})
		})
	}
}
