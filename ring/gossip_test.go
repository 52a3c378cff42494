package ring

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// What takes long, such as a split, is tested on virtual time in test/faults.

var loopback = netip.MustParseAddr("127.0.0.1")

func config(name string, join ...string) Config {
	return Config{Self: Member{ID: "id-" + name, Name: name, Incarnation: 1}, Bind: netip.AddrPortFrom(loopback, 0), Join: join}
}

func start(t *testing.T, cfg Config) *Gossip {
	t.Helper()
	g, err := Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Kill)
	return g
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: ", what)
		}
	}
}

func sees(t *testing.T, g *Gossip, names ...string) {
	t.Helper()
	eventually(t, "seeing "+strings.Join(names, ", "), func() bool {
		return slices.EqualFunc(g.Members(), names, func(m Member, name string) bool { return m.Name == name })
	})
}

func TestJoinUpdateLeave(t *testing.T) {
	before := goleak.IgnoreCurrent()
	a := start(t, config("a"))
	b := start(t, config("b", a.Addr()))
	<-b.Tried()
	if got := b.Members(); len(got) != 2 {
		t.Fatalf("after its first round of joins, b sees %v", got)
	}
	cfg := config("c")
	cfg.Known = func() []string { return []string{b.Addr()} }
	c := start(t, cfg)
	sees(t, a, "a", "b", "c")

	want := Member{ID: "id-c", Name: "c", Region: "roma", Incarnation: 1, Cluster: "x", Joined: true, PeerAddr: "127.0.0.1:1", GossipAddr: c.Addr()}
	c.Update(Member{Name: "c", Cluster: "overtaken"})
	c.Update(want)
	c.Update(Member{Cluster: strings.Repeat("too long for memberlist", 30)})
	eventually(t, "the update", func() bool { return slices.Contains(a.Members(), want) })

	c.Close()
	c.Close()
	sees(t, a, "a", "b")
	a.Close()
	b.Close()
	eventually(t, "the end of every goroutine", func() bool { return goleak.Find(before) == nil })
}

func TestRestartAtAnotherAddress(t *testing.T) {
	a := start(t, config("a"))
	cfg := config("b", a.Addr())
	old := start(t, cfg)
	sees(t, a, "a", "b")
	cfg.Self.Incarnation++
	b := start(t, cfg)
	eventually(t, "the new address", func() bool {
		got := a.Members()
		return len(got) == 2 && got[1].GossipAddr == b.Addr()
	})
	old.Close()
	sees(t, a, "a", "b")
}

// patchy never answers a dial to one address, and knows one name once told to.
type patchy struct {
	SystemNetwork
	silent   string
	resolves atomic.Bool
	gaveUp   atomic.Bool
	release  chan struct{}
}

func (p *patchy) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if addr == p.silent {
		<-p.release
		p.gaveUp.Store(true)
		return nil, context.DeadlineExceeded
	}
	return p.SystemNetwork.Dial(ctx, addr)
}

func (p *patchy) Resolve(context.Context, string) ([]netip.Addr, error) {
	if !p.resolves.Swap(true) {
		return nil, errors.New("no such host yet")
	}
	return []netip.Addr{netip.AddrFrom16(loopback.As16())}, nil
}

func TestASilentAddressHoldsUpNoOther(t *testing.T) {
	a := start(t, config("a"))
	network := &patchy{silent: "127.0.0.1:1", release: make(chan struct{})}
	cfg := config("b", network.silent, strings.Replace(a.Addr(), "127.0.0.1", "seed.test", 1))
	cfg.Network = network
	b := start(t, cfg)
	sees(t, b, "a", "b")
	close(network.release)
	<-b.Tried()
	if !network.gaveUp.Load() {
		t.Error("the first round ended before its last attempt")
	}
}

type lockedBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}

func (b *lockedBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.String(), text)
}

func only(key []byte) [][]byte {
	if key == nil {
		return nil
	}
	return [][]byte{key}
}

func TestKeysAreReplacedInAnyOrder(t *testing.T) {
	keysOf := func(letters string) (keys [][]byte) {
		for _, letter := range []byte(letters) {
			keys = append(keys, bytes.Repeat([]byte{letter}, 32))
		}
		return keys
	}
	cfg := config("a")
	cfg.Keys = keysOf("a")
	g := start(t, cfg)
	for _, letters := range []string{"ab", "ba", "b", "cdba", "ac", "ec"} {
		want, err := keysOf(letters), g.SetKeys(keysOf(letters))
		got := slices.Clone(g.keyring.GetKeys())
		slices.SortFunc(got[1:], bytes.Compare)
		slices.SortFunc(want[1:], bytes.Compare)
		if err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("%s: got %.1q, %v", letters, got, err)
		}
	}
}

// Each case makes the real memberlist say one of keyMismatchTexts.
func TestAnotherKeyIsRefusedWithOneWarning(t *testing.T) {
	key, other := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	cases := map[string]struct {
		ours, theirs []byte
		byPacket     bool
	}{
		"no installed keys could decrypt": {ours: key, theirs: other},
		"remote state is not encrypted":   {ours: key},
		"encryption is not configured":    {theirs: key},
		"Decrypt packet failed":           {ours: key, byPacket: true},
	}
	for _, text := range keyMismatchTexts {
		t.Run(text, func(t *testing.T) {
			t.Parallel()
			var log lockedBuffer
			c, cfg := cases[text], config("a")
			cfg.Keys, cfg.Logger = only(c.ours), slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
			a := start(t, cfg)
			cfg = config("friend", a.Addr())
			cfg.Keys = only(c.ours)
			friend := start(t, cfg)
			sees(t, a, "a", "friend")
			if a.SecretsDiffer() {
				t.Error("a friend's secret differs")
			}
			if !c.byPacket {
				cfg = config("stranger", a.Addr())
				cfg.Keys = only(c.theirs)
				start(t, cfg)
			}
			eventually(t, "several refusals", func() bool {
				if c.byPacket {
					_, _ = friend.transport.WriteTo([]byte("not encrypted"), a.Addr()) // A lost one is sent again.
				}
				return log.count(text) > 4
			})
			sees(t, a, "a", "friend")
			if !a.SecretsDiffer() || log.count("level=WARN") != 1 || log.count("--secret-file") != 1 || log.count("level=ERROR") != 0 {
				a.Kill()
				t.Errorf("the log:\n%s", log.String())
			}
		})
	}
}

func TestStartRefuses(t *testing.T) {
	taken := start(t, config("a")).Addr()
	for want, change := range map[string]func(*Config){
		taken + " is in use":  func(c *Config) { c.Bind = netip.MustParseAddrPort(taken) },
		"set --advertise":     func(c *Config) { c.Advertise = netip.IPv4Unspecified() },
		"at most 128":         func(c *Config) { c.Self.Name = strings.Repeat("n", 129) },
		"at most 64":          func(c *Config) { c.Self.Region = strings.Repeat("r", 65) },
		"too long to gossip":  func(c *Config) { c.Self.Name = strings.Repeat("\x01", 100) },
		`cannot join "a:b:c"`: func(c *Config) { c.Join = []string{"a:b:c"} },
		"cannot start gossip": func(c *Config) { c.Keys = only([]byte("short")) },
	} {
		cfg := config("b")
		change(&cfg)
		if _, err := Start(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	longest := Member{
		ID: strings.Repeat("i", 36), Name: strings.Repeat("n", maxNameBytes), Region: strings.Repeat("r", maxRegionBytes),
		Incarnation: 1 << 63, PeerAddr: "[2001:db8:1111:2222:3333:4444:5555:6666]:65535",
	}
	if err := longest.check(); err != nil {
		t.Errorf("the longest names: %v", err)
	}
}

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]target{
		"varco": {"varco", DefaultPort}, " varco:1 ": {"varco", 1}, "192.0.2.1": {"192.0.2.1", DefaultPort},
		"::1": {"::1", DefaultPort}, "[::1]": {"::1", DefaultPort}, "[::1]:9": {"::1", 9},
		"": {}, ":1": {}, "a:": {}, "a:0": {}, "a:65536": {}, "http://a": {}, "a b": {},
	} {
		if got, err := parseTarget(text); got != want || (err != nil) != (want == target{}) {
			t.Errorf("parseTarget(%q) = %v, %v", text, got, err)
		}
	}
}
