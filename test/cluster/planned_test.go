package cluster

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

func wantMembers(t *testing.T, on *proc.Node, want ...string) {
	t.Helper()
	proc.Eventually(t, fmt.Sprint("the members to be ", want), func() error {
		var names []string
		for _, m := range on.Status().Members {
			names = append(names, m.Name)
		}
		if slices.Sort(names); !slices.Equal(names, want) {
			return fmt.Errorf("they are %v", names)
		}
		return nil
	})
}

func TestJoinAndDrainCostNothing(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	s := startScenario(t)
	s.join("d")

	leader, from := s.Leader(), s.Now()
	others := s.Running(leader)
	s.targets[leader].Stopping()
	wantText(t, others[0].CLI("node", "drain", "--yes", leader.Name), leader.Name+" has handed its partitions over")
	if code := leader.Wait(); code != 0 {
		t.Errorf("a drained node exited with %d", code)
	}
	s.load.Remove(s.targets[leader])
	s.Note(s.targets[leader].Name, from, history.Leave, history.Stop)
	s.settle()
	wantMembers(t, others[0], others[0].Name, others[1].Name, others[2].Name)
	s.finishAtNoCost()
}

func TestRollingRestartCostsNothing(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	s := startScenario(t)
	leader := s.Leader()
	for _, n := range append([]*proc.Node{leader}, s.Running(leader)...) {
		s.stop(n)
		s.settle()
		s.join(n.Name)
	}
	s.finishAtNoCost()
}

func TestEveryNodeReplacedWithoutTraffic(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	c := proc.StartCluster(t, "version: 1\nlimits: [{name: hourly, per: user, rate: 10/hour, allowance: 9}]\n")
	passes := func(on *proc.Node, checks int) (n int) {
		for range checks {
			d, err := on.Limiter.Check(t.Context(), &varcov1.CheckRequest{Attributes: map[string]string{"user": "ada"}})
			if noError(t, err); d.Allowed {
				n++
			}
		}
		return n
	}
	// Four are under half of the allowance, so only a handover can carry them on.
	if n := passes(c.Node("a"), 4); n != 4 {
		t.Fatalf("%d of the first 4 passed", n)
	}
	for _, old := range c.Running() {
		c.Start(old.Name + "2")
		c.Settle()
		old.CLI("node", "drain", "--yes", old.Name)
		old.Wait()
		wantText(t, old.Log(), `msg="admin change" action="node drain" member=`+old.Name+" from=127.")
	}
	c.Settle()
	wantMembers(t, c.Node("a2"), "a2", "b2", "c2")
	if n := passes(c.Node("a2"), 10); n != 6 {
		t.Errorf("%d more passed, want 6", n)
	}
}

func TestStopWithoutAMajority(t *testing.T) {
	t.Parallel()
	c := proc.StartCluster(t, traffic.Policy(exact))
	last := c.Leader()
	// Paused nodes keep their connections, so nothing tells the last one not to wait.
	for _, n := range c.Running(last) {
		n.Signal(syscall.SIGSTOP)
	}
	last.AwaitProblem("cut off from a majority")
	wantText(t, last.CLI("health"), "ready")
	refusal, code := proc.Run(t, "bucket", "reset", "--yes", "exact", "exact=ada", "--addr", last.GRPC)
	if wantText(t, refusal, "cut off"); code != 1 {
		t.Errorf("a write on a node that is cut off exited with %d", code)
	}

	// The others never come back, so a node that waited for them would never end.
	last.Stop()
	wantText(t, last.Log(), "stopping without a majority")
}

// A wrapper passes on the signal that its whole process group got.
func TestARepeatedSignalSparesTheHandover(t *testing.T) {
	t.Parallel()
	c := proc.StartCluster(t, traffic.Policy(exact))
	n := c.Follower()
	proc.Eventually(t, "the node to stop", func() error {
		if syscall.Kill(n.PID(), syscall.SIGTERM) == nil && !n.Exited() {
			return errors.New("it still runs")
		}
		return nil
	})
	if code := n.Wait(); code != 0 {
		t.Errorf("it exited with %d", code)
	}
	wantText(t, n.Log(), "msg=stopped")
}

func TestNewSecretKeepsTheData(t *testing.T) {
	t.Parallel()
	c := proc.StartCluster(t, traffic.Policy(exact))
	all, ada := c.Running(), traffic.Bucket{Quota: exact, Subject: "ada"}
	spend(t, all[0], ada, 3)
	for _, n := range all {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range all {
		if code := n.Wait(); code != 0 {
			t.Errorf("%s exited with %d", n.Name, code)
		}
	}
	proc.WriteFile(t, c.SecretFile, proc.Must(t, "keygen"))
	for _, n := range all {
		c.Start(n.Name)
	}
	c.Settle()
	if used := getBucket(t, c.Node("b"), ada).Used; used != 3 {
		t.Errorf("%d are used, want 3", used)
	}
}
