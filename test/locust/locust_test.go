// Package locust_test runs the Locust scenario against three real nodes.
package locust_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

func TestOnlyTheScrapersAreDenied(t *testing.T) {
	locust, err := exec.LookPath("locust")
	proc.Need(t, "Locust", err)
	deploy := filepath.Join(proc.Root(t), "deploy")
	policy, err := os.ReadFile(filepath.Join(deploy, "examples", "shop.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	var hosts []string
	for _, n := range proc.StartCluster(t, string(policy)).Running() {
		hosts = append(hosts, "http://"+n.HTTP)
	}

	cmd := exec.Command(locust, "-f", filepath.Join(deploy, "locust", "locustfile.py"), "--headless", "--only-summary",
		"--stop-timeout", "30", "--host", strings.Join(hosts, ","), "--season", "4", "--peak-users", "100")
	cmd.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1")
	start := time.Now()
	run := proc.Start(t, "locust", cmd)
	if code := run.Wait(); code != 0 {
		t.Fatalf("Locust exited %d", code)
	}
	elapsed, got := time.Since(start), verdicts(run.Log())

	for _, kind := range []string{"visitor", "customer", "vip", "partner"} {
		if got[kind+" allowed"] == 0 || got[kind+" denied"] > 0 {
			t.Errorf("every %s should be allowed: %v", kind, got)
		}
	}
	if got["partner allowed"] != 300 {
		t.Errorf("a VIP's burst is 300: %v", got)
	}
	// An anonymous address has a burst of 100 and 20/s, which the schedule scales by up to 2.5.
	allowed, denied := got["scraper allowed"], got["scraper denied"]
	if most := 100 + int(elapsed.Seconds()*20*2.5); allowed < 100 || allowed > most || denied == 0 || allowed+denied != 2000 {
		t.Errorf("of the scrapers' 2000 checks, 100 to %d should be allowed and the rest denied: %v", most, got)
	}
}

// verdicts reads the counts in Locust's table of requests, by name.
func verdicts(output string) map[string]int {
	counts := map[string]int{}
	for _, line := range regexp.MustCompile(`(?m)^POST +(\w+ \w+) +(\d+) +\d+\(`).FindAllStringSubmatch(output, -1) {
		counts[line[1]], _ = strconv.Atoi(line[2])
	}
	return counts
}
