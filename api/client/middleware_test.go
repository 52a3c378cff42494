package client_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/client"
)

var served = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	d, _ := client.FromContext(r.Context())
	fmt.Fprint(w, "served, allowed: ", d.Allowed)
})

// visit sends "PEER METHOD /path NAME:VALUE...", and expects a status and texts in
// the answer. A text after "!" must not be there.
func visit(t *testing.T, h http.Handler, line string, code int, texts ...string) {
	t.Helper()
	words := strings.Split(line, " ")
	r, w := httptest.NewRequest(words[1], words[2], nil), httptest.NewRecorder()
	r.RemoteAddr = net.JoinHostPort(words[0], "1234")
	for _, header := range words[3:] {
		name, value, _ := strings.Cut(header, ":")
		r.Header.Add(name, value)
	}
	h.ServeHTTP(w, r)
	response := w.Result()
	defer response.Body.Close()
	answer := string(must(httputil.DumpResponse(response, true)))
	ok := w.Code == code && strings.Contains(answer, "served, allowed: true") == (code == 200)
	for _, text := range texts {
		text, absent := strings.CutPrefix(text, "!")
		ok = ok && strings.Contains(answer, text) != absent
	}
	if !ok {
		t.Errorf("%.100s\n%s\nwant %d with %q", line, answer, code, texts)
	}
}

func TestMiddleware(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	c := connect(t, client.Config{Addrs: addrs, WhenUnanswered: client.Allow})
	h := c.Middleware(client.MiddlewareOptions{})(served)

	visit(t, h, "203.0.113.7 GET /", 200, "!Ratelimit")
	visit(t, h, "203.0.113.7 POST /login?next=/", 200, `Ratelimit-Policy: "login";q=2;w=86400`, "X-Ratelimit-Remaining: 1", "!Retry-After",
		"!X-Ratelimit-Limit-Requests")
	// Only a trusted proxy says whom it forwards for.
	visit(t, h, "203.0.113.7 POST /a/../%6cogin X-Forwarded-For:192.0.2.1", 200, "X-Ratelimit-Remaining: 0", `"login";r=0;t=43`)
	visit(t, h, "127.0.0.1 POST /login X-Forwarded-For:192.0.2.1 X-Forwarded-For:203.0.113.7", 429,
		"Retry-After: 4", "application/problem+json", `"detail":"Slow \u003cdown\u003e."`, `"violated-policies":["login"]`)
	visit(t, h, "@ POST /login X-Forwarded-For:203.0.113.7", 429) // a proxy on a Unix socket
	visit(t, h, "2001:db8::1 GET /private", 200, "!secret", "!Ratelimit")
	visit(t, h, "2001:db8::2 GET /private", 429, "!secret", "!Ratelimit", "Retry-After: 8", `"violated-policies":[]`)
	for _, key := range []string{"k1", "\xff\xfe", strings.Repeat("k", 100<<10)} {
		visit(t, h, "203.0.113.7 GET / X-Api-Key:"+key, 200)
		visit(t, h, "203.0.113.7 GET / X-Api-Key:"+key, 402, "The quota is used up.")
	}
	// What cannot be checked is not let through, even by a client that allows when unanswered.
	visit(t, h, "203.0.113.7 GET / X-Api-Key:"+strings.Repeat("k", 1<<20), 400)
	visit(t, h, "203.0.113.7 GET / Cookie:"+strings.Repeat("k", 1<<20), 200) // it is not sent

	own := c.Middleware(client.MiddlewareOptions{
		Describe: func(r *http.Request) client.Request { return request("api_key", r.URL.Query().Get("key")) },
		Denied:   func(w http.ResponseWriter, _ *http.Request, d client.Decision) { http.Error(w, "pay up", d.Status) },
	})(served)
	visit(t, own, "203.0.113.7 GET /?key=k2 X-Api-Key:k1", 200)
	visit(t, own, "203.0.113.7 GET /?key=k2", 402, "pay up", "Retry-After")
	visit(t, own, "203.0.113.7 GET /?key=%ff", 400)
}

func TestMiddlewareGivesOpenAIsHeadersIfThePolicyDoes(t *testing.T) {
	t.Parallel()
	nodes, addrs := startCluster(t, 1)
	_, _, err := nodes[0].node.ApplyPolicy(t.Context(), []byte("limits: [{name: calls, rate: 5/day}]\nforward_auth: {openai_headers: true}"), "")
	if err != nil {
		t.Fatal(err)
	}
	h := connect(t, client.Config{Addrs: addrs}).Middleware(client.MiddlewareOptions{})(served)
	visit(t, h, "203.0.113.7 GET /", 200, "X-Ratelimit-Remaining-Requests: 4")
}

func TestMiddlewareWaitsOutADelayWithinItsBound(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	const bound = 50 * time.Millisecond
	h := connect(t, client.Config{Addrs: addrs}).Middleware(client.MiddlewareOptions{MaxDelay: bound})(served)
	visit(t, h, "203.0.113.7 GET /paced", 200)
	start := time.Now()
	visit(t, h, "203.0.113.7 GET /paced", 200) // its turn is in an hour
	if waited := time.Since(start); waited < bound {
		t.Errorf("it waited %v", waited)
	}
}

func TestMiddlewareHoldsASlotUntilTheHandlerEnds(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	limit := connect(t, client.Config{Addrs: addrs}).Middleware(client.MiddlewareOptions{
		Hold: time.Hour, Describe: func(*http.Request) client.Request { return request("viewer", "v") },
	})
	func() {
		defer func() { _ = recover() }()
		visit(t, limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			visit(t, limit(served), "203.0.113.7 GET /", 429, `qu="concurrent-requests"`)
			panic(http.ErrAbortHandler)
		})), "203.0.113.7 GET /", 0)
	}()
	visit(t, limit(served), "203.0.113.7 GET /", 200)
}

func TestMiddlewareWhenNoNodeAnswers(t *testing.T) {
	t.Parallel()
	for fallback, code := range map[client.Fallback]int{client.Fail: 503, client.Allow: 200, client.Deny: 429} {
		c := connect(t, client.Config{Addrs: []string{"127.0.0.1:1"}, DialOptions: nowhere, WhenUnanswered: fallback})
		retry := "Retry-After: 1"
		if code == 200 {
			retry = "!" + retry
		}
		visit(t, c.Middleware(client.MiddlewareOptions{})(served), "203.0.113.7 GET /", code, retry, "!127.0.0.1")
	}
}

func guardedHealth(t *testing.T, c *client.Client, o client.InterceptorOptions) healthpb.HealthClient {
	s := grpc.NewServer(grpc.UnaryInterceptor(c.UnaryInterceptor(o)), grpc.StreamInterceptor(c.StreamInterceptor(o)))
	healthpb.RegisterHealthServer(s, health.NewServer())
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = s.Serve(l) }()
	t.Cleanup(s.Stop)
	conn := must(grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { conn.Close() })
	return healthpb.NewHealthClient(conn)
}

func TestInterceptors(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	service := guardedHealth(t, connect(t, client.Config{Addrs: addrs}), client.InterceptorOptions{})
	ctx, empty := metadata.AppendToOutgoingContext(t.Context(), "x-forwarded-for", "203.0.113.7"), &healthpb.HealthCheckRequest{}

	var header, trailer metadata.MD
	must(service.Check(ctx, empty, grpc.Header(&header)))
	if fmt.Sprint(header.Get("x-ratelimit-remaining")) != "[1]" {
		t.Errorf("the headers: %v", header)
	}
	must(must(service.Watch(ctx, empty)).Recv())
	_, unary := service.Check(ctx, empty, grpc.Trailer(&trailer))
	_, stream := must(service.Watch(ctx, empty)).Recv()
	for _, s := range []*status.Status{status.Convert(unary), status.Convert(stream)} {
		if s.Code() != codes.ResourceExhausted || s.Message() != "Slow <down>." || len(trailer.Get("retry-after")) != 1 ||
			s.Details()[0].(*errdetails.QuotaFailure).Violations[0].QuotaId != "login" ||
			s.Details()[1].(*errdetails.RetryInfo).RetryDelay.AsDuration() < 11*time.Hour {
			t.Errorf("got %v with %v", s.Proto(), trailer)
		}
	}
	// Another caller is let through, and the handler's own error is kept.
	if _, err := service.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "none"}); status.Code(err) != codes.NotFound {
		t.Errorf("got %v", err)
	}

	down := connect(t, client.Config{Addrs: []string{"127.0.0.1:1"}, DialOptions: nowhere})
	failures := make(chan error, 1)
	_, err := guardedHealth(t, down, client.InterceptorOptions{Failed: func(_ context.Context, err error) error {
		failures <- err
		return nil
	}}).Check(ctx, empty)
	if logged := <-failures; status.Code(err) != codes.Unavailable || strings.Contains(err.Error(), "127.0.0.1") || !strings.Contains(logged.Error(), "127.0.0.1:1") {
		t.Errorf("the caller got %v, and the log %v", err, logged)
	}
}
