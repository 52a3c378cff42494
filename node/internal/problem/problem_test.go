package problem_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/node/internal/problem"
)

func TestOnlyChangesAreLogged(t *testing.T) {
	var earlier, now problem.List
	earlier.Add("disk", "the disk is full")
	earlier.Add("region milano", "silent for %ds", 3)
	now.Add("region milano", "silent for %ds", 4)
	now.Add("clock", "the clock is off")

	var out strings.Builder
	now.LogChanges(earlier, slog.New(slog.NewTextHandler(&out, nil)))
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != 2 || !strings.HasSuffix(lines[0], `"the clock is off" problem=clock`) || !strings.HasSuffix(lines[1], `has ended" problem=disk`) {
		t.Errorf("logged %q", lines)
	}
}
