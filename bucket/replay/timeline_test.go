package replay_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// The table in the docs is what the algorithms really do.
func TestTheTimelineInTheDocs(t *testing.T) {
	const batch = 6
	seconds := []int{50, 60, 80, 110, 130}
	var lines strings.Builder
	table := "| Algorithm |"
	for _, s := range seconds {
		table += fmt.Sprintf(" %d:%02d |", s/60, s%60)
		lines.WriteString(strings.Repeat(fmt.Sprintf("{\"time\": %q}\n", midnight.Add(time.Duration(s)*time.Second).Format(time.RFC3339)), batch))
	}
	table += " In all |\n|---|" + strings.Repeat("--:|", len(seconds)+1) + "\n"

	var delays []string
	for _, a := range bucket.Algorithms() {
		if a == bucket.Concurrency {
			continue
		}
		passed := make([]int, len(seconds))
		s := run(t, fmt.Sprintf("{name: a, rate: 6/minute, algorithm: %s}", a), lines.String(), replay.Options{
			Decided: func(r *traffic.Request, d *bucket.Decision) error {
				if d.Allowed {
					passed[(r.Line-1)/batch]++
				}
				if a == bucket.LeakyBucket && r.Line <= batch {
					delays = append(delays, fmt.Sprint(d.Delay.Seconds()))
				}
				return nil
			},
		})
		table += fmt.Sprintf("| `%s` |", a)
		for _, n := range append(passed, s.Allowed) {
			table += fmt.Sprintf(" %d |", n)
		}
		table += "\n"
	}

	page, err := os.ReadFile("../../docs/algorithms.md")
	if err != nil {
		t.Fatal(err)
	}
	words := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	for _, want := range []string{table, "delays of " + strings.Join(delays[:batch-1], ", ") + " and " + delays[batch-1] + " seconds"} {
		if !strings.Contains(words(string(page)), words(want)) {
			t.Errorf("docs/algorithms.md should have:\n%s", want)
		}
	}
}
