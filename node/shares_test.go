package node_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// BenchmarkFair compares a check among 10,000 tenants that all owe something with a plain one on one of
// 10,000 buckets. In the second pair nearly every check is denied.
func BenchmarkFair(b *testing.B) {
	for name, size := range map[string]string{"allowed": "rate: 1/s, burst: 1000000000000, allowance: 1000000000", "denied": "rate: 1000/s, burst: 100000, cost: 5"} {
		b.Run(name, func(b *testing.B) {
			n := startCluster(b, `limits:
  - {name: plain, per: user, rate: 1/s, burst: 1000000000000, allowance: 1000000000}
  - {name: shared, match: {tenant: "*"}, fair: {by: tenant}, `+size+`}`, "a").nodes["a"]
			round := func(attribute string) func() time.Duration {
				checks := make([]bucket.Check, 10_000)
				for i := range checks {
					checks[i] = bucket.Check{Attributes: attrs(attribute, strconv.Itoa(i)), Cost: 1}
				}
				var d bucket.Decision
				return func() time.Duration {
					began := time.Now()
					for i := range checks {
						if err := n.Check(b.Context(), &checks[i], &d); err != nil {
							b.Fatal(err)
						}
					}
					return time.Since(began)
				}
			}
			plainRound, fairRound := round("user"), round("tenant")
			var plain, fair time.Duration
			for b.Loop() {
				plain, fair = plain+plainRound(), fair+fairRound()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(fair)/float64(plain), "fair/plain")
		})
	}
}
