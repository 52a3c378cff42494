package faults

import (
	"testing"

	"github.com/varco-limiter/varco/node"
)

func TestTheStatusLeadsFromOneLostNodeToRecovery(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 100/day"))
		a := nodes[0]
		want(c, "losses that three can bear", a.Status().Bearable, 1)

		c.crash(nodes[1], true)
		c.await("one node is missed", recovery, func() bool { return a.complains("b is down, and the region can bear no further loss") })
		want(c, "losses that two can bear", a.Status().Bearable, 0)

		c.crash(nodes[2], true)
		c.await("the majority is missed", recovery, func() bool { return a.complains("start b and c with the old data directory") })
		want(c, "the state of the node that died last", a.member("c").State, node.Unreachable)
		want(c, "voters that must return", -a.Status().Bearable, 1)

		c.wipe(nodes[1].machine)
		c.wipe(nodes[2].machine)
		b := c.start(nodes[1].machine)
		c.start(nodes[2].machine)
		c.await("the lost disks are named", recovery, func() bool { return a.complains("b and c came back with an empty data directory") })
		c.await("a new node points to the survivor", recovery, func() bool { return b.complains("`varco status` on a") })
		want(c, "a new node blames its dead namesake", b.complains("another node is named"), false)
	})
}
