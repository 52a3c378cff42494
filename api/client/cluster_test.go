package client_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/node"
)

// No limit here refills by a unit while a test runs, but for paced and fast.
const testPolicy = `version: 1
identify:
  headers: {api_key: X-Api-Key}
limits:
  - {name: calls, per: user, rate: 1000/365d, allowance: 100, on_partition: deny}
  - {name: bulk, per: batch, rate: 30/365d, burst: 30000, allowance: 2000, on_partition: deny}
  - {name: plain, per: job, rate: 30/365d, burst: 30000, allowance: 50}
  - {name: fast, per: hot, rate: 10000000/s}
  - {name: tokens, per: model, rate: 100/365d, unit: tokens}
  - {name: streams, per: viewer, algorithm: concurrency, max: 1}
  - {name: hook, per: endpoint, rate: 1/day, caller_rate: true}
  - {name: login, match: {method: POST, path: [/login, /grpc.health.v1.Health/*]}, per: ip, rate: 2/day, message: "Slow <down>."}
  - {name: plan, per: api_key, rate: 1/day, status: 402}
  - {name: secret, match: {path: /private}, per: ip, rate: 1/day, hidden: true}
  - {name: paced, match: {path: /paced}, rate: 1/hour, burst: 5, algorithm: leaky_bucket}
`

var loopback = netip.MustParseAddr("127.0.0.1")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until ", what)
		}
	}
}

func request(pairs ...string) (r client.Request) {
	for pair := range slices.Chunk(pairs, 2) {
		r.Attributes = append(r.Attributes, client.Attribute{Name: pair[0], Value: pair[1]})
	}
	return r
}

// member is a real node behind its real API.
type member struct {
	node *node.Node
	addr string
	// closeAPI is a clean stop, as a client sees it.
	kill, closeAPI func()
}

func startCluster(t testing.TB, size int, changes ...func(*node.Config)) (members []*member, addrs []string) {
	var names, join []string
	for i := range size {
		names = append(names, fmt.Sprint("n", i))
	}
	for _, name := range names {
		ports := must(server.Listen(loopback, 0, 0))
		cfg := node.Config{
			Name: name, Region: "test", Bind: loopback, DataDir: t.TempDir(), Bootstrap: names, Join: slices.Clone(join),
			Policy: []byte(testPolicy), Logger: slog.New(slog.DiscardHandler),
			PeerTimeout: time.Second, // a busy machine must not degrade an answer
		}
		for _, change := range changes {
			change(&cfg)
		}
		n := must(node.Start(cfg))
		api := server.Start(ports, n, server.Options{})
		grace, cutOff := context.WithCancel(context.Background())
		m := &member{node: n, addr: ports.GRPC(), closeAPI: sync.OnceFunc(func() { api.Shutdown(grace) })}
		m.kill = sync.OnceFunc(func() {
			cutOff()
			n.Kill()
			m.closeAPI()
		})
		t.Cleanup(m.kill)
		members, addrs, join = append(members, m), append(addrs, m.addr), append(join, n.GossipAddr())
	}
	for _, m := range members {
		eventually(t, "the nodes are ready", func() bool { return m.node.Ready() == nil })
	}
	return members, addrs
}

// connect is patient by default, so that a busy machine does not look like an outage.
func connect(t testing.TB, cfg client.Config) *client.Client {
	if cfg.Timeout == 0 {
		cfg.Timeout = time.Minute
	}
	if cfg.Silence == 0 {
		cfg.Silence = 20 * time.Second
	}
	c := must(client.New(cfg))
	t.Cleanup(func() { c.Close() })
	return c
}

// wires stands between a client and the nodes, and can lose answers without a word.
type wires struct {
	mu    sync.Mutex
	muted map[string]bool
	// trigger mutes the first address that is sent it.
	trigger []byte
	// messages counts those that the client has sent on streams.
	messages atomic.Int64
}

func newWires() *wires { return &wires{muted: map[string]bool{}} }

func (w *wires) options() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err != nil {
				return nil, err
			}
			return &wire{Conn: conn, wires: w, addr: addr, closed: make(chan struct{})}, nil
		}),
		grpc.WithStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, o ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, desc, conn, method, o...)
			return countedStream{stream, &w.messages}, err
		}),
	}
}

func (w *wires) mute(addr string, muted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.muted[addr] = muted
}

type wire struct {
	net.Conn
	wires  *wires
	addr   string
	once   sync.Once
	closed chan struct{}
}

// Read never recovers once it has lost something, as a dead connection does not.
func (c *wire) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.wires.mu.Lock()
	muted := c.wires.muted[c.addr]
	c.wires.mu.Unlock()
	if muted {
		<-c.closed
		return 0, io.ErrClosedPipe
	}
	return n, err
}

func (c *wire) Write(b []byte) (int, error) {
	c.wires.mu.Lock()
	if c.wires.trigger != nil && bytes.Contains(b, c.wires.trigger) {
		c.wires.muted[c.addr], c.wires.trigger = true, nil
	}
	c.wires.mu.Unlock()
	return c.Conn.Write(b)
}

func (c *wire) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

type countedStream struct {
	grpc.ClientStream
	messages *atomic.Int64
}

func (s countedStream) SendMsg(m any) error {
	s.messages.Add(1)
	return s.ClientStream.SendMsg(m)
}

// nowhere is the options of a client whose every connection is refused.
var nowhere = []grpc.DialOption{grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
	return nil, io.ErrClosedPipe
})}

func remaining(t testing.TB, c *client.Client, r client.Request) int64 {
	t.Helper()
	standing, err := c.Limits(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	return standing.Limits[0].Remaining
}

// startNode runs a node with one limit, for an example.
func startNode(limit string) (addr string, stop func()) {
	dir, ports := must(os.MkdirTemp("", "varco-example")), must(server.Listen(loopback, 0, 0))
	n := must(node.Start(node.Config{
		Name: "example", Region: "test", Bind: loopback, DataDir: dir, PeerTimeout: time.Second,
		Policy: []byte("version: 1\nlimits: [" + limit + "]"), Logger: slog.New(slog.DiscardHandler),
	}))
	api := server.Start(ports, n, server.Options{})
	for deadline := time.Now().Add(time.Minute); n.Ready() != nil && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	return ports.GRPC(), func() {
		api.Shutdown(context.Background())
		n.Kill()
		os.RemoveAll(dir)
	}
}
