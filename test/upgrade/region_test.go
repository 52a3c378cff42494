package upgrade

import (
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

// version is how a node is run.
type version string

const (
	released version = "the release"
	held     version = "this tree with --hold-upgrade"
	current  version = "this tree"
)

// start starts a node as some version, and returns once it listens.
func (v version) start(t *testing.T, c *proc.Cluster, name string, flags ...string) *proc.Node {
	t.Helper()
	c.Binary = proc.Binary(t)
	switch v {
	case released:
		c.Binary = releasedBinary(t)
	case held:
		flags = append(flags, "--hold-upgrade")
	}
	return c.Start(name, flags...)
}

var (
	// Every admission of exact is on disk before its answer. Up to four of loose are not.
	exact = traffic.Quota{Name: "exact", Count: 20, OnPartition: history.Deny}
	loose = traffic.Quota{Name: "loose", Count: 20, Allowance: 4, OnPartition: history.Deny}
)

const (
	checkEvery = 8 * time.Millisecond
	// aWhile is enough checks to leave buckets at every level on every node.
	aWhile = 100
)

// region is three nodes under load, each of some version.
type region struct {
	*proc.Cluster
	*traffic.Recorder
	t        *testing.T
	load     *traffic.Load
	operator *operator
	versions map[string]version
	targets  map[string]*traffic.Target
}

// startRegion founds a region of the release's nodes.
func startRegion(t *testing.T) *region {
	t.Helper()
	binary := releasedBinary(t)
	r := &region{
		Cluster: proc.NewCluster(t, policyOf(0)), Recorder: traffic.NewRecorder(3, traffic.Limits(exact, loose)...),
		t: t, versions: map[string]version{}, targets: map[string]*traffic.Target{},
	}
	r.operator = newOperator(r)
	r.Binary = binary
	r.Found("a", "b", "c")
	r.load = r.StartLoad(t, checkEvery, exact, loose)
	for _, n := range r.Running() {
		r.enlist(n, released)
	}
	r.load.Await(t, aWhile)
	return r
}

func (r *region) enlist(n *proc.Node, v version) {
	r.versions[n.Name] = v
	r.targets[n.Name] = traffic.NewTarget(fmt.Sprintf("%s/%d", n.Name, n.PID()), n.HTTP, n.Limiter)
	r.load.Add(r.targets[n.Name])
}

// stop sends SIGTERM to a node, which gets checks to its last moment.
func (r *region) stop(name string) {
	r.t.Helper()
	from, target := r.Now(), r.targets[name]
	target.Stopping()
	r.Node(name).Stop()
	r.load.Remove(target)
	r.Note(target.Name, from, history.Stop)
	r.Settle()
}

// start brings a node back as some version, and lets the load run on it for a while.
func (r *region) start(name string, v version) {
	r.t.Helper()
	r.t.Logf("at %v, %s starts as %s", r.Now().Round(time.Millisecond), name, v)
	n := v.start(r.t, r.Cluster, name)
	r.Settle()
	r.enlist(n, v)
	r.load.Await(r.t, aWhile)
}

// replace restarts a node as some version, and has the operator work through it.
func (r *region) replace(name string, v version) {
	r.t.Helper()
	r.stop(name)
	r.start(name, v)
	r.operator.work(name)
}

// leadBy restarts leaders until one has a version. A node that stops hands the lead over.
func (r *region) leadBy(v version) {
	r.t.Helper()
	for range 10 {
		leader := r.Leader().Name
		if r.versions[leader] == v {
			return
		}
		r.stop(leader)
		r.start(leader, r.versions[leader])
	}
	r.t.Fatalf("no node of %s came to lead: %v", v, r.versions)
}

// wantLevel asks each node that knows of levels.
func (r *region) wantLevel(level int32) {
	r.t.Helper()
	for _, n := range r.Running() {
		u := n.Status().Upgrade
		if r.versions[n.Name] != released && u.GetLevel() != level {
			r.t.Fatalf("%s is not at level %d: %v", n.Name, level, u)
		}
	}
}

func awaitUpgrade(t *testing.T, n *proc.Node, what string, holds func(*varcov1.Upgrade) bool) {
	t.Helper()
	proc.Eventually(t, n.Name+" to see "+what, func() error {
		u := n.Status().Upgrade
		if !holds(u) {
			return fmt.Errorf("it has %v", u)
		}
		return nil
	})
}

func finished(u *varcov1.Upgrade) bool { return u.Shared == u.Newest && len(u.Behind) == 0 }

// finish ends the load and spends all that is left. Planned stops cost nothing, so every subject
// must have had exactly its quota.
func (r *region) finish() {
	r.t.Helper()
	r.load.Stop()
	for b, admitted := range r.Exhaust(r.t, r.targets["a"], exact, loose) {
		if admitted != b.Count {
			r.t.Errorf("%v admitted %d of %d", b, admitted, b.Count)
		}
	}
	r.Verify(r.t)
	r.operator.Verify(r.t)
	r.t.Logf("the checker passed %d calls of the load, and %d in the operator's %d rounds", len(r.Ops()), len(r.operator.Ops()), len(r.operator.reservations))
	for _, m := range r.Node("a").Status().Members {
		if m.Losses > 0 {
			r.t.Errorf("%s counts as lost", m.Name)
		}
	}
}
