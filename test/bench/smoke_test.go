package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// TestEverySection runs the whole command, far too briefly for its speeds to mean
// anything. The command itself verifies every answer.
func TestEverySection(t *testing.T) {
	_, err := exec.LookPath("redis-server")
	proc.Need(t, "redis-server", err)
	t.Setenv("VARCO_PEER_TIMEOUT", "1s") // so that a busy machine does not look like an outage
	profiles := t.TempDir()
	args := append(strings.Fields("-sections all -rounds 1 -duration 20ms -warm-up 10ms -buckets 10000 -holds 400 -pause 0 -rest 0 -recovery 200ms -decisions 50000 -endurance 1s"),
		"-profiles", profiles)

	var out, progress bytes.Buffer
	err = run(t.Context(), args, &out, &progress)
	t.Log(out.String())
	if err != nil {
		t.Fatalf("%v\n%s", err, &progress)
	}

	want := []string{"sent 50,000 checks", "went through 3 faults"}
	for _, name := range rowNames(t, "-sections", "speed,memory,faults") {
		want = append(want, `(?m)^\| `+name+` +\| +\d`)
	}
	for _, target := range slices.Concat(targets, writtenTargets(), regionTargets, overrideTargets, waitingTargets, fairTargets, consoleTargets) {
		want = append(want, `(?m)^\| `+target.work+` +\| +`+string(target.metric))
	}
	// The fault table can tell a cluster that forgets from one that does not.
	for _, fault := range []string{"grow", "restart", "crowd"} {
		want = append(want, `varco3/`+fault+` +\| +0 \|`, `gubernator3/`+fault+` +\| +[1-9]`)
	}
	for _, pattern := range want {
		if !regexp.MustCompile(pattern).Match(out.Bytes()) {
			t.Errorf("the output lacks %s", pattern)
		}
	}
	for _, name := range []string{"varco1-http.n1.cpu.prof", "varco3-batch.n3.cpu.prof", "varco1-logged.n1.heap.prof"} {
		if profile, err := os.ReadFile(filepath.Join(profiles, name)); len(profile) == 0 {
			t.Errorf("no profile %s: %v", name, err)
		}
	}
}
