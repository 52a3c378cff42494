package envoyapi_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/envoy"
	"github.com/varco-limiter/varco/node"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newYear is a clock that starts at a midnight, so that no window ends in a test.
type newYear struct{ began time.Time }

func (c newYear) Now() (time.Time, time.Duration) {
	elapsed := time.Since(c.began)
	return time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC).Add(elapsed), elapsed
}

// A gateway is Envoy's client of a real node.
type gateway struct {
	t    *testing.T
	conn *grpc.ClientConn
	node *node.Node
}

func start(t *testing.T, policy string) gateway {
	t.Parallel()
	loopback := netip.MustParseAddr("127.0.0.1")
	ports := must(server.Listen(loopback, 0, 0))
	n := must(node.Start(node.Config{
		Name: "a", Region: "test", Bind: loopback, DataDir: t.TempDir(), Policy: []byte(policy),
		Logger: slog.New(slog.DiscardHandler), Clock: newYear{time.Now()},
		PeerTimeout: time.Second, // a busy machine must not degrade an answer
	}))
	s := server.Start(ports, n, server.Options{Enrich: func(given []bucket.Attribute) []bucket.Attribute {
		if given[len(given)-1] == (bucket.Attribute{Name: "ip", Value: "198.51.100.9"}) {
			return append(given, bucket.Attribute{Name: "country", Value: "NO"})
		}
		return given
	}})
	conn := must(grpc.NewClient(ports.GRPC(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() {
		conn.Close()
		s.Shutdown(context.Background())
		n.Kill()
	})
	for deadline := time.Now().Add(time.Minute); n.Ready() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(n.Ready())
		}
	}
	return gateway{t, conn, n}
}

func imported(files ...string) string {
	var given []envoy.File
	for i, source := range files {
		given = append(given, envoy.File{Name: strconv.Itoa(i), Source: []byte(source)})
	}
	source, _, err := envoy.Import(given, envoy.Options{})
	return string(must(source, err))
}

// request reads "DOMAIN[*HITS]: DESCRIPTOR; DESCRIPTOR". The words of a descriptor
// are key=value, +HITS, -HITS for a refund, and N/UNIT[/MULTIPLIER] for an override.
func request(text string) *rls.RateLimitRequest {
	head, descriptors, _ := strings.Cut(text, ":")
	domain, hits, _ := strings.Cut(head, "*")
	number := func(s string) uint64 { return must(strconv.ParseUint(cmp.Or(s, "0"), 10, 64)) }
	r := &rls.RateLimitRequest{Domain: domain, HitsAddend: uint32(number(hits))}
	for _, words := range strings.FieldsFunc(descriptors, func(c rune) bool { return c == ';' }) {
		d := &common.RateLimitDescriptor{}
		for word := range strings.FieldsSeq(words) {
			switch key, value, isEntry := strings.Cut(word, "="); {
			case isEntry:
				d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
			case word[0] == '+', word[0] == '-':
				d.HitsAddend, d.IsNegativeHits = wrapperspb.UInt64(number(word[1:])), word[0] == '-'
			default:
				parts := strings.Split(word, "/")
				d.Limit = &common.RateLimitDescriptor_RateLimitOverride{
					RequestsPerUnit: uint32(number(parts[0])), Unit: typev3.RateLimitUnit(typev3.RateLimitUnit_value[parts[1]]),
				}
				if len(parts) > 2 {
					d.Limit.UnitMultiplier = wrapperspb.UInt32(uint32(number(parts[2])))
				}
			}
		}
		r.Descriptors = append(r.Descriptors, d)
	}
	return r
}

// summary spells a response as "CODE: CODE REMAINING of N/UNIT; …".
func summary(r *rls.RateLimitResponse) string {
	statuses := make([]string, len(r.Statuses))
	for i, s := range r.Statuses {
		statuses[i] = fmt.Sprint(s.Code, " ", s.LimitRemaining)
		if l := s.CurrentLimit; l != nil {
			statuses[i] += fmt.Sprintf(" of %d/%s", l.RequestsPerUnit, l.Unit)
			if l.UnitMultiplier != nil {
				statuses[i] += fmt.Sprint("/", l.UnitMultiplier.Value)
			}
		}
	}
	return strings.ReplaceAll(r.OverallCode.String()+": "+strings.Join(statuses, "; "), "OVER_LIMIT", "OVER")
}

func (g gateway) ask(text string) (*rls.RateLimitResponse, error) {
	return rls.NewRateLimitServiceClient(g.conn).ShouldRateLimit(g.t.Context(), request(text))
}

// expect runs lines of "REQUEST -> SUMMARY", and returns the last response.
func (g gateway) expect(script string) (last *rls.RateLimitResponse) {
	g.t.Helper()
	for line := range strings.Lines(script) {
		text, want, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		if text == "" || text[0] == '#' {
			continue
		}
		var err error
		last, err = g.ask(text)
		if err != nil {
			g.t.Fatalf("%.200s: %v", text, err)
		}
		if got := summary(last); got != want {
			g.t.Errorf("%.200s\n got %s\nwant %s", text, got, want)
		}
		if err := last.ValidateAll(); err != nil {
			g.t.Errorf("%.200s: %v", text, err)
		}
	}
	return last
}

func headers(r *rls.RateLimitResponse) map[string]string {
	all := map[string]string{}
	for _, h := range r.ResponseHeadersToAdd {
		all[h.Key] += h.Value
	}
	return all
}
