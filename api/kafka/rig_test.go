package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// No limit here refills by a unit while a test runs.
const testPolicy = `version: 1
limits:
  - {name: plan, per: tenant, rate: 2/30d, status: 402}
  - {name: login, per: ip, rate: 1/day}
  - {name: keys, per: [org, api_key], rate: 1/day}
  - {name: streams, per: stream, algorithm: concurrency, max: 1}
`

const topUps, events = "top-ups", "events"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for ", what)
		}
	}
}

func attributes(pairs ...string) (all []bucket.Attribute) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		all = append(all, bucket.Attribute{Name: name, Value: value})
	}
	return all
}

// brokers is franz-go's fake cluster, with both topics.
type brokers struct {
	*kfake.Cluster
	t    *testing.T
	dial []kgo.Opt
}

func startBrokers(t *testing.T, options ...kfake.Opt) *brokers {
	c := must(kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(3, topUps, events)}, options...)...))
	t.Cleanup(c.Close)
	return &brokers{c, t, []kgo.Opt{kgo.SeedBrokers(c.ListenAddrs()...)}}
}

func (k *brokers) config() Config {
	return Config{Connection: Connection{Brokers: k.ListenAddrs()}, TopUpsTopic: topUps, EventsTopic: events, Shown: []string{"tenant", "org"}}
}

func (k *brokers) client(options ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(append(options, k.dial...)...))
}

func (k *brokers) produce(records ...*kgo.Record) {
	k.t.Helper()
	client := k.client(kgo.DefaultProduceTopic(topUps), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	if err := client.ProduceSync(k.t.Context(), records...).FirstErr(); err != nil {
		k.t.Fatal(err)
	}
}

func topUp(id string, units int) *kgo.Record {
	return kgo.StringRecord(fmt.Sprintf(`{"limit": "plan", "attributes": {"tenant": "acme"}, "units": %d, "id": %q}`, units, id))
}

// events returns the first n, and their text.
func (k *brokers) events(n uint64) (all []event, text string) {
	k.t.Helper()
	client := k.client(kgo.ConsumeTopics(events))
	defer client.Close()
	ctx, cancel := context.WithTimeout(k.t.Context(), time.Minute)
	defer cancel()
	for uint64(len(all)) < n {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			k.t.Fatalf("after %d of %d events: %v", len(all), n, err)
		}
		for _, r := range fetches.Records() {
			var e event
			if err := json.Unmarshal(r.Value, &e); err != nil {
				k.t.Fatal(err)
			}
			all, text = append(all, e), text+string(r.Key)+" "+string(r.Value)+"\n"
		}
	}
	return all, text
}

type logs struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logs) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logs) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// bridge is a Bridge that is in a hurry.
type bridge struct {
	*Bridge
	logs logs
}

func newBridge(cfg Config) *bridge {
	b := &bridge{}
	b.Bridge = must(New(cfg, b.logs.logger()))
	if b.reader != nil {
		b.reader.pace = 100 * time.Millisecond
	}
	if b.publisher != nil {
		b.publisher.every = 50 * time.Millisecond
	}
	return b
}

func (b *bridge) start(t *testing.T, n Node) *bridge {
	b.Start(n, nil)
	t.Cleanup(b.Stop)
	return b
}

func (b *bridge) count(o outcome) uint64 { return b.reader.counts[o].Load() }

// awaitCounts waits for as many messages as want adds up to, and then expects just those outcomes.
func (b *bridge) awaitCounts(t *testing.T, want [outcomes]uint64) {
	t.Helper()
	var got [outcomes]uint64
	eventually(t, fmt.Sprint("the outcomes ", want), func() bool {
		var missing int64
		for o := range outcomes {
			got[o] = b.count(o)
			missing += int64(want[o]) - int64(got[o])
		}
		return missing <= 0
	})
	if got != want {
		t.Fatalf("applied, repeated, invalid, expired: got %v, want %v\n%s", got, want, &b.logs)
	}
}

func (b *bridge) awaitLog(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the log to say "+text, func() bool { return strings.Contains(b.logs.String(), text) })
}

func nodeConfig(t *testing.T, name string) node.Config {
	return node.Config{
		Name: name, Region: "milano", Bind: netip.MustParseAddr("127.0.0.1"), DataDir: t.TempDir(),
		Policy: []byte(testPolicy), Logger: slog.New(slog.DiscardHandler),
		PeerTimeout: time.Second, // a busy machine must not degrade an answer
	}
}

func startNode(t *testing.T, cfg node.Config) *node.Node {
	n := must(node.Start(cfg))
	t.Cleanup(n.Kill)
	return n
}

func awaitReady(t *testing.T, n *node.Node) *node.Node {
	eventually(t, "a node", func() bool { return n.Ready() == nil && !n.Stale() })
	return n
}

func readyNode(t *testing.T) *node.Node { return awaitReady(t, startNode(t, nodeConfig(t, "a"))) }

// credit returns what acme has been granted and has not spent, as its owner says.
func credit(t *testing.T, n *node.Node) (left bucket.Units) {
	t.Helper()
	var info node.BucketInfo
	eventually(t, "the bucket's owner", func() bool {
		var err error
		info, err = n.Bucket(t.Context(), "plan", attributes("tenant=acme"))
		return err == nil && !info.Stale
	})
	for _, c := range info.Credits {
		left += c.Left
	}
	return left
}

func wantCredit(t *testing.T, n *node.Node, want bucket.Units) {
	t.Helper()
	if got := credit(t, n); got != want {
		t.Errorf("acme has a credit of %d, want %d", got, want)
	}
}
