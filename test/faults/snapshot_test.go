package faults

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The log is cut while one node is down and before another exists, so both can
// only get the counts from a snapshot that is sent to them.
func TestNodesCatchUpFromASnapshot(t *testing.T) {
	scenario(t, func(c *cluster) {
		const limit = "rate: 100/day, allowance: 0"
		nodes, names := c.found(3, oneLimit(limit)), users("u", 300)
		behind := nodes[2].machine
		c.stop(nodes[2])
		want(c, "passed at first", c.batch(nodes[0], names, 99), len(names))
		for i := range 600 { // more entries than stay behind a snapshot
			c.check(nodes[0], fmt.Sprint("filler", i), 1)
		}
		for i := range 13 {
			_, _, err := nodes[0].ApplyPolicy(c.t.Context(), fmt.Appendf(nil, "%s#%d%s\n", oneLimit(limit), i, strings.Repeat(".", 1_000_000)), "")
			c.must(err)
		}
		hasSnapshot := func(m *machine) bool {
			found, _ := filepath.Glob(filepath.Join(m.dir, "snapshots", "*", "meta.json"))
			return len(found) > 0
		}
		c.await("both take a snapshot", patience, func() bool { return hasSnapshot(nodes[0].machine) && hasSnapshot(nodes[1].machine) })
		time.Sleep(lag)

		back, joiner := c.start(behind), c.start(c.newMachine())
		c.awaitRest()
		want(c, "the one that was down has a snapshot", hasSnapshot(behind), true)
		want(c, "the new one has", hasSnapshot(joiner.machine), true)
		want(c, "passed afterwards", c.batch(back, names, 1)+c.batch(joiner, names, 1), len(names))
	})
}
