package cluster

import (
	"fmt"
	"os"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

func TestRemoveADeadNode(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	s := startScenario(t)
	dead, from := s.Follower(), s.Now()
	others := s.Running(dead)
	s.crash(func() {
		// The command has to wait for the dead node's term to end.
		wantText(t, others[0].CLI("node", "remove", "--yes", dead.Name), "no longer a member")
		s.Note(s.targets[dead].Name, from, history.Leave)
		s.settle()
	}, dead)
	wantMembers(t, others[1], others[0].Name, others[1].Name)
	others[0].AwaitLog(`msg="admin change" action="node remove" member=` + dead.Name + ` from=127\.`)

	out, code := proc.Run(t, "node", "remove", "--yes", dead.Name, "--addr", others[0].GRPC)
	if wantText(t, out, "no member is named"); code != 1 {
		t.Errorf("removing it twice exited with %d", code)
	}

	// Its old disk does not keep it out, nor bring back anything stale.
	s.join(dead.Name)
	wantMembers(t, others[0], "a", "b", "c")
	s.finish()
}

func TestRemoveARunningNode(t *testing.T) {
	t.Parallel()
	c := proc.StartCluster(t, traffic.Policy(exact))
	removed := c.Follower()
	others := c.Running(removed)
	others[0].CLI("node", "remove", "--yes", removed.Name)
	if code := removed.Wait(); code != 1 {
		t.Errorf("it exited with %d", code)
	}
	wantText(t, removed.Log(), "varco: this node was removed from its region")
	c.Settle()
	wantMembers(t, others[0], others[0].Name, others[1].Name)
}

// The stopped node still votes, so without the drained one the last would be a minority.
func TestDrainIsRefusedBesideAStoppedNode(t *testing.T) {
	t.Parallel()
	c := proc.StartCluster(t, traffic.Policy(exact))
	leader := c.Leader()
	followers := c.Running(leader)
	followers[0].Stop()
	_, err := leader.Admin.DrainNode(t.Context(), &varcov1.NodeRequest{Name: followers[1].Name})
	wantText(t, fmt.Sprint(err), "would have no majority up")
	leader.CLI("bucket", "reset", "--yes", "exact", "exact=ada")
}

func TestEmptyDiskUnderAnOldName(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	s := startScenario(t)
	victim := s.Leader()
	s.crash(func() {
		noError(t, os.RemoveAll(s.DataDir(victim.Name)))
		s.join(victim.Name)
	}, victim)
	wantMembers(t, s.Node(victim.Name), "a", "b", "c")
	s.finish()
}

func TestRecover(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	const subjects, used = 30, 7
	c := proc.StartCluster(t, traffic.Policy(exact, loose))
	// The leader's log is sure to have all that was committed.
	survivor := c.Leader()
	gone := c.Running(survivor)
	for i := range subjects {
		spend(t, survivor, nth(exact, i), used)
		spend(t, survivor, nth(loose, i), used)
	}
	for _, n := range gone {
		n.Kill()
	}
	survivor.AwaitProblem("cut off from a majority")
	out, code := proc.Run(t, "node", "remove", "--yes", gone[0].Name, "--addr", survivor.GRPC)
	if wantText(t, out, "cut off"); code != 1 {
		t.Errorf("a removal without a majority exited with %d", code)
	}
	survivor.Stop()

	dir := c.DataDir(survivor.Name)
	out, code = proc.Run(t, "recover", "--data-dir", dir)
	if wantText(t, out, "nothing changed"); code != 1 {
		t.Errorf("a recovery that nobody confirmed exited with %d", code)
	}
	wantText(t, proc.Must(t, "recover", "--data-dir", dir, "--yes"), survivor.Name+" is now the only member", "Dropped: ")
	survivor = c.Start(survivor.Name)
	c.Settle()

	// A node with its old disk stays a stranger until that is emptied.
	stranger := c.Start(gone[0].Name)
	survivor.AwaitProblem("is of another cluster")
	wantMembers(t, survivor, survivor.Name)
	stranger.Kill()
	for _, n := range gone {
		noError(t, os.RemoveAll(c.DataDir(n.Name)))
		c.Start(n.Name)
	}
	c.Settle()
	wantMembers(t, survivor, "a", "b", "c")

	for i := range subjects {
		for _, q := range []traffic.Quota{exact, loose} {
			if got := getBucket(t, c.Node(gone[0].Name), nth(q, i)).Used; got < used || got > used+q.Allowance {
				t.Errorf("%v is down by %d, want %d and at most one allowance more", nth(q, i), got, used)
			}
		}
	}
}
