package kafka

import (
	"context"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

// observed starts a node whose decisions b sees.
func observed(t *testing.T, b *bridge) *node.Node {
	cfg := nodeConfig(t, "a")
	cfg.Observe = b.Observe
	n := startNode(t, cfg)
	b.start(t, n)
	return awaitReady(t, n)
}

// check returns how many of some checks were allowed.
func check(t *testing.T, n *node.Node, times int, pairs ...string) (allowed int) {
	t.Helper()
	for range times {
		var d bucket.Decision
		if err := n.Check(t.Context(), &bucket.Check{Attributes: attributes(pairs...), Cost: 1}, &d); err != nil {
			t.Fatal(err)
		}
		if d.Allowed {
			allowed++
		}
	}
	return allowed
}

func (b *bridge) published() uint64 {
	return b.publisher.published[denied].Load() + b.publisher.published[exhausted].Load()
}

func TestDenialsAndPlansArePublished(t *testing.T) {
	t.Parallel()
	k := startBrokers(t)
	b := newBridge(k.config())
	b.publisher.every = time.Hour // so that it is the stop that publishes
	n := observed(t, b)
	const key = "sk-live-0123456789"
	check(t, n, 2+500, "tenant=acme", "api_key="+key)
	check(t, n, 1+3, "org=line\nbreak", "api_key="+key)
	check(t, n, 1+2, "ip=203.0.113.7", "org=not counted")
	b.Stop()

	all, text := k.events(4)
	got := map[string]bool{}
	for _, e := range all {
		got[fmt.Sprintln(e.Type, e.Region, e.Node, e.Limit, e.Attributes, e.Status, e.Reason, e.Count, e.Capacity, e.ResetMs > 0)] = true
		if want := must(n.Bucket(t.Context(), "plan", attributes("tenant=acme"))).Subject.String(); e.Limit == "plan" && e.Subject != want {
			t.Errorf("the subject is %s, and %s to `bucket get`", e.Subject, want)
		}
	}
	if want := map[string]bool{
		"exhausted milano a plan map[tenant:acme] 0  0 2 true\n":              true,
		"denied milano a plan map[tenant:acme] 402 exhausted 500 0 false\n":   true,
		"denied milano a keys map[org:line\nbreak] 429 exhausted 3 0 false\n": true,
		"denied milano a login map[] 429 exhausted 2 0 false\n":               true,
	}; !maps.Equal(got, want) || b.published() != 4 {
		t.Errorf("got\n%s", text)
	}
	if strings.Contains(text, key) || strings.Contains(text, "203.0.113.7") {
		t.Errorf("an attribute that is not to be shown is in\n%s", text)
	}
}

// still is a node with a policy, on a clock of the test's.
type still struct {
	Node
	policy *policy.Policy
	now    time.Time
}

func (s *still) Policy() *policy.Policy  { return s.policy }
func (s *still) Now() time.Time          { return s.now }
func (s *still) Identity() node.Identity { return node.Identity{} }

// manual is a publisher that publishes when it is told to.
type manual struct {
	*publisher
	*still
	client *kgo.Client
}

func newManual(t *testing.T, k *brokers) manual {
	m := manual{publisher: newBridge(k.config()).publisher, still: &still{policy: must(policy.Parse([]byte(testPolicy))), now: time.Now()}}
	m.node, m.client = m.still, must(m.connect())
	t.Cleanup(m.client.Close)
	return m
}

// decided returns a check, and the decision on it if each of its limits gave v.
func (m manual) decided(v bucket.Verdict, pairs ...string) (*bucket.Check, *bucket.Decision) {
	c, d := &bucket.Check{Attributes: attributes(pairs...), Cost: 1}, new(bucket.Decision)
	d.Combine(must(m.policy.Match(c, nil)), []bucket.Verdict{v})
	return c, d
}

func (m manual) publishAfter(t *testing.T, d time.Duration) {
	m.now = m.now.Add(d)
	m.publish(m.client)
	must(0, m.client.Flush(t.Context()))
}

var usedUp = bucket.Verdict{Reason: bucket.Exhausted, Retry: 10 * bucket.Day}

func TestAFloodOfDenialsIsFewEvents(t *testing.T) {
	t.Parallel()
	k := startBrokers(t)
	m := newManual(t, k)
	const flood = 20_000
	for i := range flood {
		m.observe(m.decided(usedUp, fmt.Sprintf("ip=10.0.%d.%d", i/256, i%256)))
	}
	m.observe(m.decided(usedUp, "tenant=acme"))
	m.publishAfter(t, 0)

	// Each limit has one more, for the rest.
	if got := m.published[denied].Load(); got != maxTallied+2 {
		t.Fatalf("%d events", got)
	}
	all, _ := k.events(maxTallied + 3)
	var denials uint64
	var plans []string
	for _, e := range all {
		denials += e.Count
		if e.Type == "exhausted" {
			plans = append(plans, e.Attributes["tenant"])
		}
	}
	if denials != flood+1 || fmt.Sprint(plans) != "[acme]" {
		t.Errorf("they tell of %d denials, and of the plans %v", denials, plans)
	}
}

func TestWhenAPlanIsNews(t *testing.T) {
	t.Parallel()
	m := newManual(t, startBrokers(t))
	for i, step := range []struct {
		after   time.Duration
		verdict bucket.Verdict
		total   uint64
	}{
		{0, bucket.Verdict{Reason: bucket.Exhausted, Degraded: true}, 0},
		{0, bucket.Verdict{Reason: bucket.TooLarge}, 0},
		{0, usedUp, 1},
		{59 * time.Minute, usedUp, 1},
		{time.Minute, usedUp, 2}, // a reminder
		{0, bucket.Verdict{}, 2}, // a top-up
		{59 * time.Second, usedUp, 2},
		{time.Second, usedUp, 3},
	} {
		m.publishAfter(t, step.after)
		m.observe(m.decided(step.verdict, "tenant=acme"))
		m.publishAfter(t, 0)
		if m.published[exhausted].Load() != step.total {
			t.Fatalf("step %d: %d events, want %d", i, m.published[exhausted].Load(), step.total)
		}
	}
}

func TestAPlanWhoseEventWasLostIsStillNews(t *testing.T) {
	t.Parallel()
	k := startBrokers(t)
	m := newManual(t, k)
	refusing := k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: events, Err: kerr.InvalidRecord, Count: -1})
	m.observe(m.decided(usedUp, "tenant=acme"))
	m.publishAfter(t, 0)
	refusing.Remove()
	m.observe(m.decided(usedUp, "tenant=acme"))
	m.publishAfter(t, 0)
	if lost, published := m.lost[exhausted].Load(), m.published[exhausted].Load(); lost != 1 || published != 1 {
		t.Errorf("%d lost, %d published", lost, published)
	}
}

func TestTheQueueIsBoundedAndKeepsRoomForPlans(t *testing.T) {
	t.Parallel()
	k := startBrokers(t)
	m := newManual(t, k)
	k.Close()
	const subjects, rounds = 500, maxQueued / 500
	for range rounds {
		for i := range subjects {
			m.observe(m.decided(usedUp, fmt.Sprint("org=", i), "api_key=k"))
		}
		m.publish(m.client)
	}
	m.observe(m.decided(usedUp, "tenant=acme"))
	m.publish(m.client)
	queued, lost := uint64(m.client.BufferedProduceRecords()), m.lost[denied].Load()
	if queued != maxQueuedDenials+1 || lost != subjects*rounds+1-maxQueuedDenials || m.lost[exhausted].Load() != 0 {
		t.Errorf("%d are queued and %d lost", queued, lost)
	}
}

func TestObservingAllocatesNothing(t *testing.T) {
	m := newManual(t, startBrokers(t))
	for _, v := range []bucket.Verdict{{}, usedUp} {
		c, d := m.decided(v, "tenant=acme")
		if n := testing.AllocsPerRun(100, func() { m.observe(c, d) }); n > 0 {
			t.Errorf("%v allocations for %+v", n, d)
		}
	}
}

// A broker that accepts and never answers is worse than one that refuses.
func TestASilentBrokerCostsOnlyEvents(t *testing.T) {
	t.Parallel()
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	b := newBridge(Config{Connection: Connection{Brokers: []string{silent.Addr().String()}}, TopUpsTopic: topUps, EventsTopic: events})
	n := observed(t, b)
	if got := check(t, n, 100, "tenant=acme"); got != 2 {
		t.Errorf("%d were allowed", got)
	}
	b.Stop()
	eventually(t, "the losses", func() bool { return b.publisher.lost[exhausted].Load() == 1 && b.publisher.lost[denied].Load() > 0 })
}

func TestBrokersThatComeBack(t *testing.T) {
	t.Parallel()
	k := startBrokers(t)
	b := newBridge(k.config())
	b.publisher.patience = time.Second
	var up atomic.Bool
	dial := kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		if !up.Load() {
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	})
	b.reader.dial, b.publisher.dial = append(b.reader.dial, dial), append(b.publisher.dial, dial)
	k.produce(topUp("a", 1))
	n := observed(t, b)
	check(t, n, 2, "ip=203.0.113.7")
	b.awaitLog(t, "cannot read top-ups")
	b.awaitLog(t, "cannot publish events")

	up.Store(true)
	b.awaitCounts(t, [outcomes]uint64{applied: 1})
	eventually(t, "an event", func() bool { return check(t, n, 1, "ip=203.0.113.7") == 0 && b.published() > 0 })
}

func TestEventsFollowARecreatedTopic(t *testing.T) {
	t.Parallel()
	k := startBrokers(t)
	b := newBridge(k.config())
	n := observed(t, b)
	check(t, n, 2, "ip=203.0.113.7")
	eventually(t, "an event", func() bool { return b.published() == 1 })
	must(0, k.DeleteTopic(events))
	must(0, k.CreateTopic(events, 1, nil))
	eventually(t, "an event in the new topic", func() bool { return check(t, n, 1, "ip=203.0.113.7") == 0 && b.published() > 1 })
	k.events(1)
}

func BenchmarkObserve(b *testing.B) {
	m := manual{still: &still{policy: must(policy.Parse([]byte(testPolicy)))}}
	m.publisher = &publisher{node: m.still, shown: []string{"tenant"}}
	for name, v := range map[string]bucket.Verdict{"allowed": {}, "denied": usedUp} {
		for _, subject := range []string{"ip=203.0.113.7", "tenant=acme"} {
			c, d := m.decided(v, subject)
			b.Run(name+"/"+d.Limits[0].Rule.Limit.Name, func(b *testing.B) {
				for b.Loop() {
					m.observe(c, d)
				}
			})
		}
	}
}
