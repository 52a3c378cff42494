package cluster

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

func TestRotatingTheSecretCostsNothing(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	old, next, dir := proc.Must(t, "keygen"), proc.Must(t, "keygen"), t.TempDir()
	// Each node has a file of its own, so that they take each step at different times.
	give := func(name, content string) string {
		path := filepath.Join(dir, name)
		proc.WriteFile(t, path, content)
		return path
	}
	c := proc.NewCluster(t, traffic.Policy(exact, loose))
	c.Flags = append(c.Flags, "--bootstrap", "a,b,c")
	for _, name := range []string{"a", "b", "c"} {
		c.Start(name, "--secret-file", give(name, old))
	}
	s := underLoad(t, c, exact, loose)

	give("a", next)
	s.Node("a").AwaitLog("keeping the secret in force.*no secret in common")
	for step, content := range []string{old + next, next + old, next} {
		for _, batch := range [][]string{{"a"}, {"b", "c"}} {
			for _, name := range batch {
				give(name, content)
			}
			for _, name := range batch {
				s.Node(name).AwaitLog(fmt.Sprintf("(?s)(read the secret again.*){%d}", step+1))
			}
		}
	}
	s.settle()
	if n := s.Count(func(op history.Op) bool { return op.Degraded }); n > 0 {
		t.Errorf("%d checks were degraded", n)
	}
	for _, n := range s.Running() {
		if log := n.Log(); strings.Contains(log, "unreachable") || strings.Contains(log, "another secret") || strings.Contains(log, next[:16]) {
			t.Errorf("%s logged:\n%s", n.Name, log)
		}
	}

	stranger := s.Start("old", "--secret-file", give("old", old))
	stranger.AwaitLog("another secret")
	stranger.Kill()
	from := s.Now()
	joiner := s.Start("d", "--secret-file", give("d", next))
	s.settle()
	s.Note(s.targets[joiner].Name, from, history.Join)
	wantMembers(t, joiner, "a", "b", "c", "d")
	s.finishAtNoCost()
}
