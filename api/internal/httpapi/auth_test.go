package httpapi

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/identify"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

// stoppedClockNode decides by a real policy, at one instant.
type stoppedClockNode struct {
	call.Node
	policy *policy.Policy

	mu    sync.Mutex
	book  *bucket.Book
	draws []bucket.Draw
	seen  []byte // the last check's attributes
	err   error
}

func (n *stoppedClockNode) Check(_ context.Context, c *bucket.Check, d *bucket.Decision) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.seen = n.seen[:0]
	for _, a := range c.Attributes {
		n.seen = append(append(append(append(n.seen, a.Name...), '='), a.Value...), ' ')
	}
	n.draws, err = n.policy.Match(c, n.draws[:0])
	if err != nil {
		return err
	}
	n.book.Decide(n.draws, bucket.Instant(1_900_000_000*time.Second), d)
	return n.err
}

// gatewayRig is forward-auth in front of such a node.
type gatewayRig struct {
	t       testing.TB
	node    *stoppedClockNode
	limiter *call.Limiter
	addr    string
}

var noLog = slog.New(slog.DiscardHandler)

func newGatewayRig(t testing.TB, source string) *gatewayRig {
	p, err := policy.Parse([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	g := &gatewayRig{t: t, node: &stoppedClockNode{policy: p, book: bucket.NewBook()}}
	g.limiter = &call.Limiter{Node: g.node, Identifier: identify.Start(func() *policy.Policy { return p }, noLog)}
	t.Cleanup(g.limiter.Identifier.Close)
	return g
}

func (g *gatewayRig) listen() *gatewayRig {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		g.t.Fatal(err)
	}
	s := New(listen.Port{TCPListener: l}, new(access.Gate), g.limiter, varcov1.UnimplementedAdminServer{}, nil, noLog)
	go func() { _ = s.Serve() }()
	g.t.Cleanup(func() { s.Shutdown(context.Background()) })
	g.addr = l.Addr().String()
	return g
}

// ask sends requests over one connection, each as "METHOD target|header|header", and
// returns the last answer.
func (g *gatewayRig) ask(requests ...string) (response *http.Response, body string) {
	g.t.Helper()
	c, err := net.Dial("tcp", g.addr)
	if err != nil {
		g.t.Fatal(err)
	}
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	in := bufio.NewReader(c)
	for _, request := range requests {
		_, _ = io.WriteString(c, wireRequest(request))
		response, err = http.ReadResponse(in, nil)
		if err != nil {
			g.t.Fatalf("%.80q: %v", request, err)
		}
		text, _ := io.ReadAll(response.Body)
		response.Body.Close()
		body = string(text)
	}
	return response, body
}

func wireRequest(request string) string {
	line, headers, _ := strings.Cut(request+"|", "|")
	return line + " HTTP/1.1\r\nHost: varco:8429\r\n" + strings.ReplaceAll(headers, "|", "\r\n") + "\r\n"
}

func (g *gatewayRig) expectAttributes(request, want string) {
	g.t.Helper()
	response, body := g.ask(request) //nolint:bodyclose // ask has closed it
	g.node.mu.Lock()
	defer g.node.mu.Unlock()
	if got := strings.TrimSpace(string(g.node.seen)); got != want || response.StatusCode != http.StatusOK || body != "" {
		g.t.Errorf("%.200s\n got %s, %s %q\nwant %s", request, got, response.Status, body, want)
	}
	g.node.seen = nil
}

// expectAnswer looks for texts in the last answer, and for those that start with ! not to be there.
func (g *gatewayRig) expectAnswer(requests []string, status int, texts ...string) (http.Header, string) {
	g.t.Helper()
	response, body := g.ask(requests...) //nolint:bodyclose // ask has closed it
	var whole strings.Builder
	_ = response.Header.Write(&whole)
	whole.WriteString(body)
	ok := response.StatusCode == status
	for _, text := range texts {
		text, absent := strings.CutPrefix(text, "!")
		ok = ok && strings.Contains(whole.String(), text) != absent
	}
	if !ok {
		g.t.Errorf("%.200q\n got %s\n%s\nwant %d with %q", requests, response.Status, &whole, status, texts)
	}
	return response.Header, body
}

const forwardedHeaders = "|X-Forwarded-For: 198.51.100.1, 203.0.113.7|X-Forwarded-Method: POST|X-Forwarded-Uri: /login?a=b|X-Forwarded-Host: Shop.test"

func TestEachGatewaysQuestion(t *testing.T) {
	g := newGatewayRig(t, "limits: []\nidentify: {headers: {key: X-Api-Key, agent: User-Agent}}")
	g.limiter.Enrich = func(given []bucket.Attribute) []bucket.Attribute {
		if given[0].Value == "192.0.2.1" {
			return append(given, bucket.Attribute{Name: "country", Value: "IT"})
		}
		return given
	}
	g.listen()
	const described = "ip=203.0.113.7 method=POST path=/login?a=b host=shop.test"
	for request, want := range map[string]string{
		"GET /v1/auth" + forwardedHeaders:                                    described,
		"GET /v1/auth?cost=0" + forwardedHeaders:                             described,
		"GET /v1/auth/nginx" + forwardedHeaders:                              described,
		"GET /v1/auth|X-Forwarded-Uri: /own" + forwardedHeaders:              described,
		"GET /v1/auth" + forwardedHeaders + "|x-api-key: k|User-Agent: curl": described + " agent=curl key=k",
		"GET /v1/auth" + forwardedHeaders + "|user-agent: a|User-Agent: b":   described + " agent=a",
		"GET /v1/auth|User-Agent: varco-probe/m1":                            "ip=127.0.0.1 method=GET host=varco agent=varco-probe/m1 varco.probe=varco-probe/m1",
		"GET /v1/auth|X-Forwarded-For: 192.0.2.1|X-Forwarded-For: 127.0.0.2": "ip=192.0.2.1 method=GET host=varco country=IT",
		"PURGE /v1/auth//a/../b?c":                                           "ip=127.0.0.1 method=PURGE path=//a/../b?c host=varco",
		"POST /v1/auth/../admin/bucket/reset":                                "ip=127.0.0.1 method=POST path=/../admin/bucket/reset host=varco",
		"GET /v1/auth/nginxes":                                               "ip=127.0.0.1 method=GET path=/nginxes host=varco",
		"DELETE /v1/auth/envoy/nginx" + forwardedHeaders:                     "ip=203.0.113.7 method=DELETE path=/nginx host=varco",
		// None of these bodies ever comes.
		"PUT /v1/auth|Content-Length: 99999999":               "ip=127.0.0.1 method=PUT host=varco",
		"PUT /v1/auth|Transfer-Encoding: chunked":             "ip=127.0.0.1 method=PUT host=varco",
		"PUT /v1/auth|Content-Length: 5|Expect: 100-continue": "ip=127.0.0.1 method=PUT host=varco",
	} {
		g.expectAttributes(request, want)
	}
	g.expectAnswer([]string{"GET /v1/authority"}, http.StatusNotFound)

	// What follows a request with a body must never be read as another request.
	if response, _ := g.ask("PUT /v1/auth|Content-Length: 5"); !response.Close { //nolint:bodyclose // ask has closed it
		t.Error("the connection stays open after a body that was not read")
	}
}

func TestAStrangersForwardedHeadersAreIgnored(t *testing.T) {
	g := newGatewayRig(t, "limits: []\nidentify: {trusted_proxies: 10.0.0.0/8}").listen()
	g.expectAttributes("GET /v1/auth"+forwardedHeaders, "ip=127.0.0.1 method=GET host=varco")
}

func TestADenialAsTheEndUserSeesIt(t *testing.T) {
	const message = `Più "piano" \ </script> 🐢`
	g := newGatewayRig(t, `limits:
  - {name: plan, rate: 1/day, status: 402, message: '`+message+`'}
  - {name: secret, rate: 1/hour, hidden: true}
  - {name: trial, rate: 1/hour, shadow: true}`).listen()
	g.expectAnswer([]string{"GET /v1/auth"}, http.StatusOK, `Ratelimit: "plan";r=0;t=86400`, "!secret", "!-Requests")

	_, body := g.expectAnswer([]string{"GET /v1/auth"}, http.StatusPaymentRequired,
		"Retry-After: 86400", "Content-Type: application/problem+json", `"violated-policies":["plan"]`, `"retry_after_ms":86400000`,
		"!secret", "!trial", "!<", "!Varco-")
	var p render.Problem
	if err := json.Unmarshal([]byte(body), &p); err != nil || p.Detail != message || p.Status != http.StatusPaymentRequired {
		t.Errorf("got %+v, %v", p, err)
	}

	header, empty := g.expectAnswer([]string{"GET /v1/auth/nginx", "GET /v1/auth/nginx"}, http.StatusForbidden, "Varco-Status: 402", "Retry-After: 86400")
	if got := header.Get("Varco-Problem"); got+"\n" != body || empty != "" || strings.ContainsFunc(got, func(c rune) bool { return c > '~' }) {
		t.Errorf("nginx got %s, and the body %q", got, empty)
	}
}

func TestOddHeadersNeverLookLikeAnOutage(t *testing.T) {
	g := newGatewayRig(t, "limits: [{name: a, match: {path: /login}, per: key, rate: 0/s}]\nidentify: {headers: {key: X-Api-Key}}").listen()
	for _, headers := range []string{
		"|X-Forwarded-Uri: /login|X-Api-Key: " + strings.Repeat("\xff", 15000),
		"|X-Api-Key: k|X-Forwarded-Uri: " + strings.Repeat("/.", 7000) + "/login",
	} {
		g.expectAnswer([]string{"GET /v1/auth" + headers}, http.StatusTooManyRequests)
	}
	for headers, status := range map[string]int{
		"|Cookie: " + strings.Repeat("c", maxHeaderBytes): http.StatusRequestHeaderFieldsTooLarge,
		"|X-Odd: a\x01b":                       http.StatusBadRequest,
		"|Content-Type: a/b|Content-Type: c/d": http.StatusBadRequest,
	} {
		g.expectAnswer([]string{"GET /v1/auth", "GET /v1/auth/nginx" + headers}, http.StatusForbidden, fmt.Sprint("Varco-Status: ", status), `Varco-Problem: {"type"`)
		g.expectAnswer([]string{"GET /v1/auth/nginx", "GET /v1/auth" + headers}, status, "!Varco-")
	}
}

func TestANodeThatCannotDecideSaysSoToNginxToo(t *testing.T) {
	g := newGatewayRig(t, "limits: []")
	g.node.err = node.ErrNotReady
	g.listen().expectAnswer([]string{"GET /v1/auth/nginx"}, http.StatusServiceUnavailable, "Retry-After: 1")
}

const openAIPolicy = `forward_auth: {openai_headers: true}
limits:
  - {name: daily, rate: 1000/day}
  - {name: rpm, rate: 7/minute}
  - {name: secret, rate: 2/minute, hidden: true}
  - {name: streams, algorithm: concurrency, max: 1}
  - {name: images, rate: 3/minute, unit: images}
  - {name: tpm, rate: 90000/minute, unit: tokens}`

func TestOpenAIHeaders(t *testing.T) {
	newGatewayRig(t, openAIPolicy).listen().expectAnswer([]string{"GET /v1/auth"}, http.StatusOK,
		"X-Ratelimit-Limit-Requests: 7\r", "X-Ratelimit-Remaining-Requests: 6\r", "X-Ratelimit-Reset-Requests: 8.572s\r",
		"X-Ratelimit-Limit-Tokens: 90000\r", "X-Ratelimit-Remaining-Tokens: 90000\r", "X-Ratelimit-Reset-Tokens: 0s\r")
}

// inMemory returns a function that serves one request again and again, without a socket.
func (g *gatewayRig) inMemory(a *forwardAuth, request string) func() int {
	var parsed fasthttp.Request
	if err := parsed.Read(bufio.NewReader(strings.NewReader(wireRequest(request)))); err != nil {
		g.t.Fatal(err)
	}
	ctx, serve := new(fasthttp.RequestCtx), a.before(nil)
	ctx.Init2(loopbackConn{}, nil, false)
	parsed.CopyTo(&ctx.Request)
	return func() int {
		ctx.Response.Reset()
		serve(ctx)
		return ctx.Response.StatusCode()
	}
}

type loopbackConn struct{ net.Conn }

var loopbackPeer = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}

func (loopbackConn) RemoteAddr() net.Addr { return loopbackPeer }

func TestALeakyBucketsDelayIsCutAtMaxDelay(t *testing.T) {
	g := newGatewayRig(t, "limits: [{name: a, algorithm: leaky_bucket, rate: 2/s, burst: 4}]\nforward_auth: {max_delay: 1200ms}")
	a, ctx := newForwardAuth(g.limiter, noLog), new(fasthttp.RequestCtx)
	ctx.Init2(loopbackConn{}, nil, false)
	var got []any
	for range 5 {
		delay := a.decide(ctx, forwarded, nil)
		got = append(got, ctx.Response.StatusCode(), delay)
	}
	if want := "[200 0s 200 500ms 200 1s 200 1.2s 429 0s]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestWaitsAreBoundedInNumberAndEndWithTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, stopping := newForwardAuth(nil, noLog), make(chan struct{})
		expectWait := func(when string, want time.Duration) {
			start := time.Now()
			a.wait(time.Second, stopping)
			if time.Since(start) != want {
				t.Errorf("%s: waited %v, want %v", when, time.Since(start), want)
			}
		}
		expectWait("alone", time.Second)
		for range maxWaiting {
			go a.wait(time.Minute, stopping)
		}
		synctest.Wait()
		expectWait("with no room", 0)
		close(stopping)
		synctest.Wait()
		expectWait("while stopping", 0)
	})
}

func TestForwardAuthAllocatesNothing(t *testing.T) {
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop what they are given")
	}
	for _, source := range []string{"limits: [{name: a, per: ip, rate: 1000/s}]", openAIPolicy} {
		g := newGatewayRig(t, source)
		for _, route := range []string{"GET /v1/auth", "GET /v1/auth/nginx"} {
			serve := g.inMemory(newForwardAuth(g.limiter, noLog), route+forwardedHeaders)
			if n := testing.AllocsPerRun(100, func() { serve() }); n != 0 {
				t.Errorf("%s with status %d: %v allocations", route, serve(), n)
			}
		}
	}
}
