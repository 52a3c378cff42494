package checks_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/usage"
	"github.com/varco-limiter/varco/node/internal/rig"
)

func TestALimitThatOnlyMetersWaitsForNoCommitUnlessItAsksTo(t *testing.T) {
	for keys, waits := range map[string]bool{"rate: unlimited": false, "rate: unlimited, allowance: 0": true} {
		rig.Run(t, billed(keys), func(t *testing.T, n *rig.Node) {
			before := n.Log.Proposals()
			rig.Equal(t, "passed", n.Passes("ada", 100), 100)
			rig.Equal(t, keys+": a commit for each", n.Log.Proposals()-before >= 100, waits)
			time.Sleep(2 * usage.LogEvery)
			rig.Equal(t, keys, logged(n), usage.Counts{Used: 100})
		})
	}
}
