package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

func policyOf(count int) string {
	return fmt.Sprintf("version: 1\nlimits:\n  - {name: daily, per: user, rate: %d/day}\n", count)
}

const badPolicy = "version: 1\nlimits:\n  - {name: daily, per: user, rate: often}\n"

// wantPolicy waits until every node has this revision, and decides by its count.
func wantPolicy(t *testing.T, c *proc.Cluster, revision uint64, count int64) {
	t.Helper()
	c.Settle()
	for _, n := range c.Running() {
		proc.Eventually(t, fmt.Sprintf("revision %d, of %d a day, on %s", revision, count, n.Name), func() error {
			left, err := n.Limiter.Limits(t.Context(), &varcov1.CheckRequest{Attributes: map[string]string{"user": "ada"}})
			if got := n.Status().PolicyRevision; err == nil && (got != revision || left.Limits[0].Limit != count) {
				err = fmt.Errorf("it has revision %d: %v", got, left)
			}
			return err
		})
	}
}

// Each step that must change nothing is followed by one that does, whose revision number
// would be off if it had.
func TestPolicyFile(t *testing.T) {
	t.Parallel()
	c := proc.StartCluster(t, policyOf(10))
	wantPolicy(t, c, 1, 10)

	applied := filepath.Join(t.TempDir(), "applied.yaml")
	proc.WriteFile(t, applied, policyOf(20))
	c.Node("b").CLI("policy", "apply", applied)
	wantPolicy(t, c, 2, 20)

	// An old file rolls nothing back: on a new node, on a restart, or on SIGHUP.
	c.Start("d").AwaitLog("is not applied because this node is new")
	c.Settle()
	c.Node("a").Stop()
	c.Start("a")
	c.Node("b").Signal(syscall.SIGHUP)
	c.Node("b").AwaitLog("read the policy again")
	wantPolicy(t, c, 2, 20)

	proc.WriteFile(t, c.PolicyFile, badPolicy)
	c.Node("b").Signal(syscall.SIGHUP)
	c.Node("b").AwaitLog(`keeping the policy in force.*policy\.yaml:3`)
	wantPolicy(t, c, 2, 20)

	proc.WriteFile(t, c.PolicyFile, policyOf(30))
	c.Node("b").Signal(syscall.SIGHUP)
	wantPolicy(t, c, 3, 30)

	// A file that changed while its node was down is applied at the start.
	c.Node("d").Stop()
	proc.WriteFile(t, c.PolicyFile, policyOf(40))
	c.Start("d")
	wantPolicy(t, c, 4, 40)
}

func TestWatchPolicy(t *testing.T) {
	t.Parallel()
	c := proc.StartCluster(t, policyOf(10), "--watch-policy")
	replace := func(text string) {
		proc.WriteFile(t, c.PolicyFile+".new", text)
		noError(t, os.Rename(c.PolicyFile+".new", c.PolicyFile))
	}

	// Three nodes see each change, which makes one revision.
	replace(policyOf(20))
	wantPolicy(t, c, 2, 20)
	replace(badPolicy)
	for _, n := range c.Running() {
		n.AwaitLog(`keeping the policy in force.*policy\.yaml:3`)
	}
	wantPolicy(t, c, 2, 20)
	replace(policyOf(30))
	wantPolicy(t, c, 3, 30)
}

func TestBadPolicyStopsAStart(t *testing.T) {
	t.Parallel()
	c := proc.NewCluster(t, badPolicy)
	p := proc.Start(t, "a", c.Command("a"))
	if code := p.Wait(); code != 1 {
		t.Errorf("it exited with %d", code)
	}
	wantText(t, p.Log(), "policy.yaml:3", "often")
	if _, err := os.Stat(c.DataDir("a")); err == nil {
		t.Error("it made a data directory")
	}
}
