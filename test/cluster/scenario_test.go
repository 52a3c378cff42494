package cluster

import (
	"fmt"
	"maps"
	"syscall"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

var (
	// Every admission of exact is on disk before its answer. Up to four of loose are not.
	exact = traffic.Quota{Name: "exact", Count: 20, OnPartition: history.Deny}
	loose = traffic.Quota{Name: "loose", Count: 20, Allowance: 4, OnPartition: history.Deny}
	// leased follows the default in a partition.
	leased = traffic.Quota{Name: "leased", Count: 20, OnPartition: history.Lease}
)

const (
	checkEvery = 4 * time.Millisecond
	// aWhile is enough checks to leave buckets at every level on every node.
	aWhile = 200
)

func target(n *proc.Node) *traffic.Target {
	return traffic.NewTarget(fmt.Sprintf("%s/%d", n.Name, n.PID()), n.HTTP, n.Limiter)
}

// scenario is three nodes under load, with the history of what is done to them.
type scenario struct {
	*proc.Cluster
	*traffic.Recorder
	t       testing.TB
	quotas  []traffic.Quota
	load    *traffic.Load
	targets map[*proc.Node]*traffic.Target
}

func startScenario(t testing.TB) *scenario {
	t.Helper()
	return underLoad(t, proc.StartCluster(t, traffic.Policy(exact, loose)), exact, loose)
}

func underLoad(t testing.TB, c *proc.Cluster, quotas ...traffic.Quota) *scenario {
	t.Helper()
	s := &scenario{
		Cluster: c, Recorder: traffic.NewRecorder(len(c.Running()), traffic.Limits(quotas...)...),
		t: t, quotas: quotas, targets: map[*proc.Node]*traffic.Target{},
	}
	s.load = s.StartLoad(t, checkEvery, quotas...)
	s.settle()
	return s
}

// settle waits for the region, gives its new nodes their share of the load, and lets that
// run for a while.
func (s *scenario) settle(except ...*proc.Node) {
	s.t.Helper()
	s.Settle(except...)
	for _, n := range s.Running() {
		if s.targets[n] == nil {
			s.targets[n] = target(n)
			s.load.Add(s.targets[n])
		}
	}
	s.load.Await(s.t, aWhile)
}

// join starts a node, new or not, and waits until it has its share of the partitions.
func (s *scenario) join(name string) {
	s.t.Helper()
	from, known := s.Now(), s.Node(name) != nil
	n := s.Start(name)
	s.settle()
	if !known {
		s.Note(s.targets[n].Name, from, history.Join)
	}
}

// stop sends SIGTERM to a node, which gets checks to its last moment.
func (s *scenario) stop(n *proc.Node) {
	s.t.Helper()
	from := s.Now()
	s.targets[n].Stopping()
	n.Stop()
	s.load.Remove(s.targets[n])
	s.Note(s.targets[n].Name, from, history.Stop)
}

// crash is kill -9, with checks in flight. It counts as a fault until meanwhile, which
// must settle the region, returns.
func (s *scenario) crash(meanwhile func(), victims ...*proc.Node) {
	s.t.Helper()
	from := s.Now()
	for _, n := range victims {
		n.Signal(syscall.SIGKILL)
	}
	for _, n := range victims {
		s.load.Remove(s.targets[n])
		n.Wait()
	}
	meanwhile()
	for _, n := range victims {
		s.Note(s.targets[n].Name, from, history.Crash, history.Loss)
	}
}

// finish ends the load, spends all that is left, and checks the history. It returns what
// each bucket admitted.
func (s *scenario) finish() map[traffic.Bucket]int64 {
	s.t.Helper()
	s.load.Stop()
	admitted := s.Exhaust(s.t, s.targets[s.Running()[0]], s.quotas...)
	s.Verify(s.t)
	for b, n := range admitted {
		if b.OnPartition == history.Deny && n > b.Count {
			s.t.Errorf("%v admitted %d of %d", b, n, b.Count)
		}
	}
	return admitted
}

// finishAtNoCost also requires that every subject got its whole quota.
func (s *scenario) finishAtNoCost() {
	s.t.Helper()
	for b, n := range s.finish() {
		if n < b.Count {
			s.t.Errorf("%v admitted only %d of %d", b, n, b.Count)
		}
	}
	wantLosses(s.t, s.Running()[0], nil)
}

// wantLosses compares the members that status shows as ever lost.
func wantLosses(t testing.TB, on *proc.Node, want map[string]uint64) {
	t.Helper()
	got := map[string]uint64{}
	for _, m := range on.Status().Members {
		if m.Losses > 0 {
			got[m.Name] = m.Losses
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s shows the losses %v, want %v", on.Name, got, want)
	}
}

func getBucket(t testing.TB, on *proc.Node, b traffic.Bucket) *varcov1.Bucket {
	t.Helper()
	got, err := on.Admin.GetBucket(t.Context(), &varcov1.BucketRequest{Limit: b.Name, Attributes: b.Request().Attributes})
	noError(t, err)
	return got
}

// witness is a bucket that is used before a fault and then left alone.
type witness struct {
	traffic.Bucket
	owner string
	used  int64
}

// witnesses returns some buckets of both quotas on every node. Some were never used, some
// too little to reach the log, and some more than the allowance.
func (s *scenario) witnesses() (all []witness) {
	s.t.Helper()
	on, owners := s.Running()[0], map[string]int{}
	for i := 0; len(owners) < 3 || i < 60; i++ {
		w := witness{Bucket: traffic.Bucket{Quota: s.quotas[i%2], Subject: fmt.Sprint("witness", i)}, used: []int64{0, 1, 7}[i%3]}
		if w.used > 0 && s.Spend(s.t, s.targets[on], w.Bucket, w.used) != w.used {
			s.t.Fatalf("%v was denied", w.Bucket)
		}
		w.owner = getBucket(s.t, on, w.Bucket).Owner
		owners[w.owner]++
		all = append(all, w)
	}
	return all
}

// wantCharged requires that the witnesses of the lost members have forgotten nothing and
// paid one allowance at most, and that the others have paid nothing.
func (s *scenario) wantCharged(witnesses []witness, losses map[string]uint64) {
	s.t.Helper()
	on := s.Running()[0]
	wantLosses(s.t, on, losses)
	for _, w := range witnesses {
		least, most := w.used, w.used
		if losses[w.owner] > 0 {
			least, most = max(w.used, w.Allowance), w.used+w.Allowance
		}
		if used := w.Count - getBucket(s.t, on, w.Bucket).Remaining; used < least || used > most {
			s.t.Errorf("%v, which used %d on %s, is down by %d; want from %d to %d", w.Bucket, w.used, w.owner, used, least, most)
		}
	}
}
