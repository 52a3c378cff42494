package node_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/varco-limiter/varco/node"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(lingering{m}) }

// lingering waits for gossip's last probe of a stopped node, which only its timer ends.
type lingering struct{ *testing.M }

func (m lingering) Run() int {
	code := m.M.Run()
	for deadline := time.Now().Add(30 * time.Second); goleak.Find() != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	return code
}

func TestAClusterKeepsItsCountsThroughEveryChange(t *testing.T) {
	t.Parallel()
	c := startCluster(t, `limits: [{name: daily, per: user, rate: 10/day, on_partition: deny}]`, "a", "b", "c")
	const users = 30
	spend := func(what string, each, want int) {
		t.Helper()
		c.settle()
		passed := c.atOnce(users*each, func(i int, n *node.Node) bool { return check(t, n, "user", strconv.Itoa(i/each)).Allowed })
		equal(t, what, passed, users*want)
	}
	spend("at first", 2, 2)

	c.start(node.Config{Name: "d", PeerTimeout: c.configs["a"].PeerTimeout})
	spend("after a join", 2, 2)

	c.stop("a")
	c.start(c.configs["a"])
	spend("after a restart", 2, 2)

	c.kill("b")
	spend("after a crash", 2, 2)

	c.kill("a")
	c.kill("c")
	c.kill("d")
	for _, name := range []string{"a", "b", "c", "d"} {
		c.start(c.configs[name])
	}
	spend("after all crashed", 5, 2)
}

func TestADirectoryWithADamagedRecordOfItsClusterIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	c := startCluster(t, "limits: []", "a")
	c.stop("a")
	cfg := c.configs["a"]
	must(t, os.WriteFile(filepath.Join(cfg.DataDir, "cluster"), nil, 0o600))
	before, err := os.ReadFile(filepath.Join(cfg.DataDir, "raft.db"))
	must(t, err)
	if _, err := node.Start(cfg); err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Fatalf("the start gave %v", err)
	}
	after, err := os.ReadFile(filepath.Join(cfg.DataDir, "raft.db"))
	must(t, err)
	equal(t, "unchanged", bytes.Equal(before, after), true)
}
