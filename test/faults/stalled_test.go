package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/test/internal/simnet"
)

// A follower reads a snapshot on Raft's main loop, and cannot vote meanwhile.
func TestALeaderThatFreezesWhileItSendsASnapshotIsReplaced(t *testing.T) {
	scenario(t, func(c *cluster) {
		const limit = "rate: 100/day, allowance: 0"
		c.found(3, oneLimit(limit))
		behind := c.roles()[2].machine
		c.stop(behind.latest.Load())
		leader, other := c.roles()[0], c.roles()[1]
		for i := range 600 { // more entries than stay behind a snapshot
			c.check(leader, fmt.Sprint("filler", i), 1)
		}
		for i := range 13 {
			_, _, err := leader.ApplyPolicy(c.t.Context(), fmt.Appendf(nil, "%s#%d%s\n", oneLimit(limit), i, strings.Repeat(".", 1_000_000)), "")
			c.must(err)
		}
		c.await("the leader takes a snapshot", patience, func() bool { return snapshotBytes(leader.machine, "*[0-9]") > 0 })
		time.Sleep(lag)

		// The delay makes the transfer last for several looks at it.
		mend := c.impair([]string{leader.machine.name}, []string{behind.name}, simnet.Trouble{Delay: 50 * ms})
		back := c.start(behind)
		c.await("a part of the snapshot arrives", patience, func() bool { return snapshotBytes(behind, "*.tmp") > 0 })
		resume := c.pause(leader)
		want(c, "bytes of whole snapshots when the leader froze", snapshotBytes(behind, "*[0-9]"), 0)
		// Not await, which on failure asks the frozen node for its status, and so never returns.
		replaced := eventually(5*time.Second, func() bool { return other.Status().Leader == other.machine.name })
		want(c, "the other two have a leader within 5 s", replaced, true)

		mend()
		resume()
		c.awaitRest()
		want(c, "passed on the node that was behind", c.passes("ada", 101, back), 100)
	})
}

// snapshotBytes adds up those of a machine's snapshots whose directories fit a pattern.
func snapshotBytes(m *machine, pattern string) (total int64) {
	paths, _ := filepath.Glob(filepath.Join(m.dir, "snapshots", pattern, "state.bin"))
	for _, path := range paths {
		info, err := os.Stat(path)
		if err == nil {
			total += info.Size()
		}
	}
	return total
}
