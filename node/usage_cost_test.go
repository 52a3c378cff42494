package node_test

import (
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// BenchmarkUsage holds the processor time of a check on a limit with usage against that on one without, in
// turns, with all that the nodes do for it meanwhile. Among three nodes most are forwarded.
func BenchmarkUsage(b *testing.B) {
	for name, bench := range map[string]struct {
		keys    string
		nodes   []string
		callers int
	}{
		"local":     {"rate: 1000000/s", []string{"a"}, runtime.GOMAXPROCS(0)},
		"forwarded": {"rate: 1000000/s", []string{"a", "b", "c"}, 64},
		"monthly":   {"rate: 1000000/month, algorithm: fixed_window", []string{"a", "b", "c"}, 256},
	} {
		b.Run(name, func(b *testing.B) {
			policy := "limits: [{name: plain, per: user, " + bench.keys + "}, {name: billed, per: tenant, usage: {keep: 400d}, " + bench.keys + "}]"
			n := startCluster(b, policy, bench.nodes...).nodes["a"]
			// A turn outlasts the interval at which usage is logged, and so pays for that too.
			turn := func(per string) (nsPerCheck float64) {
				checks := make([]bucket.Check, 10_000)
				for i := range checks {
					checks[i] = bucket.Check{Attributes: attrs(per, strconv.Itoa(i)), Cost: 1}
				}
				const lasts = 2 * time.Second
				began, spent, made := time.Now(), processorTime(b), make([]int, bench.callers)
				var callers sync.WaitGroup
				for caller := range made {
					callers.Go(func() {
						var d bucket.Decision
						i := 0
						for ; i%32 != 0 || time.Since(began) < lasts; i++ {
							if err := n.Check(b.Context(), &checks[(i+caller*997)%len(checks)], &d); err != nil || !d.Allowed {
								b.Errorf("%+v, %v", d, err)
								return
							}
						}
						made[caller] = i
					})
				}
				callers.Wait()
				total := 0
				for _, count := range made {
					total += count
				}
				return float64(processorTime(b)-spent) / float64(total)
			}
			var ratios []float64
			for b.Loop() {
				without := turn("user")
				ratios = append(ratios, turn("tenant")/without)
				b.ReportMetric(without, "ns/plain-check")
			}
			slices.Sort(ratios)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ratios[len(ratios)/2], "with/without")
		})
	}
}
