package monitoring_test

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

type span struct {
	trace, id, parent, name, node string
	attributes                    map[string]*common.AnyValue
}

// spans is a collector's OTLP port.
type spans struct {
	down atomic.Bool
	mu   sync.Mutex
	all  []span
	raw  []byte
}

func byKey(attributes []*common.KeyValue) map[string]*common.AnyValue {
	m := map[string]*common.AnyValue{}
	for _, a := range attributes {
		m[a.Key] = a.Value
	}
	return m
}

func (c *spans) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request collector.ExportTraceServiceRequest
	body, err := io.ReadAll(r.Body)
	if err != nil || c.down.Load() || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &request) != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw = append(c.raw, body...)
	for _, resource := range request.ResourceSpans {
		node := byKey(resource.Resource.Attributes)["service.instance.id"].GetStringValue()
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				c.all = append(c.all, span{
					hex.EncodeToString(s.TraceId), hex.EncodeToString(s.SpanId), hex.EncodeToString(s.ParentSpanId), s.Name, node, byKey(s.Attributes),
				})
			}
		}
	}
}

const callersSpan = "b7ad6b7169203331"

// chain waits for a trace to have spans like "varco.check on a", each a child of the one
// before and the first of the caller's, and returns them.
func (c *spans) chain(t *testing.T, trace string, want ...string) (found []span) {
	t.Helper()
	proc.Eventually(t, "the spans of "+trace, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		parent := callersSpan
		for found = nil; len(found) < len(want); {
			i := slices.IndexFunc(c.all, func(s span) bool {
				return s.trace == trace && s.parent == parent && s.name+" on "+s.node == want[len(found)]
			})
			if i < 0 {
				return fmt.Errorf("no %s among %v", want[len(found)], c.all)
			}
			found, parent = append(found, c.all[i]), c.all[i].id
		}
		return nil
	})
	return found
}

func TestATraceFollowsACheckToItsOwner(t *testing.T) {
	t.Parallel()
	var c spans
	server := httptest.NewServer(&c)
	defer server.Close()
	cluster := proc.NewCluster(t, "limits: [{name: daily, per: user|ip, rate: 1/day}]")
	cluster.Flags = append(cluster.Flags, "--trace-endpoint", server.URL)
	cluster.Found("a", "b")

	// ends returns the owner of a subject, and the other node.
	ends := func(attributes map[string]string) (owner, other *proc.Node) {
		b, err := cluster.Node("a").Admin.GetBucket(t.Context(), &varcov1.BucketRequest{Limit: "daily", Attributes: attributes})
		noError(t, err)
		return cluster.Node(b.Owner), cluster.Running(cluster.Node(b.Owner))[0]
	}
	id := func(n int) string { return fmt.Sprintf("%032x", n) }
	post := func(n *proc.Node, path, parent string) {
		request, err := http.NewRequest(http.MethodPost, "http://"+n.HTTP+path, strings.NewReader(`{"attributes": {"user": "lovelace"}}`))
		noError(t, err)
		request.Header.Set("traceparent", parent)
		response, err := server.Client().Do(request)
		noError(t, err)
		if response.Body.Close(); response.StatusCode != http.StatusOK && response.StatusCode != http.StatusTooManyRequests {
			t.Errorf("%s: %s", path, response.Status)
		}
	}
	sampled := func(n int) string { return "00-" + id(n) + "-" + callersSpan + "-01" }
	across := func(n int, owner, other *proc.Node) []span {
		return c.chain(t, id(n), "varco.check on "+other.Name, "varco.forward on "+other.Name, "varco.decide on "+owner.Name)
	}
	attributes := map[string]string{"user": "lovelace"}
	owner, other := ends(attributes)

	post(other, "/v1/limits", "00-"+id(9)+"-"+callersSpan+"-00")
	post(other, "/v1/check", sampled(1))
	if got := across(1, owner, other); got[1].attributes["varco.owner"].GetStringValue() != owner.Name || !got[2].attributes["varco.waited_for_commit"].GetBoolValue() {
		t.Errorf("the forward should name its owner, which waited for a commit: %v", got)
	}

	_, err := other.Limiter.Check(metadata.AppendToOutgoingContext(t.Context(), "traceparent", sampled(2)), &varcov1.CheckRequest{Attributes: attributes})
	noError(t, err)
	if got := across(2, owner, other); got[0].attributes["varco.denied_by"].GetStringValue() != "daily" || got[2].attributes["varco.waited_for_commit"] != nil {
		t.Errorf("the check should name the limit that denied it at once: %v", got)
	}

	post(owner, "/v1/reserve", sampled(3))
	c.chain(t, id(3), "varco.reserve on "+owner.Name, "varco.decide on "+owner.Name)

	owner, other = ends(map[string]string{"ip": "127.0.0.1"})
	post(other, "/v1/auth", sampled(4))
	across(4, owner, other)

	c.mu.Lock()
	if strings.Contains(string(c.raw), "lovelace") || slices.ContainsFunc(c.all, func(s span) bool { return s.trace == id(9) }) {
		t.Errorf("a span names a subject, or is of a trace that is not sampled: %v", c.all)
	}
	c.mu.Unlock()

	c.down.Store(true)
	post(other, "/v1/check", sampled(5))
	other.AwaitLog("dropping traces")
	c.down.Store(false)
	post(other, "/v1/check", sampled(6))
	other.AwaitLog("takes traces again")
}
