package replay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
)

func TestAReplaySharesAsANodeDoes(t *testing.T) {
	var input strings.Builder
	for second := range 60 {
		at := midnight.Add(time.Duration(second) * time.Second).Format(time.RFC3339)
		line := func(tenant string) string {
			return fmt.Sprintf(`{"time": %q, "attributes": {"tenant": %q}}`+"\n", at, tenant)
		}
		input.WriteString(strings.Repeat(line("greedy"), 30))
		if second%5 == 0 {
			input.WriteString(line("modest"))
		}
	}
	for keys, want := range map[string]int{"": 0, ", fair: {by: tenant}": 12} {
		passed := 0
		run(t, "{name: provider, rate: 10/s"+keys+"}", input.String(), replay.Options{Decided: func(r *traffic.Request, d *bucket.Decision) error {
			if d.Allowed && r.Check.Attributes[0].Value == "modest" {
				passed++
			}
			return nil
		}})
		if passed != want {
			t.Errorf("with %q, %d of the modest tenant's 12 calls passed", keys, passed)
		}
	}
}
