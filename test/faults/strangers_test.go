package faults

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/node"
)

// memberNames returns the members that p lists, such as "abc".
func (p *process) memberNames() string {
	var names []string
	for _, m := range p.Status().Members {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return strings.Join(names, "")
}

// twins founds two clusters of one region name and with the same node names, on the machines
// abc and def. They then meet, because f is started again with a in its join list.
func (c *cluster) twins(policy string) (ours, theirs []*process) {
	for range 3 {
		ours = append(ours, c.startWith(c.newMachine(), flags{join: "a b c", bootstrap: "a b c"}, policy))
	}
	c.awaitRegion(ours...)
	for _, name := range []string{"a", "b", "c"} {
		theirs = append(theirs, c.startWith(c.newMachine(), flags{name: name, join: "d e f", bootstrap: "a b c"}, policy))
	}
	c.awaitRegion(theirs...)
	c.stop(theirs[2])
	theirs[2] = c.startWith(theirs[2].machine, flags{name: "c", join: "d e a"}, policy)
	c.awaitRegion(theirs...)
	c.await("they have met", patience, func() bool { return ours[1].complains("another cluster") && theirs[1].complains("another cluster") })
	return ours, theirs
}

const quota = "rate: 5/month, algorithm: fixed_window, on_partition: deny"

func TestANewNodeJoinsOnlyTheClusterThatItNames(t *testing.T) {
	scenario(t, func(c *cluster) {
		ours, theirs := c.twins(oneLimit(quota))
		names := users("u", 1000)
		want(c, "passed at first", c.batch(ours[0], names, 5), len(names))
		for range 2 {
			ours = append(ours, c.startWith(c.newMachine(), flags{join: "a b"}, ""))
		}
		time.Sleep(recovery)
		want(c, "the other cluster's members", theirs[0].memberNames(), "abc")
		c.awaitRegion(ours...)
		for _, p := range ours {
			want(c, "passed again on "+p.name, c.batch(p, names, 1), 0)
		}
		want(c, "the other cluster names the new node", theirs[0].complains(`"g" at `+ours[3].PeerAddr()), true)
		want(c, "passed in the other cluster", c.batch(theirs[0], names, 5), len(names))
	})
}

func TestANodeThatNamesTwoClustersJoinsNeither(t *testing.T) {
	scenario(t, func(c *cluster) {
		ours, theirs := c.twins(oneLimit(quota))
		p := c.startWith(c.newMachine(), flags{join: "a d"}, "")
		time.Sleep(recovery)
		want(c, "it says why", p.complains("--join leads to 2 clusters"), true)
		want(c, "the members", ours[0].memberNames()+" "+theirs[0].memberNames(), "abc abc")
		c.stop(p)
		c.awaitRegion(append(theirs, c.startWith(p.machine, flags{join: "d"}, ""))...)
	})
}

func TestTwoClustersThatMetBothGoOnDeciding(t *testing.T) {
	scenario(t, func(c *cluster) {
		ours, theirs := c.twins(oneLimit(quota))
		// Each founder's name now belongs to a member that is down in the other cluster.
		for i, side := range [][]*process{ours, theirs} {
			c.crash(side[0], true)
			time.Sleep(patience)
			for _, p := range c.running() {
				want(c, p.name+" is ready", p.Ready(), nil)
				want(c, p.name+" has an owner's answer", c.check(p, "ada", 0).Degraded, false)
				want(c, p.name+" advises an empty directory", p.complains("empty"), false)
			}
			side[0] = c.startWith(side[0].machine, flags{name: "a", join: []string{"b", "e"}[i]}, "")
			c.awaitRegion(side...)
		}
	})
}

// New nodes may be started before the survivor is recovered, and beside a node with its old disk.
func TestNewNodesFollowARecovery(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit(quota))
		want(c, "passed at first", c.passes("ada", 5, nodes...), 5)
		time.Sleep(lag)
		c.crash(nodes[1], true)
		c.crash(nodes[2], true)
		c.await("the survivor is stuck", recovery, nodes[0].Stale)
		early := c.startWith(c.newMachine(), flags{join: "a b c"}, "")
		time.Sleep(recovery)
		c.stop(nodes[0])
		_, err := node.Recover(nodes[0].machine.dir, slog.New(slog.DiscardHandler))
		c.must(err)
		survivor := c.startWith(nodes[0].machine, flags{join: "a b c"}, "")
		c.startWith(nodes[1].machine, flags{join: "a b c"}, "")
		c.await("the survivor names the old node", patience, func() bool { return survivor.complains("another cluster") })
		late := c.startWith(c.newMachine(), flags{join: "a b c"}, "")
		c.awaitRegion(survivor, early, late)
		want(c, "passed afterwards", c.passes("ada", 3, survivor, early, late), 0)
	})
}

func TestOtherRegionsKeepToTheClusterThatTheyKnow(t *testing.T) {
	scenario(t, func(c *cluster) {
		policy := oneLimit(quota+", home: roma") + "regions: [milano, roma]\n"
		milano := c.startWith(c.newMachine(), flags{region: "milano", bootstrap: "a"}, policy)
		roma := c.startWith(c.newMachine(), flags{region: "roma", bootstrap: "b", join: "a"}, policy)
		twin := c.startWith(c.newMachine(), flags{region: "roma", bootstrap: "c"}, policy)
		time.Sleep(recovery)
		c.stop(twin)
		twin = c.startWith(twin.machine, flags{region: "roma", join: "a"}, policy)
		time.Sleep(recovery)
		want(c, "passed at first", c.passes("ada", 2, milano), 2)

		heal := c.isolate("b")
		time.Sleep(time.Second)
		heal()
		time.Sleep(recovery)
		want(c, "passed after a short cut", c.passes("ada", 2, milano), 2)
		want(c, "counted by the first roma", c.used(roma, "ada"), 4)
		want(c, "milano names the stranger", milano.complains(`"c" at `+twin.PeerAddr()), true)

		c.stop(roma)
		c.await("the other is accepted once the first is silent", patience, func() bool { return !c.check(milano, "ada", 0).Degraded && len(milano.Status().Problems) == 0 })
	})
}
