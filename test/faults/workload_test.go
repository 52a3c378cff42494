package faults

import (
	"math/rand/v2"
	"time"

	"github.com/varco-limiter/varco/test/history"
)

// dice makes a run's choices.
type dice struct{ *rand.Rand }

func (d dice) fork() dice { return dice{rand.New(rand.NewPCG(d.Uint64(), 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)+1))
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// limit is one limit of a run's policy. A check meets it by having an attribute
// of its name, whose value picks the variant.
type limit struct {
	history.Limit
	// part is the one that it is in, if any.
	part     string
	per      string
	subjects int
	// terms, if set, draws the numbers of its rules, its variants and its overrides.
	terms func(dice) history.Variant
	// variants has the names that calls may give, after the empty one of its own rule.
	variants []string
	// priced says that it counts money, by its rules' prices.
	priced bool
	// carried, if set, has its variants. They are not in the policy: each check carries its own.
	carried []history.Variant
}

// client sends one kind of call, whether or not the last was answered.
type client struct {
	limits []*limit
	// outside, if set, confines it to limits. Its calls meet these as well.
	outside []*limit
	// every is the mean time between calls, and most their largest cost.
	every   time.Duration
	most    int64
	reserve bool
	batch   int
	// loyal says that it keeps to one node for as long as it can.
	loyal bool
	// surge, if set, is how long it calls for at a time, before it rests.
	surge time.Duration
	// blocks says that it takes blocks and spends them by itself.
	blocks bool
	// charges says that it reports use after the fact, and refunds it.
	charges bool
	// tenants, if set, has those whose calls it sends.
	tenants []string
	// waits, if set, is the longest that its checks may wait for their turns.
	waits time.Duration
	// lifts says that it lifts bans.
	lifts bool
	// operates says that it is an operator, who works on one of its limits at a time.
	operates bool
}

// workload is a policy and the clients that meet it.
type workload struct {
	limits  []*limit
	first   []history.Rule // one for each limit
	clients []client
	// confined are further clients, whose tokens cover only some limits.
	confined []client
	// homes has one for each limit, or none at all.
	homes []string
}

var algorithms = []history.Algorithm{
	history.TokenBucket, history.LeakyBucket, history.FixedWindow, history.SlidingLog, history.SlidingWindow,
}

// newWorkload draws one whose limits are plain: each has one period, and no variant.
func newWorkload(d dice) *workload {
	w := &workload{}
	add := func(name, per string, subjects int, a history.Algorithm, period time.Duration, r history.Rule) *limit {
		l := &limit{per: per, subjects: subjects, variants: []string{""}, Limit: history.Limit{
			Name: name, Algorithm: a, Period: period,
			OnPartition: pick(d, history.Lease, history.Lease, history.Deny, history.Deny, history.Allow),
		}}
		w.limits, w.first = append(w.limits, l), append(w.first, r)
		return l
	}
	anyAlgorithm := func() history.Algorithm { return pick(d, algorithms...) }
	seconds := func(from ...int) time.Duration { return time.Duration(pick(d, from...)) * time.Second }
	rule := func(count int64) history.Rule {
		return history.Rule{Count: count, Allowance: pick(d, 0, 1, count/4, count/2)}
	}

	// Quotas hardly refill, so that every unit gained or lost shows at the end.
	// One kind is used up before the faults begin, and one during them.
	early := add("early", "user", 3, anyAlgorithm(), time.Hour, history.Rule{Count: 12, Allowance: pick[int64](d, 0, 2)})
	early.OnPartition = history.Lease
	quota := add("quota", "user", 8, anyAlgorithm(), time.Hour, history.Rule{Count: 60, Allowance: pick[int64](d, 4, 10, 20)})
	w.clients = append(w.clients,
		client{limits: []*limit{early}, every: 80 * ms, most: 3},
		client{limits: []*limit{quota}, every: 60 * ms, most: 1, batch: pick(d, 0, 0, 4)})

	// This one lasts through the faults, and most of its checks are larger than its allowance.
	// So an owner that is cut off, and answers one without a commit, has admitted too much.
	lumpy := add("lumpy", "user", 6, anyAlgorithm(), time.Hour, history.Rule{Count: 600, Allowance: 2})
	lumpy.OnPartition = history.Deny
	w.clients = append(w.clients, client{limits: []*limit{lumpy}, every: 120 * ms, most: 20})

	// This one is full again within moments, so an owner that is cut off can go on
	// admitting its light user without a commit, for as long as it believes in its
	// term. Meanwhile a flood through one node takes all that its successor has.
	brisk := add("brisk", "user", 4, pick(d, history.TokenBucket, history.FixedWindow), 250*ms, history.Rule{Count: 10, Allowance: 10})
	w.clients = append(w.clients,
		client{limits: []*limit{brisk}, every: 15 * ms, most: 1},
		client{limits: []*limit{brisk}, every: 20 * ms, most: 8, loyal: true})

	// Each algorithm gets a flood or a light user.
	for _, a := range algorithms {
		l := add(string(a), "user", 2, a, seconds(2, 5, 10), rule(pick[int64](d, 4, 8, 20)))
		w.clients = append(w.clients, client{limits: []*limit{l}, every: pick(d, 60*ms, 200*ms, time.Second), most: pick[int64](d, 1, 1, 3)})
	}

	// These are met together, on one owner and on several.
	own := add("own", "user", 4, anyAlgorithm(), seconds(5, 3600), rule(20))
	beside := add("beside", "user", 4, anyAlgorithm(), seconds(2, 10), rule(8))
	shared := add("shared", "team", 2, anyAlgorithm(), seconds(5, 3600), rule(40))
	w.clients = append(w.clients,
		client{limits: []*limit{own, shared}, every: 150 * ms, most: 2},
		client{limits: []*limit{own, beside}, every: 300 * ms, most: 2, batch: pick(d, 0, 3)})

	tokens := add("tokens", "user", 3, anyAlgorithm(), seconds(5, 10, 3600), rule(200))
	tokens.HasUnit = true
	slots := add("slots", pick(d, "user", "user", "team"), 3, history.Concurrency, 0, history.Rule{Count: pick[int64](d, 1, 3, 6)})
	w.clients = append(w.clients,
		client{limits: []*limit{tokens}, every: 500 * ms, most: 30, reserve: d.oneIn(2)},
		client{limits: []*limit{slots}, every: 400 * ms, most: 1, reserve: true},
		client{limits: []*limit{tokens, slots}, every: 500 * ms, most: 30, reserve: true})

	// One subject has so many holds, and so long a log, that its records are deltas.
	calls := add("calls", "user", 1, history.Concurrency, 0, history.Rule{Count: 24})
	diary := add("diary", "user", 1, history.SlidingLog, seconds(5, 3600), history.Rule{Count: 400, Allowance: 2})
	w.clients = append(w.clients, client{limits: []*limit{calls, diary}, every: 60 * ms, most: 1, reserve: true})

	// A hot bucket is decided from blocks, by nodes that do not own it and by clients.
	if d.oneIn(3) {
		hot := add("hot", "user", 1, history.TokenBucket, time.Second, history.Rule{Count: 400, Allowance: 200})
		hot.Blocks = true
		w.clients = append(w.clients,
			client{limits: []*limit{hot}, every: 3 * ms / 2, most: 2, batch: 5, loyal: true, surge: 500 * ms},
			client{limits: []*limit{hot}, every: 500 * ms, most: 10, blocks: true})
	}
	return w
}
