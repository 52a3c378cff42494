package gateways

import (
	"crypto/ed25519"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// everyday is the sample, with room for the largest requests of TestGateways, and in
// nginx a few more locations of the kinds that users have.
var everyday = scenario{roomy: true, sites: map[string]string{"nginx": `
	location / { {{limit}} proxy_pass http://{{app}}; }
	location /upload { include snippets/varco-limit.conf; client_max_body_size 8m; proxy_pass http://{{app}}; }
	location /redirected { include snippets/varco-limit.conf; try_files /no-such-file /; }
	location /forbidden { include snippets/varco-limit.conf; deny all; }`,
}}

// TestGateways takes every gateway through the same stages, so that one cluster and
// one outage serve them all.
func TestGateways(t *testing.T) {
	present := installed(t)
	w := newWorld(t, "a", "b", "c")
	var gateways []*gateway
	for _, p := range present {
		gateways = append(gateways, w.start(t, p, current, everyday))
	}
	stage := func(name string, test func(user), only ...string) {
		t.Run(name, func(t *testing.T) {
			for _, g := range gateways {
				if only == nil || slices.Contains(only, g.name) {
					t.Run(g.name, func(t *testing.T) { test(user{T: t, gateway: g}) })
				}
			}
		})
	}
	kill := func(i int) {
		w.cluster.Node([]string{"a", "b", "c"}[i]).Kill()
		for _, g := range gateways {
			g.taps[i].close()
		}
	}

	stage("tiers by JWT", func(u user) { tiers(u, w.key) })
	stage("spoofing", spoofing)
	stage("what Varco is told", whatVarcoIsTold)
	stage("429", tooManyRequests)
	stage("402", paymentRequired)
	stage("a ban with 403", bannedWith403)
	stage("a hidden limit", hiddenLimit)
	stage("bodies", bodies)
	stage("odd headers", oddHeaders)
	stage("keep-alive", keepAlive)
	stage("many at once", manyAtOnce)
	stage("a leaky bucket", leakyBucket)
	stage("nginx's own ways", nginxLocations, "nginx")
	stage("Kong's consumers and options", kongOptions, "kong")
	stage("Kong's gRPC statuses", kongGRPC, "kong")

	stage("one node down", func(u user) {
		if u.gateway == gateways[0] {
			kill(0)
		}
		oneNodeDown(u)
	})
	for i := range 3 {
		kill(i)
	}
	stage("all nodes down", allNodesDown)
	stage("all nodes down, and not fault tolerant", func(u user) {
		if a := u.send("GET /strict", ""); a.status != http.StatusServiceUnavailable {
			u.Errorf("got %d %s", a.status, a.body)
		}
	}, "kong")
}

func tiers(u user, key ed25519.PrivateKey) {
	for _, tier := range []struct {
		token string
		limit int
	}{{token(key, "ada", "vip", time.Hour), 5}, {token(key, "bob", "free", time.Hour), 2}, {"Accept: */*", 2}} {
		for left := tier.limit - 1; left >= 0; left-- {
			a := u.passes("GET /api/items?page=2", "", tier.token)
			u.hearsIfAllowed(a, "X-RateLimit-Limit", strconv.Itoa(tier.limit))
			u.hearsIfAllowed(a, "X-RateLimit-Remaining", strconv.Itoa(left))
		}
		u.refused(429, "GET /api/items", "", tier.token)
	}
	// Each of these is anonymous, and the address has nothing left.
	_, forger, _ := ed25519.GenerateKey(nil)
	for _, bad := range []string{token(forger, "eve", "vip", time.Hour), token(key, "old", "vip", -time.Hour), "Authorization: Bearer a.b.c", "Tier: vip"} {
		u.refused(429, "GET /api/items", "", bad)
	}
}

func spoofing(u user) {
	u.passes("POST /login", "", "X-Forwarded-For: 198.51.100.1")
	u.passes("POST /login", "", "X-Forwarded-For: 198.51.100.2, 198.51.100.3", "X-Forwarded-For: 198.51.100.4:80")
	for _, header := range []string{
		"X-Forwarded-For: 198.51.100.5", "X-Real-Ip: 198.51.100.6", "X-Forwarded-Uri: /", "X-Forwarded-Method: GET",
		"X-Forwarded-Host: other.test", "Connection: X-Forwarded-For, X-Forwarded-Uri, X-Forwarded-Method",
		"Varco-Token: wrong", "Connection: Varco-Token",
	} {
		u.refused(429, "POST /login", "", header)
	}
	for _, target := range []string{"//login", "/a/../login", "/%6cogin", "/login?next=/"} {
		u.refused(429, "POST "+target, "")
	}
	u.passes("GET /login", "")
}

// whatVarcoIsTold has the two places in which a request can be marked, to find it again on a node.
func whatVarcoIsTold(u user) {
	u.passes("GET /unlimited?mark=in%20the+query", "", "User-Agent: in the agent")
	for _, line := range []string{"x-forwarded-uri: /unlimited?mark=in%20the+query\r\n", "user-agent: in the agent\r\n"} {
		if !u.told(line) {
			u.Errorf("no node was sent %q", line)
		}
	}
}

func tooManyRequests(u user) {
	a := u.passes("POST /login", "")
	u.hearsIfAllowed(a, "RateLimit-Policy", `"login";q=2;w=2592000`)
	u.hearsIfAllowed(a, "RateLimit", `"login";r=1;t=1296000`)
	u.hearsIfAllowed(a, "X-RateLimit-Reset", "1296000")
	u.hears(a, "Retry-After", "")
	u.passes("POST /login", "")

	a, p := u.refused(429, "POST /login", "")
	if p.Detail != message || !slices.Equal(p.Violated, []string{"login"}) || !strings.HasSuffix(p.Type, "#quota-exceeded") {
		u.Errorf("got %s", a.body)
	}
	u.hears(a, "Retry-After", "129*")
	u.hears(a, "RateLimit", `"login";r=0;t=129*`)
	u.hears(a, "X-RateLimit-Remaining", "0")
	u.hears(a, "Varco-Problem", "")

	for name := range u.passes("GET /unlimited", "").header {
		if strings.Contains(name, "Ratelimit") {
			u.Errorf("a request that met no limit got %s", name)
		}
	}
}

func paymentRequired(u user) {
	a := u.passes("GET /report.html", "", "X-Api-Key: one")
	u.hearsIfAllowed(a, "x-ratelimit-remaining-requests", "0")
	u.hearsIfAllowed(a, "x-ratelimit-reset-requests", "720h0m0s")
	u.hearsIfAllowed(a, "x-ratelimit-limit-tokens", "9000")

	a, p := u.refused(402, "GET /report.html", "", "X-Api-Key: one", "X-Api-Key: fresh")
	if p.Detail != "Top up." {
		u.Errorf("got %s", a.body)
	}
	u.hears(a, "Retry-After", "259*")
	u.hears(a, "RateLimit", `"plan";r=0;*`)
	u.hears(a, "x-ratelimit-remaining-tokens", "9000")
	u.passes("GET /report.html", "", "X-Api-Key: two")
}

func bannedWith403(u user) {
	u.passes("GET /guarded", "")
	a, _ := u.refused(403, "GET /guarded", "")
	u.hears(a, "Retry-After", "86400")
}

func hiddenLimit(u user) {
	allowed := u.passes("GET /quiet", "")
	denied, _ := u.refused(429, "GET /quiet", "")
	if all := fmt.Sprint(allowed, denied); strings.Contains(all, "secret") || strings.Contains(all, "Ratelimit") {
		u.Errorf("the limit shows: %s", all)
	}
}

// bodies includes one above what Varco would read, and what nginx allows by default.
func bodies(u user) {
	u.hearsIfAllowed(u.passes("POST /upload", "name=ada"), "X-RateLimit-Remaining", "999")
	u.hearsIfAllowed(u.passes("PUT /upload", strings.Repeat("x", 2<<20), "Expect: 100-continue"), "X-RateLimit-Remaining", "998")
	webSocket := []string{"Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: c2l4dGVlbiBieXRlcyBvaw=="}
	u.hearsIfAllowed(u.passes("GET /upload", "", webSocket...), "X-RateLimit-Remaining", "997")
	u.refused(429, "POST /closed", "name=ada")
}

// oddHeaders are refused by Varco or by the gateway, but never pass for an outage.
func oddHeaders(u user) {
	padding := func(lines, size int) (headers []string) {
		for i := range lines {
			headers = append(headers, fmt.Sprintf("X-Pad-%d: %s", i, strings.Repeat("p", size)))
		}
		return headers
	}
	u.refused(429, "GET /closed", "", padding(2, 7000)...)
	u.refused(431, "GET /closed", "", padding(3, 7000)...)
	for _, headers := range [][]string{
		{"X-Api-Key: \xff\xfe"}, {"X-Api-Key: " + strings.Repeat("k", 9000)}, {"Authorization: Bearer " + strings.Repeat("a.", 3000)},
		{"X-Odd: a\x01b"}, {"X-Odd(name): 1"}, {"Content-Type: a/b", "Content-Type: c/d"}, {"Trailer: Content-Length"},
		{"Upgrade: \xff", "Connection: upgrade"}, {"Expect: 100-continue"}, padding(900, 1), padding(60, 7000),
	} {
		if a := u.send("GET /closed", "", headers...); a.status < 400 || a.status >= 500 {
			u.Errorf("%.60q got %d %.100s", headers[0], a.status, a.body)
		}
	}
	u.passes("GET /report.html", "", "X-Api-Key: buried")
	u.refused(402, "GET /report.html", "", append(padding(300, 1), "X-Api-Key: buried")...)
	// No node was taken for dead.
	u.hearsIfAllowed(u.passes("GET /count", ""), "X-RateLimit-Remaining", "999")
	u.refused(429, "GET /closed", "")
}

func keepAlive(u user) {
	before := u.connections()
	for i := range 30 {
		u.hearsIfAllowed(u.passes("POST /count", "a body"), "X-RateLimit-Remaining", strconv.Itoa(999-i))
		u.refused(429, "GET /closed", "")
	}
	// A health check may hold a node's idle connection just when a request needs one.
	if opened := u.connections() - before; before == 0 || opened > 2*int64(len(u.taps)) {
		u.Errorf("60 requests opened %d connections to Varco, after %d", opened, before)
	}
}

// manyAtOnce would show a gateway that fails open when it is merely busy.
func manyAtOnce(u user) {
	var all sync.WaitGroup
	for range 32 {
		all.Go(func() {
			a, err := exchange(nil, u.addr, u.host(), "GET /closed", "")
			if err != nil || a.status != http.StatusTooManyRequests {
				u.Errorf("got %d %v", a.status, err)
			}
		})
	}
	all.Wait()
}

func leakyBucket(u user) {
	start := time.Now()
	u.passes("GET /smooth", "")
	u.passes("GET /smooth", "")
	// The clocks of two processes may differ a little.
	if took := time.Since(start); took < 490*time.Millisecond {
		u.Errorf("two requests at 2/s passed within %v", took)
	}
}

// oneNodeDown asks often enough to meet the dead node's turn, whatever the order.
func oneNodeDown(u user) {
	for range 6 {
		u.refused(429, "POST /closed", "a body")
	}
	proc.Eventually(u, "the survivors to count", func() error {
		a := u.send("POST /count", "a body")
		if a.body != echo("POST", "/count", "a body") || a.header.Get("RateLimit") == "" && u.kind != "traefik" {
			return fmt.Errorf("got %d %v", a.status, a.header)
		}
		return nil
	})
}

func allNodesDown(u user) {
	for range 4 {
		u.hears(u.passes("POST /closed?a=b", "a body"), "RateLimit", "")
	}
}
