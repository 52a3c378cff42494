package faults

import (
	"errors"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// grown starts a node with no flags, and adds others that join it.
func (c *cluster) grown(size int, policy string) []*process {
	nodes := []*process{c.startWith(c.newMachine(), flags{}, policy)}
	c.awaitRegion(nodes...)
	for range size - 1 {
		nodes = append(nodes, c.startWith(c.newMachine(), flags{join: "a"}, ""))
	}
	c.awaitRegion(nodes...)
	c.await("all vote", patience, func() bool { return len(nodes[size-1].voters()) == size })
	time.Sleep(lag)
	return nodes
}

func (c *cluster) refusesChecks(p *process) bool {
	err := p.Check(c.t.Context(), &bucket.Check{Attributes: user("ada"), Cost: 1}, new(bucket.Decision))
	return errors.Is(err, node.ErrNotReady) && p.Ready() != nil
}

func TestASecondFoundingStopsDeciding(t *testing.T) {
	for name, meanwhile := range map[string]func(*cluster, []*process){
		"at once":          func(*cluster, []*process) {},
		"at a new address": func(c *cluster, nodes []*process) { c.move(nodes[0].machine) },
		"after it was removed, and the others have restarted": func(c *cluster, nodes []*process) {
			time.Sleep(recovery)
			c.must(nodes[1].Remove(c.within(patience), "a"))
			time.Sleep(lag)
			for i := 1; i < len(nodes); i++ {
				c.stop(nodes[i])
				nodes[i] = c.startWith(nodes[i].machine, flags{join: "a"}, "")
				c.awaitRegion(nodes[1:]...)
			}
			c.move(nodes[0].machine)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				policy := oneLimit(quota)
				nodes := c.grown(3, policy)
				want(c, "passed at first", c.passes("ada", 5, nodes...), 5)
				c.crash(nodes[0], true)
				c.wipe(nodes[0].machine)
				meanwhile(c, nodes)
				again := c.startWith(nodes[0].machine, flags{}, policy)
				c.await("it says how to rejoin", patience, func() bool {
					return again.complains("empty its data directory") && again.complains("--join "+nodes[1].GossipAddr())
				})
				want(c, "it refuses checks", c.refusesChecks(again), true)
				c.await("the old members name it", recovery, func() bool { return nodes[1].complains("founded this region a second time") })
				want(c, "it advises emptying them", c.logged("it needs an empty data directory"), false)
				want(c, "they go on", nodes[1].Ready(), nil)

				c.stop(again)
				heal := c.isolate("a")
				again = c.startWith(again.machine, flags{}, policy)
				time.Sleep(recovery)
				want(c, "it refuses checks after a restart, out of their sight", c.refusesChecks(again), true)
				heal()

				c.stop(again)
				c.wipe(again.machine)
				nodes[0] = c.startWith(again.machine, flags{join: "b c"}, policy)
				c.awaitRegion(nodes...)
				want(c, "passed once it has rejoined", c.passes("ada", 3, nodes...), 0)
			})
		})
	}
}

func TestASecondFoundingThatHasGrownLargerGoesOn(t *testing.T) {
	scenario(t, func(c *cluster) {
		old := c.grown(3, oneLimit(quota))
		c.crash(old[0], true)
		c.wipe(old[0].machine)
		heal := c.isolate("b", "c")
		larger := []*process{c.startWith(old[0].machine, flags{}, oneLimit(quota))}
		for range 3 {
			larger = append(larger, c.startWith(c.newMachine(), flags{join: "a"}, ""))
		}
		c.awaitRegion(larger...)
		heal()
		time.Sleep(patience)
		for _, p := range c.running() {
			want(c, p.name+" is ready", p.Ready(), nil)
			want(c, p.name+" names the strangers", p.complains("another cluster"), true)
			want(c, p.name+" advises an empty directory", p.complains("empty"), false)
		}
	})
}

func TestALoneFounderIsWarnedOfItsFlagsWhenItsRegionGrows(t *testing.T) {
	const warning = "would found the region again"
	scenario(t, func(c *cluster) {
		a := c.grown(1, oneLimit(quota))[0]
		time.Sleep(recovery)
		want(c, "warned while alone", c.logged(warning), false)
		b := c.startWith(c.newMachine(), flags{join: "a"}, "")
		c.awaitRegion(a, b)
		c.await("it is warned", recovery, func() bool { return c.logged(warning) && c.logged("--join "+b.GossipAddr()) })
	})
}
