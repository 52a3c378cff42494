package cluster

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/history"
	"github.com/varco-limiter/varco/test/internal/proc"
	"github.com/varco-limiter/varco/test/internal/traffic"
)

// clients is how many calls are in flight in a test that goes as fast as it can.
const clients = 32

// inParallel calls f with each number below n, and returns when all calls have.
func inParallel(n int, f func(int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				f(int(i))
			}
		})
	}
	running.Wait()
}

func targets(nodes []*proc.Node) (all []*traffic.Target) {
	for _, n := range nodes {
		all = append(all, target(n))
	}
	return all
}

// The log is the public one of Rootly AI Labs, with its addresses replaced.
func TestAccessLogLive(t *testing.T) {
	t.Parallel()
	lines := slices.Collect(strings.Lines(publicData(t, "access.log")))
	nodes := targets(proc.StartCluster(t, `version: 1
limits:
  - {name: http, match: {over: http}, per: ip, rate: 20/day}
  - {name: grpc, match: {over: grpc}, per: ip, rate: 20/day}
`).Running())
	for protocol, name := range []string{"http", "grpc"} {
		var allowed, exhausted atomic.Int64
		inParallel(len(lines), func(i int) {
			ip, _, _ := strings.Cut(lines[i], " ")
			d, err := nodes[i%len(nodes)].Over(protocol).Check(t.Context(), &varcov1.CheckRequest{Attributes: map[string]string{"over": name, "ip": ip}})
			switch {
			case err != nil || d.Degraded:
				t.Errorf("line %d over %s: %v, %v", i+1, name, d, err)
			case d.Allowed:
				allowed.Add(1)
			case d.Reason == "exhausted":
				exhausted.Add(1)
			}
		})
		if allowed.Load() != 2000 || exhausted.Load() != 2775 {
			t.Errorf("over %s, %d were allowed and %d exhausted; want 2000 and 2775", name, allowed.Load(), exhausted.Load())
		}
	}
}

func TestOneOfManyAtOncePasses(t *testing.T) {
	t.Parallel()
	nodes := targets(proc.StartCluster(t, "version: 1\nlimits: [{name: once, rate: 1/hour}]\n").Running())
	var allowed atomic.Int64
	inParallel(30, func(i int) {
		if d, err := nodes[i%len(nodes)].Over(i).Check(t.Context(), &varcov1.CheckRequest{}); err != nil {
			t.Error(err)
		} else if d.Allowed {
			allowed.Add(1)
		}
	})
	if allowed.Load() != 1 {
		t.Errorf("%d passed, want 1", allowed.Load())
	}
}

// Each API key makes 100 calls, which is more than either daily limit lets through.
const (
	llmRequests, llmTokens, llmSlots = 70, 100_000, 3
	llmKeysAtOnce, llmCallsPerKey    = 16, 100
	// llmMaxOutput is reserved beside the prompt. No call in the data generated more.
	llmMaxOutput = 1000
	// llmTTL outlasts the test, so a slot that leaks stays taken.
	llmTTL = time.Hour
)

var llmPolicy = fmt.Sprintf(`version: 1
limits:
  - {name: requests, per: key, rate: %d/day, allowance: 2, on_partition: deny}
  - {name: tokens, per: key, rate: %d/day, allowance: 2000, unit: tokens, on_partition: deny}
  - {name: slots, per: key, algorithm: concurrency, max: %d, on_partition: deny}
`, llmRequests, llmTokens, llmSlots)

var llmLimits = []history.Limit{
	{Name: "requests", Algorithm: history.TokenBucket, OnPartition: history.Deny, Period: 24 * time.Hour, Rules: []history.Rule{{Count: llmRequests, Allowance: 2}}},
	{Name: "tokens", Algorithm: history.TokenBucket, OnPartition: history.Deny, Period: 24 * time.Hour, HasUnit: true, Rules: []history.Rule{{Count: llmTokens, Allowance: 2000}}},
	{Name: "slots", Algorithm: history.Concurrency, OnPartition: history.Deny, Rules: []history.Rule{{Count: llmSlots}}},
}

type llmCall struct {
	key           string
	prompt, reply int64
}

// llmCalls reads the trace of Patel et al., "Splitwise" (ISCA 2024), from the Azure Public
// Dataset (CC BY 4.0).
func llmCalls(t *testing.T) (calls []llmCall) {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(publicData(t, "llm-calls.csv"))).ReadAll()
	noError(t, err)
	for i, row := range rows[1:] {
		c := llmCall{key: fmt.Sprint("key", i/(llmKeysAtOnce*llmCallsPerKey), "-", i%llmKeysAtOnce)}
		c.prompt, err = strconv.ParseInt(row[1], 10, 64)
		noError(t, err)
		c.reply, err = strconv.ParseInt(row[2], 10, 64)
		noError(t, err)
		calls = append(calls, c)
	}
	return calls
}

// gateway reserves on one node and settles on the next.
type gateway struct {
	*traffic.Recorder
	t     *testing.T
	nodes atomic.Pointer[[]*traffic.Target]
}

func (g *gateway) node(n int) *traffic.Target {
	nodes := *g.nodes.Load()
	return nodes[n%len(nodes)]
}

func (g *gateway) call(n int, c llmCall) {
	on, held := g.node(n), c.prompt+llmMaxOutput
	op := history.Op{Verb: history.Reserve, Node: on.Name, Call: g.Now(), TTL: llmTTL, Draws: []history.Draw{
		{Limit: "requests", Subject: c.key, Units: 1}, {Limit: "tokens", Subject: c.key, Units: held}, {Limit: "slots", Subject: c.key, Units: 1},
	}}
	d, err := on.Over(n/3).Reserve(g.t.Context(), &varcov1.ReserveRequest{
		Attributes: map[string]string{"key": c.key}, Units: map[string]int64{"tokens": held}, TtlMs: new(llmTTL.Milliseconds()),
	})
	if g.Decided(op, d, err).Answer != history.Allowed {
		return
	}
	// A settle is safe to repeat, and one node at most is dead.
	for try := n + 1; try <= n+2; try++ {
		on, used := g.node(try), c.prompt+c.reply
		op := history.Op{
			Verb: history.Settle, Node: on.Name, Call: g.Now(), Reservation: d.Reservation,
			Draws: []history.Draw{{Limit: "tokens", Subject: c.key, Units: used}},
		}
		a, err := on.Over(try).Settle(g.t.Context(), &varcov1.SettleRequest{Reservation: d.Reservation, Units: map[string]int64{"tokens": used}})
		if g.Amended(op, a, err).Answer != history.Failed {
			return
		}
	}
	g.t.Errorf("two nodes failed to settle a reservation of %s", c.key)
}

func TestLLMCallsThroughACrash(t *testing.T) {
	t.Parallel()
	calls := llmCalls(t)
	c := proc.StartCluster(t, llmPolicy)
	g := &gateway{Recorder: traffic.NewRecorder(3, llmLimits...), t: t}
	g.nodes.Store(new(targets(c.Running())))
	send := func(calls []llmCall) { inParallel(len(calls), func(i int) { g.call(i, calls[i]) }) }

	// The kill comes as a new set of keys starts, when most calls are granted.
	const killAt = 3*llmKeysAtOnce*llmCallsPerKey + 200
	victim, restartAt := c.Leader(), len(calls)*2/3
	survivors := targets(c.Running(victim))
	var killed time.Duration
	inParallel(restartAt, func(i int) {
		if i == killAt {
			killed = g.Now()
			g.nodes.Store(&survivors)
			victim.Kill()
		}
		g.call(i, calls[i])
	})
	c.Settle()
	g.Note(target(victim).Name, killed, history.Crash, history.Loss)
	c.Start(victim.Name)
	c.Settle()
	g.nodes.Store(new(targets(c.Running())))
	send(calls[restartAt:])

	g.Verify(t)
	for i, limit := range llmLimits {
		if g.Count(func(op history.Op) bool { return op.Answer == history.Exhausted && op.Draws[i].Denied }) == 0 {
			t.Errorf("%s denied nothing, so it was not put to the test", limit.Name)
		}
	}
	wantSlotsFree(t, c.Running()[0], g.Ops())
}

// wantSlotsFree excuses only the reservations whose answer never came.
func wantSlotsFree(t *testing.T, on *proc.Node, ops []history.Op) {
	t.Helper()
	unanswered, degraded := map[string]int64{}, map[string][]string{}
	for _, op := range ops {
		key := op.Draws[0].Subject
		if unanswered[key] += 0; op.Verb == history.Reserve && op.Answer == history.Failed {
			unanswered[key]++
		}
		if op.Degraded {
			degraded[key] = append(degraded[key], op.String())
		}
	}
	for key, excused := range unanswered {
		proc.Eventually(t, "the slots of "+key, func() error {
			b, err := on.Admin.GetBucket(t.Context(), &varcov1.BucketRequest{Limit: "slots", Attributes: map[string]string{"key": key}})
			if err == nil && (b.Stale || llmSlots-b.Remaining > excused) {
				err = fmt.Errorf("%d reservations went unanswered, and the bucket is {%v} after these degraded answers:\n%s",
					excused, b, strings.Join(degraded[key], "\n"))
			}
			return err
		})
	}
}
