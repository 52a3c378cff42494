package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

func TestBadMessagesAreSkippedAndTheRestApplied(t *testing.T) {
	t.Parallel()
	k, n := startBrokers(t), readyNode(t)
	const key = "sk-live-0123456789"
	bad := []string{
		``, `not JSON ` + key, "\x00\x00\x00\x00\x07{}", `[]`, `{}`,
		`{"limit": "plan", "attributes": {"tenant": "acme"}, "units": 5}`,
		`{"limit": "plan", "attributes": {"tenant": "acme"}, "units": -5, "id": "negative"}`,
		`{"limit": "plan", "attributes": {"tenant": "acme"}, "units": 1.5, "id": "half"}`,
		`{"limit": "plan", "attributes": {"tenant": "acme"}, "units": 5, "id": "typo", "expires": "2040-01-01T00:00:00Z"}`,
		`{"limit": "plam", "attributes": {"tenant": "acme"}, "units": 5, "id": "line\nbreak"}`,
		`{"limit": "keys", "attributes": {"api_key": "` + key + `"}, "units": 5, "id": "no org"}`,
		`{"limit": "streams", "attributes": {"stream": "s"}, "units": 5, "id": "slots"}`,
		string(topUp("huge", 5).Value) + strings.Repeat(" ", maxTopUpBytes),
	}
	records := []*kgo.Record{topUp("first", 1), {Key: []byte("a tombstone")}}
	for _, text := range bad {
		records = append(records, kgo.StringRecord(text))
	}
	old := topUp("old", 5)
	old.Timestamp = time.Now().Add(-29 * bucket.Day)
	k.produce(append(records, old,
		kgo.StringRecord(`{"limit": "plan", "attributes": {"tenant": "acme"}, "units": 5, "id": "gone", "expires_at": "2020-01-01T00:00:00Z"}`),
		kgo.StringRecord("\uFEFF{\r\n\"limit\": \"plan\", \"attributes\": {\"tenant\": \"acme\"}, \"units\": 10, \"id\": 1042, \"expires_at\": null}\r\n"),
		kgo.StringRecord(`{"limit": "keys", "attributes": {"org": "o", "api_key": "`+key+`"}, "units": 5, "id": "key"}`),
		topUp("first", 1), topUp("last", 100),
	)...)

	b := newBridge(k.config()).start(t, n)
	b.awaitCounts(t, [...]uint64{applied: 4, repeated: 1, invalid: uint64(len(bad)) + 1, expired: 2})
	wantCredit(t, n, 111)
	logged := b.logs.String()
	if got := strings.Count(logged, "top-up skipped"); got != len(bad)+3 || strings.Contains(logged, key) {
		t.Errorf("want a line for each, and no key; got %d:\n%s", got, logged)
	}
	b.awaitLog(t, `partition=0 offset=11 id="line\nbreak" error="limit: the policy has no limit named \"plam\"; did you mean \"plan\"?"`)
}

func TestAnAbortedTransactionGrantsNothing(t *testing.T) {
	t.Parallel()
	k, n := startBrokers(t), readyNode(t)
	billing := k.client(kgo.TransactionalID("billing"), kgo.DefaultProduceTopic(topUps), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer billing.Close()
	for i, ending := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(0, billing.BeginTransaction())
		must(0, billing.ProduceSync(t.Context(), topUp(fmt.Sprint(i), i+1)).FirstErr())
		must(0, billing.EndTransaction(t.Context(), ending))
	}
	newBridge(k.config()).start(t, n).awaitCounts(t, [outcomes]uint64{applied: 1})
	wantCredit(t, n, 2)
}

func TestAStopKeepsItsPlace(t *testing.T) {
	t.Parallel()
	k, n := startBrokers(t), readyNode(t)
	k.produce(topUp("a", 1), kgo.StringRecord("bad"))
	before := newBridge(k.config())
	before.reader.pace = time.Second // so that it is the stop that commits
	before.start(t, n).awaitCounts(t, [outcomes]uint64{applied: 1, invalid: 1})
	before.Stop()
	k.produce(topUp("b", 10))
	newBridge(k.config()).start(t, n).awaitCounts(t, [outcomes]uint64{applied: 1})
	wantCredit(t, n, 11)
}

func TestACrashBeforeTheOffsetIsCommitted(t *testing.T) {
	t.Parallel()
	k, cfg := startBrokers(t), nodeConfig(t, "a")
	k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Count: -1})
	k.produce(topUp("a", 1), topUp("b", 10))
	n := startNode(t, cfg)
	b := newBridge(k.config()).start(t, n)
	b.awaitCounts(t, [outcomes]uint64{applied: 2})
	var d bucket.Decision
	if err := n.Check(t.Context(), &bucket.Check{Attributes: attributes("tenant=acme"), Cost: 2 + 11}, &d); err != nil || !d.Allowed {
		t.Fatal("spending it all: ", err, d)
	}
	n.Kill()
	b.Stop()

	n = startNode(t, cfg)
	newBridge(k.config()).start(t, n).awaitCounts(t, [outcomes]uint64{repeated: 2})
	wantCredit(t, n, 0)
}

// doubtful is a node that can fail after it has granted, as when its leader is lost.
type doubtful struct {
	*node.Node
	before, after, cutOff atomic.Bool
	cluster               atomic.Value
}

func (d *doubtful) Stale() bool { return d.cutOff.Load() || d.Node.Stale() }

func (d *doubtful) Identity() node.Identity {
	self := d.Node.Identity()
	if cluster, ok := d.cluster.Load().(string); ok {
		self.Cluster = cluster
	}
	return self
}

func (d *doubtful) Grant(ctx context.Context, limit string, attrs []bucket.Attribute, g node.Grant) (node.BucketInfo, bool, error) {
	if d.before.Load() {
		return node.BucketInfo{}, false, node.ErrUnavailable
	}
	info, changed, err := d.Node.Grant(ctx, limit, attrs, g)
	if err == nil && d.after.Swap(false) {
		err = context.DeadlineExceeded
	}
	return info, changed, err
}

func TestAFailureOfTheRegionIsRetried(t *testing.T) {
	t.Parallel()
	k, n := startBrokers(t), &doubtful{Node: readyNode(t)}
	n.before.Store(true)
	n.after.Store(true)
	k.produce(topUp("a", 1), topUp("b", 10))
	b := newBridge(k.config()).start(t, n)
	b.awaitLog(t, "a top-up cannot be granted yet")
	if got := b.reader.waiting.Load(); got != 1 {
		t.Errorf("%d are waiting", got)
	}
	n.before.Store(false)
	b.awaitCounts(t, [outcomes]uint64{applied: 1, repeated: 1})
	wantCredit(t, n.Node, 11)
}

func TestANodeThatIsCutOffLeavesTheTopicToTheOthers(t *testing.T) {
	t.Parallel()
	k, n := startBrokers(t), readyNode(t)
	stranded := &doubtful{Node: n}
	stranded.before.Store(true)
	k.produce(topUp("a", 1), topUp("b", 10))
	first := newBridge(k.config()).start(t, stranded)
	eventually(t, "an attempt", func() bool { return first.reader.waiting.Load() == 1 })
	stranded.cutOff.Store(true)
	eventually(t, "it to leave", func() bool { return !first.reader.reading.Load() })
	newBridge(k.config()).start(t, n).awaitCounts(t, [outcomes]uint64{applied: 2})
}

func TestTopUpsWaitForTheFirstPolicy(t *testing.T) {
	t.Parallel()
	k, cfg := startBrokers(t), nodeConfig(t, "a")
	cfg.Policy = nil
	n := startNode(t, cfg)
	k.produce(topUp("a", 1))
	b := newBridge(k.config()).start(t, n)
	eventually(t, "an attempt", func() bool { return b.reader.waiting.Load() == 1 })
	if _, _, err := n.ApplyPolicy(t.Context(), []byte(testPolicy), ""); err != nil {
		t.Fatal(err)
	}
	b.awaitCounts(t, [outcomes]uint64{applied: 1})
}

func TestEachCountsOnceAcrossTheLossOfTheLeader(t *testing.T) {
	t.Parallel()
	k, names := startBrokers(t), []string{"a", "b", "c"}
	var nodes []*node.Node
	var bridges []*bridge
	for _, name := range names {
		cfg := nodeConfig(t, name)
		cfg.Bootstrap = names
		for _, n := range nodes {
			cfg.Join = append(cfg.Join, n.GossipAddr())
		}
		nodes = append(nodes, startNode(t, cfg))
		bridges = append(bridges, newBridge(k.config()).start(t, nodes[len(nodes)-1]))
	}
	for _, b := range bridges {
		eventually(t, "the group", b.reader.reading.Load)
	}

	// Each is sent twice, to different partitions, and so to different nodes.
	const payments = 90
	send := func(from, until int) {
		var records []*kgo.Record
		for i := 2 * from; i < 2*until; i++ {
			records = append(records, topUp(fmt.Sprint("payment-", i/2), 1))
			records[len(records)-1].Partition = int32(i % 3)
		}
		k.produce(records...)
	}
	send(0, payments/2)
	leader := -1
	eventually(t, "a grant through the leader", func() bool {
		leader = slices.Index(names, nodes[0].Status().Leader)
		return leader >= 0 && bridges[leader].count(applied)+bridges[leader].count(repeated) > 0
	})
	nodes[leader].Kill()
	send(payments/2, payments)

	// A bad message ends each partition, and shows that all before it are done.
	k.produce(&kgo.Record{Partition: 0}, &kgo.Record{Partition: 1}, &kgo.Record{Partition: 2})
	for partition := range 3 {
		eventually(t, "the end of the topic", func() bool {
			return slices.ContainsFunc(bridges, func(b *bridge) bool {
				return strings.Contains(b.logs.String(), fmt.Sprintf(`skipped" topic=%s partition=%d offset=%d `, topUps, partition, 2*payments/3))
			})
		})
	}
	wantCredit(t, nodes[(leader+1)%3], payments)
}

func TestARecreatedTopicIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	k, n := startBrokers(t), readyNode(t)
	k.produce(topUp("a", 1), topUp("b", 10))
	b := newBridge(k.config()).start(t, n)
	b.awaitCounts(t, [outcomes]uint64{applied: 2})
	group := b.reader.joined.Load()

	must(0, k.DeleteTopic(topUps))
	must(0, k.CreateTopic(topUps, 1, nil))
	k.produce(topUp("c", 100), topUp("a", 1), topUp("d", 1000))
	b.awaitCounts(t, [outcomes]uint64{applied: 4, repeated: 1})
	wantCredit(t, n, 1111)
	if b.reader.joined.Load() == group {
		t.Error("a late commit of the old topic's offsets would count for the new one")
	}
}

func TestARestoredRegionReadsTheTopicAgain(t *testing.T) {
	t.Parallel()
	k, n := startBrokers(t), &doubtful{Node: readyNode(t)}
	k.produce(topUp("a", 1))
	b := newBridge(k.config()).start(t, n)
	b.awaitCounts(t, [outcomes]uint64{applied: 1})
	n.cluster.Store("restored")
	b.awaitCounts(t, [outcomes]uint64{applied: 1, repeated: 1})
}

func TestTwoRegionsOfOneNameEachReadAll(t *testing.T) {
	t.Parallel()
	k := startBrokers(t)
	regions := []*bridge{newBridge(k.config()).start(t, readyNode(t)), newBridge(k.config()).start(t, readyNode(t))}
	for _, b := range regions {
		eventually(t, "the group", b.reader.reading.Load)
	}
	for partition := range int32(3) {
		r := topUp(fmt.Sprint(partition), 1)
		r.Partition = partition
		k.produce(r)
	}
	for _, b := range regions {
		b.awaitCounts(t, [outcomes]uint64{applied: 3})
	}
}

func TestRegionsGrantALimitWithAHomeOnce(t *testing.T) {
	t.Parallel()
	k := startBrokers(t)
	k.produce(topUp("a", 1), topUp("b", 10))
	start := func(region string, join ...string) (*node.Node, *bridge) {
		cfg := nodeConfig(t, region)
		cfg.Region, cfg.Bootstrap, cfg.Join = region, []string{region}, join
		cfg.Policy = []byte("regions: [milano, roma]\nlimits: [{name: plan, per: tenant, rate: 2/30d, home: roma}]")
		n := startNode(t, cfg)
		return n, newBridge(k.config()).start(t, n)
	}
	milano, away := start("milano")
	eventually(t, "an attempt while nobody has heard of home", func() bool { return away.reader.waiting.Load() == 1 })

	roma, home := start("roma", milano.GossipAddr())
	for _, b := range []*bridge{away, home} {
		eventually(t, "each region to read both", func() bool { return b.count(applied)+b.count(repeated) == 2 })
	}
	wantCredit(t, milano, 11)
	wantCredit(t, roma, 11)
}

func TestWhatKeepsItFromReadingIsLogged(t *testing.T) {
	t.Parallel()
	n := readyNode(t)
	for _, fault := range []kfake.Fault{
		{Keys: []kmsg.Key{kmsg.Metadata}, Topic: topUps, Err: kerr.UnknownTopicOrPartition},
		{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.GroupAuthorizationFailed},
		{Keys: []kmsg.Key{kmsg.Fetch}, Topic: topUps, Err: kerr.TopicAuthorizationFailed},
	} {
		t.Run(fault.Err.Message, func(t *testing.T) {
			t.Parallel()
			k := startBrokers(t)
			k.produce(topUp(fault.Err.Message, 1))
			fault.Count = -1
			failing := k.Fault(fault)
			b := newBridge(k.config()).start(t, n)
			b.awaitLog(t, fault.Err.Message)
			failing.Remove()
			b.awaitCounts(t, [outcomes]uint64{applied: 1})
		})
	}
}
