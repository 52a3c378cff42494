package node_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// No limit here refills by a unit while a test runs.
const countedPolicy = `limits:
  - {name: calls, per: user, rate: 20/366d, variants: [{name: vip, match: {tier: vip}, rate: 200/366d}]}
  - {name: own, per: own, rate: 1/366d, caller_rate: true}
  - {name: many, per: many, rate: 2/366d}
  - {name: hot, per: hot, rate: 4000/366d, allowance: 400}
  - {name: free, per: hot, rate: 1/day, variants: [{name: all, match: {hot: x}, rate: unlimited}]}`

// outcomes returns what all nodes have counted of one rule.
func (c *cluster) outcomes(limit, variant string) (sum node.Outcomes) {
	for _, n := range c.nodes {
		for _, r := range n.Traffic().Rules {
			if r.RuleName == (node.RuleName{Limit: limit, Variant: variant}) {
				sum.Allowed, sum.Denied = sum.Allowed+r.Total.Allowed, sum.Denied+r.Total.Denied
			}
		}
	}
	return sum
}

// awaitFill waits until the owners between them have a limit's buckets in these bands.
func (c *cluster) awaitFill(t *testing.T, limit string, want [len(node.FillBounds) + 1]int) {
	t.Helper()
	eventually(t, func() error {
		var got [len(want)]int
		for _, n := range c.nodes {
			for band, count := range n.Fills()[limit].Buckets {
				got[band] += count
			}
		}
		if got != want {
			return fmt.Errorf("the buckets of %s are %v, want %v", limit, got, want)
		}
		return nil
	})
}

func TestCounting(t *testing.T) {
	t.Parallel()
	c := startCluster(t, countedPolicy, "a", "b", "c")
	ctx, a := t.Context(), c.nodes["a"]

	t.Run("checks, batches and reservations count once, and nothing else does", func(t *testing.T) {
		c.passes(19, "user", "ada")
		ada := bucket.Check{Attributes: attrs("user", "ada"), Cost: 1}
		var d bucket.Decision
		must(t, a.CheckBatch(ctx, []bucket.Check{ada, ada}, make([]bucket.Decision, 2)))
		must(t, a.Reserve(ctx, &ada, time.Minute, &d))
		must(t, a.Limits(ctx, &ada, &d))
		must(t, a.Charge(ctx, &ada, &d))
		invalid(t, a.Check(ctx, &bucket.Check{Cost: -1}, &d), "cost")
		equal(t, "outcomes", c.outcomes("calls", ""), node.Outcomes{Allowed: 20, Denied: 2})
		equal(t, "failed", a.Traffic().Total.Failed, 0)
		equal(t, "timed", a.Latency().Count, 7+3)
	})

	t.Run("any node tells what each has counted", func(t *testing.T) {
		eventually(t, func() error {
			c.passes(3, "many", "a-secret-of-some-length")
			var told []string
			for _, m := range c.nodes["b"].RegionTraffic(ctx) {
				named := slices.ContainsFunc(m.Heaviest, func(h node.Heavy) bool { return h.Whose == "many=****ngth" })
				if m.Answered && named && slices.EqualFunc(m.Rules, c.nodes[m.Name].Traffic().Rules, func(a, b node.RuleTraffic) bool {
					return a.RuleName == b.RuleName && a.Total == b.Total
				}) {
					told = append(told, m.Name)
				}
			}
			if !slices.Equal(told, []string{"a", "b", "c"}) {
				return fmt.Errorf("it has the figures of %v", told)
			}
			return nil
		})
	})

	t.Run("a check is forwarded unless its owner is asked", func(t *testing.T) {
		var forwarded uint64
		for _, n := range c.nodes {
			before := n.Traffic().Total.Forwarded
			must(t, n.Check(ctx, &bucket.Check{Attributes: attrs("own", "untouched")}, new(bucket.Decision)))
			forwarded += n.Traffic().Total.Forwarded - before
		}
		equal(t, "forwarded", forwarded, 2)
	})

	t.Run("a client's block counts once, when it comes back", func(t *testing.T) {
		// On a busy machine a block can run out first, and then does not count.
		eventually(t, func() error {
			block, err := a.TakeBlock(ctx, &bucket.Check{Attributes: attrs("hot", "x"), Cost: 1}, 10, new(bucket.Decision))
			must(t, err)
			for i := 0; i < 2 && block.Checks > 0; i++ {
				must(t, a.ReturnBlock(ctx, block.Token, 7))
			}
			if a.Traffic().Total.FromBlocks == 0 {
				return fmt.Errorf("nothing is counted of %+v", block)
			}
			return nil
		})
		equal(t, "from blocks", a.Traffic().Total.FromBlocks, 7)
		equal(t, "its limit", c.outcomes("hot", ""), node.Outcomes{Allowed: 7})
		equal(t, "its unlimited variant", c.outcomes("free", "all"), node.Outcomes{Allowed: 7})
	})

	t.Run("a bucket is as full as its own variant, override or rate makes it", func(t *testing.T) {
		take := func(check bucket.Check) { must(t, a.Check(ctx, &check, new(bucket.Decision))) }
		take(bucket.Check{Attributes: attrs("user", "bob"), Cost: 16})
		take(bucket.Check{Attributes: attrs("user", "cy", "tier", "vip"), Cost: 16})
		c.awaitFill(t, "calls", [...]int{1, 1, 0, 0, 1})
		equal(t, "the variant", c.outcomes("calls", "vip"), node.Outcomes{Allowed: 1})

		_, err := a.SetOverride(ctx, "calls", attrs("user", "bob"), bucket.Override{Capacity: 40})
		must(t, err)
		c.awaitFill(t, "calls", [...]int{1, 0, 0, 1, 1})

		take(bucket.Check{Attributes: attrs("own", "x"), Cost: 7, Rates: []bucket.CallerRate{{Limit: "own", Rate: bucket.Rate{Count: 10, Period: bucket.Day}}}})
		c.awaitFill(t, "own", [...]int{0, 0, 1, 0, 0})
	})

	t.Run("buckets that only the log has still count, once", func(t *testing.T) {
		checks := make([]bucket.Check, 600)
		for i := range checks {
			checks[i] = bucket.Check{Attributes: attrs("many", strconv.Itoa(i)), Cost: 2}
		}
		must(t, a.CheckBatch(ctx, checks, make([]bucket.Decision, len(checks))))
		c.awaitFill(t, "many", [...]int{601, 0, 0, 0, 0})
		var waits uint64
		for _, n := range c.nodes {
			waits += n.Vitals().CommitWaits.Count
		}
		if waits < 600 {
			t.Errorf("%d waits for a commit, and each of 600 checks passed its allowance", waits)
		}
		c.stop("c")
		c.awaitFill(t, "many", [...]int{601, 0, 0, 0, 0})
		equal(t, "a node that has stopped answers", a.RegionTraffic(ctx)[2].Answered, false)
	})
}

func TestANodeThatIsNotReadyCountsFailures(t *testing.T) {
	t.Parallel()
	n, err := node.Start(node.Config{Name: "a", DataDir: t.TempDir(), Bootstrap: []string{"a", "b"}})
	must(t, err)
	defer n.Kill()
	if n.CheckBatch(t.Context(), make([]bucket.Check, 3), make([]bucket.Decision, 3)) == nil {
		t.Fatal("it answered")
	}
	equal(t, "decisions", n.Traffic().Total, node.Decisions{Failed: 3})
}

// BenchmarkCounting holds a decision in memory, on every processor at once, against the same
// without the meter. A check over the network costs many times either.
func BenchmarkCounting(b *testing.B) {
	n := startCluster(b, `limits: [{name: api, per: user, rate: 1000000/s}]`, "a").nodes["a"]
	checks := make([]bucket.Check, 10_000)
	for i := range checks {
		checks[i] = bucket.Check{Attributes: attrs("user", strconv.Itoa(i)), Cost: 1}
	}
	round := func(check func(context.Context, *bucket.Check, *bucket.Decision) error) time.Duration {
		began := time.Now()
		var callers sync.WaitGroup
		for caller := range runtime.GOMAXPROCS(0) {
			callers.Go(func() {
				var d bucket.Decision
				for i := range checks {
					if err := check(b.Context(), &checks[(i+caller*997)%len(checks)], &d); err != nil || !d.Allowed {
						b.Errorf("%+v, %v", d, err)
						return
					}
				}
			})
		}
		callers.Wait()
		return time.Since(began)
	}
	var counted, bare time.Duration
	for b.Loop() {
		counted, bare = counted+round(n.Check), bare+round(n.CheckUncounted)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(counted)/float64(bare), "counted/bare")
	b.ReportMetric(float64(counted-bare)/float64(b.N*len(checks)), "added-ns/check")
}
