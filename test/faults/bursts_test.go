package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/test/history"
)

// To the checker, a caller's rate and burst are a variant. Here they are larger and smaller,
// faster and slower than any that the policy shows, so no node can know them in advance.
func TestCallersBursts(t *testing.T) {
	skipIfShort(t)
	for _, seed := range chosenSeeds(t) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, seed, func(c *cluster) {
				r := emptyRun(c, seed)
				r.workload, r.steps, r.mode = carriedWorkload(r.dice), withinARegion, chaos
				r.play()
			})
		})
	}
}

func carriedWorkload(d dice) *workload {
	w := &workload{}
	for _, onPartition := range []history.OnPartition{history.Lease, history.Deny} {
		own := history.Variant{Count: 20, Burst: 20, Period: time.Hour}
		l := &limit{per: "user", subjects: 6, variants: []string{"", "deep", "shallow"}, Limit: history.Limit{
			Name: "carried-" + string(onPartition), Algorithm: pick(d, history.TokenBucket, history.LeakyBucket), Period: time.Hour, OnPartition: onPartition,
		}}
		l.carried = []history.Variant{
			{Name: "deep", Count: pick[int64](d, 10, 20, 40), Burst: pick[int64](d, 60, 200), Period: time.Hour},
			{Name: "shallow", Count: 30, Burst: pick[int64](d, 4, 12), Period: pick(d, 5*time.Second, time.Hour)},
		}
		w.limits, w.first = append(w.limits, l), append(w.first, ruleOf(d, append([]history.Variant{own}, l.carried...), nil))
		w.clients = append(w.clients, client{limits: []*limit{l}, every: 50 * ms, most: 3})
	}
	return w
}

// callerRates returns what a check on t carries.
func (t target) callerRates() []bucket.CallerRate {
	for _, v := range t.carried {
		if v.Name == t.variant {
			return []bucket.CallerRate{{Limit: t.Name, Rate: bucket.Rate{Count: bucket.Units(v.Count), Period: v.Period}, Burst: bucket.Units(v.Burst)}}
		}
	}
	return nil
}
