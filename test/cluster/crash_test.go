package cluster

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

var roles = []struct {
	name string
	pick func(*proc.Cluster) *proc.Node
}{
	{"follower", (*proc.Cluster).Follower},
	{"leader", (*proc.Cluster).Leader},
}

func TestKillChargesOnlyTheLostOwner(t *testing.T) {
	t.Parallel()
	for _, role := range roles {
		t.Run(role.name, func(t *testing.T) {
			t.Parallel()
			s := startScenario(t)
			victim, witnesses := role.pick(s.Cluster), s.witnesses()
			s.crash(func() { s.settle() }, victim)
			s.wantCharged(witnesses, map[string]uint64{victim.Name: 1})
			s.join(victim.Name)
			s.wantCharged(witnesses, map[string]uint64{victim.Name: 1})
			s.finish()
		})
	}
}

// The node is back inside its old term, before anyone has had to take over.
func TestKillAndRestartAtOnce(t *testing.T) {
	t.Parallel()
	s := startScenario(t)
	victim, witnesses := s.Follower(), s.witnesses()
	s.crash(func() { s.join(victim.Name) }, victim)
	s.wantCharged(witnesses, map[string]uint64{victim.Name: 1})
	s.finish()
}

// They come back at new addresses, as containers do.
func TestKillAll(t *testing.T) {
	t.Parallel()
	s := startScenario(t)
	all, witnesses := s.Running(), s.witnesses()
	s.crash(func() {
		for _, n := range all {
			s.StartElsewhere(n.Name)
		}
		s.settle()
	}, all...)
	s.wantCharged(witnesses, map[string]uint64{"a": 1, "b": 1, "c": 1})
	s.finish()
}

// The paused owner wakes with checks in its sockets, for buckets that it last saw as
// full and that others have since emptied.
func TestPausedOwnerAdmitsNothingStale(t *testing.T) {
	t.Parallel()
	for _, role := range roles {
		t.Run(role.name, func(t *testing.T) {
			t.Parallel()
			s := startScenario(t)
			victim, witnesses, from := role.pick(s.Cluster), s.witnesses(), s.Now()
			victim.Signal(syscall.SIGSTOP)
			s.settle(victim)
			victim.Signal(syscall.SIGCONT)
			s.settle()
			s.Note(s.targets[victim].Name, from, history.Pause, history.Loss)
			s.wantCharged(witnesses, map[string]uint64{victim.Name: 1})
			s.finish()
		})
	}
}

func TestExhaustedSubjectsStayExhausted(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	const subjects = 300
	// The limit has the defaults: an allowance of 1, and leases.
	daily := traffic.Quota{Name: "daily", Count: 100, Allowance: 1, OnPartition: history.Lease}
	c := proc.StartCluster(t, "version: 1\nlimits: [{name: daily, per: daily, rate: 100/day}]\n")
	exhaust(t, c, daily, subjects)

	// The load checks these subjects and no others.
	s := &scenario{Cluster: c, Recorder: traffic.NewRecorder(3, traffic.Limits(daily)...), t: t, targets: map[*proc.Node]*traffic.Target{}}
	s.load = s.StartChecks(t, checkEvery, func(n int) traffic.Bucket { return nth(daily, n%subjects) })
	s.settle()

	victim := s.Leader()
	s.crash(func() { s.settle() }, victim)
	s.join(victim.Name)
	s.join("d")
	for _, n := range s.Running() {
		s.stop(n)
		s.join(n.Name)
	}
	all := s.Running()
	s.crash(func() {
		for _, n := range all {
			s.Start(n.Name)
		}
		s.settle()
	}, all...)
	s.load.Await(t, subjects)
	s.load.Stop()

	for _, op := range s.Ops() {
		if op.Answer == history.Allowed {
			t.Errorf("an exhausted subject passed: %v", &op)
		}
	}
	s.VerifyAnswered(t)
}

func nth(q traffic.Quota, n int) traffic.Bucket {
	return traffic.Bucket{Quota: q, Subject: fmt.Sprint("subject", n)}
}

// exhaust takes all but one unit of each subject at once, and then the last, which the
// allowance lets an owner admit before it is logged.
func exhaust(t *testing.T, c *proc.Cluster, q traffic.Quota, subjects int) {
	t.Helper()
	nodes := c.Running()
	for _, cost := range []int64{q.Count - 1, 1} {
		for i := range subjects {
			check := nth(q, i).Request()
			check.Cost = &cost
			d, err := nodes[i%len(nodes)].Limiter.Check(t.Context(), check)
			if noError(t, err); !d.Allowed {
				t.Fatalf("%v was denied %d: %v", nth(q, i), cost, d)
			}
		}
	}
}
