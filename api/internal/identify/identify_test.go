package identify

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// quick fetches again only when a token asks for it, or after a failure.
var quick = pace{
	follow: time.Millisecond, sweep: time.Hour, refresh: time.Hour, reread: time.Millisecond, gap: time.Millisecond,
	retry: time.Millisecond, backoff: time.Millisecond, keep: time.Hour, firstKeys: time.Hour,
}

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// A rig is an identifier whose policy and clock a test sets.
type rig struct {
	*Identifier
	t       testing.TB
	inForce atomic.Pointer[policy.Policy]
	elapsed atomic.Int64

	mu     sync.Mutex
	logged strings.Builder
}

func newRig(t testing.TB, p pace, identify string) *rig {
	r := &rig{t: t}
	r.apply(identify)
	r.Identifier = start(r.inForce.Load, slog.New(slog.NewTextHandler(r, nil)), p, func() time.Time {
		return noon.Add(time.Duration(r.elapsed.Load()))
	})
	t.Cleanup(r.Close)
	return r
}

func (r *rig) apply(identify string) {
	r.inForce.Store(must(policy.Parse([]byte("limits: [{name: a, per: user|ip, rate: 1/s}]\nidentify: {" + identify + "}"))))
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(p)
}

func (r *rig) logs() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.String()
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("waited for %s; the log has:\n%s", what, r.logs())
		}
	}
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	r.eventually(text, func() bool { return strings.Contains(r.logs(), text) })
}

// describe returns a request's attributes as name=value words.
func (r *rig) describe(request Request) string {
	var words []string
	for _, a := range r.Attributes(&request, nil) {
		words = append(words, a.Name+"="+a.Value)
	}
	return strings.Join(words, " ")
}

func TestTheClientIsAtTheTrustedEnd(t *testing.T) {
	r := newRig(t, quick, `trusted_proxies: [10.0.0.0/8, "fd00::/8", "fe80::/10"]`)
	for _, c := range []struct{ peer, lines, want string }{
		{"10.0.0.1", "", "10.0.0.1"},
		{"10.0.0.1", "203.0.113.7", "203.0.113.7"},
		{"192.0.2.9", "203.0.113.7", "192.0.2.9"},
		{"127.0.0.1", "203.0.113.7", "127.0.0.1"},
		// Whatever the client puts on the left, and whatever its port, it has one bucket.
		{"10.0.0.1", "198.51.100.1, 203.0.113.7", "203.0.113.7"},
		{"10.0.0.1", "198.51.100.2,203.0.113.7:50001", "203.0.113.7"},
		{"10.0.0.1", "10.0.0.5, 203.0.113.7:50002, 10.0.0.2", "203.0.113.7"},
		{"10.0.0.1", `"garbage, 203.0.113.7`, "203.0.113.7"},
		{"10.0.0.1", "198.51.100.3|203.0.113.7|10.0.0.2, 10.0.0.3", "203.0.113.7"},
		{"10.0.0.1", ",\t203.0.113.7 ,, |", "203.0.113.7"},
		{"10.0.0.1", "10.0.0.3, 10.0.0.2", "10.0.0.3"},
		{"10.0.0.1", "203.0.113.7, unknown", "10.0.0.1"},
		{"10.0.0.1", "203.0.113.7, 999.1.1.1, 10.0.0.2", "10.0.0.2"},
		{"10.0.0.1", "203.0.113.07", "10.0.0.1"},
		{"fd00::1", "2001:DB8::7, [fd00::2]:443", "2001:db8::7"},
		{"fe80::1%eth0", "[2001:db8::7]:50001", "2001:db8::7"},
		{"::ffff:10.0.0.1", "::ffff:203.0.113.7, ::ffff:10.0.0.2", "203.0.113.7"},
	} {
		request := Request{Peer: netip.MustParseAddr(c.peer)}
		for line := range strings.SplitSeq(c.lines, "|") {
			request.Headers = append(request.Headers, Header{"X-Forwarded-FOR", line}, Header{"X-Real-Ip", "192.0.2.1"})
		}
		if got := r.describe(request); got != "ip="+c.want {
			t.Errorf("%q from %s: got %s, want %s", c.lines, c.peer, got, c.want)
		}
	}
	if got := r.describe(Request{Headers: []Header{{forwardedFor, "203.0.113.7"}}}); got != "" {
		t.Errorf("without a peer: %s", got)
	}
}

func TestHeadersAndHost(t *testing.T) {
	r := newRig(t, quick, "headers: {key: X-Api-Key, again: x-api-key, absent: X-Absent}")
	got := r.describe(Request{Method: "POST", Path: "/a?b", Host: "Shop.Example.COM.:8443", Headers: []Header{
		{"X-Api-Key", " "}, {"x-api-KEY", " first "}, {"X-Api-Key", "second"}, {"X-Forwarded-Uri", "/other"},
	}})
	if want := "method=POST path=/a?b host=shop.example.com again=first key=first"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, host := range []string{"[::1]", "[::1]:80"} {
		if got := r.describe(Request{Host: host}); got != "host=[::1]" {
			t.Errorf("%s gave %s", host, got)
		}
	}
	if got := r.Headers(); !slices.Equal(got, []string{"x-absent", "x-api-key", forwardedFor}) {
		t.Errorf("it reads %v", got)
	}
}

func TestBeforeTheFirstPolicy(t *testing.T) {
	id := Start(func() *policy.Policy { return nil }, slog.New(slog.DiscardHandler))
	defer id.Close()
	got := id.Attributes(&Request{Peer: Addr("[::1]:5"), Headers: []Header{{forwardedFor, "203.0.113.7"}}}, nil)
	if fmt.Sprint(got) != "[{ip 203.0.113.7}]" || id.Ready() != nil {
		t.Errorf("got %v, and %v", got, id.Ready())
	}
}

func FuzzAnyRequestIsAValidCheck(f *testing.F) {
	p := newProvider(f, edKey.jwk("one"))
	r := p.rig(quick, "", "headers: {key: X-Api-Key}")
	for _, seed := range []string{"", "\xff\x00", "1.2.3.4, [", "a.b.c", "/%25%2e", edKey.sign("one", nil)} {
		f.Add(seed, uint16(1))
		f.Add(seed, uint16(9000))
	}
	f.Fuzz(func(t *testing.T, text string, times uint16) {
		text = strings.Repeat(text, min(int(times), 1<<16/(len(text)+1)))
		check := bucket.Check{Cost: 1, Attributes: r.Attributes(&Request{
			Peer: Addr("127.0.0.1"), Method: text, Path: text, Host: text,
			Headers: []Header{{forwardedFor, text}, {"X-Api-Key", text}, {"Authorization", text}},
		}, nil)}
		if draws, err := r.inForce.Load().Match(&check, nil); err != nil || len(draws) != 1 {
			t.Errorf("%d draws, and %v", len(draws), err)
		}
	})
}
