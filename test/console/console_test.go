// Package console_test drives the console of three real nodes with Chromium. This file starts the
// nodes, and console.test.js has the tests. With VARCO_TEST_SCREENSHOTS=DIR they leave a picture of
// every page on every screen there.
package console_test

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

func TestInChromium(t *testing.T) {
	_, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "/usr/bin/chromium"))
	proc.Need(t, "Chromium", err)
	_, err = exec.LookPath("node")
	proc.Need(t, "Node", err)
	_, err = os.Stat("node_modules/playwright-core")
	proc.Need(t, "`npm ci` in test/console", err)

	policy, err := os.ReadFile("policy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	const adminToken = "the-admin-token-of-this-test-0123456789"
	tokenFile := filepath.Join(t.TempDir(), "admin.token")
	proc.WriteFile(t, tokenFile, adminToken)
	cluster := proc.StartCluster(t, string(policy), "--admin-token-file", tokenFile)

	type node struct {
		Name string `json:"name"`
		URL  string `json:"url"`
		PID  int    `json:"pid"`
	}
	var nodes []node
	for _, n := range cluster.Running() {
		nodes = append(nodes, node{n.Name, "http://" + n.HTTP, n.PID()})
	}
	described, err := json.Marshal(nodes)
	if err != nil {
		t.Fatal(err)
	}
	tests := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "console.test.js")
	tests.Env = append(os.Environ(), "VARCO_TEST_NODES="+string(described), "VARCO_TEST_ADMIN_TOKEN="+adminToken)
	tests.Stdout, tests.Stderr = t.Output(), t.Output()
	if err := tests.Run(); err != nil {
		t.Fatal(err)
	}
}
