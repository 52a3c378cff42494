package node_test

import (
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

func TestDenialsAreGatheredFromEveryNodeOfEveryRegion(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts two regions")
	}
	t.Parallel()
	const closed = "regions: [milano, roma]\nlimits: [{name: closed, per: tenant, rate: 0/s}]"
	c := startCluster(t, closed)
	for name, founders := range map[string][]string{"a": {"a", "b", "c"}, "b": {"a", "b", "c"}, "c": {"a", "b", "c"}, "m": {"m"}} {
		region := map[bool]string{true: "milano", false: "roma"}[name == "m"]
		c.start(node.Config{Name: name, Region: region, Bootstrap: founders, Policy: []byte(closed), PeerTimeout: patientTimeout})
	}
	// Of a, b and c, two are no leader, and ask the other region through the one that is.
	allSee := func(want string) {
		t.Helper()
		query := node.DenialQuery{Until: node.MinuteOf(time.Now()) + 60, Subjects: []node.Fingerprint{node.FingerprintOf(policy.SubjectOf(attrs("tenant", "acme")))}}
		for name, n := range c.nodes {
			eventually(t, func() error {
				answers, err := n.Denials(t.Context(), query)
				got := ""
				for _, a := range answers {
					var count int64
					for _, f := range a.Findings {
						count += f.Count
					}
					got += fmt.Sprintf("%s/%s %d%s; ", a.Region, a.Node, count, a.Failure)
				}
				if got != want {
					return fmt.Errorf("%s has %q and the error %w, want %q", name, got, err, want)
				}
				return nil
			})
		}
	}
	allSee("milano/m 0; roma/a 0; roma/b 0; roma/c 0; ")
	for i, name := range []string{"a", "b", "c", "m"} {
		for range i + 1 {
			equal(t, "allowed", check(t, c.nodes[name], "tenant", "acme").Allowed, false)
		}
	}
	allSee("milano/m 4; roma/a 1; roma/b 2; roma/c 3; ")
	c.stop("b")
	allSee("milano/m 4; roma/a 1; roma/b 0it is out of reach; roma/c 3; ")
	c.start(c.configs["b"])
	c.kill("m")
	allSee("milano/ 0it is out of reach; roma/a 1; roma/b 2; roma/c 3; ")
}

// BenchmarkFlood gives the processor time of denied checks with the journal, over that without it.
// It is the worst case: no API shares the cost, and the journal is saved every second, not every fifth.
// One iteration is a second of each, so run it with -benchtime 10x.
func BenchmarkFlood(b *testing.B) {
	const policy = `limits:
  - {name: closed, per: user, rate: 0/s}
  - {name: open, per: tenant, rate: 1000000/s}
  - {name: shared, match: {kind: shared}, rate: 0/s}`
	var invented atomic.Int64
	for name, attributes := range map[string]func(serial int64) []bucket.Attribute{
		"one subject":       func(int64) []bucket.Attribute { return attrs("user", "mallory") },
		"invented subjects": func(serial int64) []bucket.Attribute { return attrs("user", strconv.FormatInt(serial, 10)) },
		"invented subjects of a shared limit": func(serial int64) []bucket.Attribute {
			return attrs("tenant", strconv.FormatInt(serial, 10), "kind", "shared")
		},
	} {
		b.Run(name, func(b *testing.B) {
			n := startCluster(b, policy, "a").nodes["a"]
			useJournal, foldAndSave := n.SpareJournal()
			const perRound = 10_000
			round := func(journal bool) time.Duration {
				useJournal(journal)
				began := processorTime(b)
				var callers sync.WaitGroup
				for range runtime.GOMAXPROCS(0) {
					callers.Go(func() {
						var d bucket.Decision
						first := invented.Add(perRound)
						for i := range int64(perRound) {
							if err := n.Check(b.Context(), &bucket.Check{Attributes: attributes(first + i), Cost: 1}, &d); err != nil || d.Allowed {
								b.Errorf("%+v, %v", d, err)
								return
							}
						}
					})
				}
				callers.Wait()
				return processorTime(b) - began
			}
			var with, without time.Duration
			checks := 0
			for b.Loop() {
				for began := time.Now(); time.Since(began) < 2*time.Second; checks += perRound * runtime.GOMAXPROCS(0) {
					with, without = with+round(true), without+round(false)
				}
				began := processorTime(b)
				foldAndSave()
				with += processorTime(b) - began
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(with)/float64(without), "with/without")
			b.ReportMetric(float64(with-without)/float64(checks), "added-ns/check")
		})
	}
}

func processorTime(b *testing.B) time.Duration {
	var used syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &used); err != nil {
		b.Fatal(err)
	}
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}
