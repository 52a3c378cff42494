package httpapi_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/node"
)

// No limit here refills by a unit while a test runs.
const describedPolicy = `
forward_auth: {openai_headers: true}
limits:
  - {name: calls, per: key, rate: 100/day, caller_rate: true, variants: [{name: staff, match: {key: staff}, rate: unlimited}]}
  - {name: tokens, per: key, rate: 100/30d, unit: tokens}
  - {name: streams, per: key, algorithm: concurrency, max: 9, shadow: true, hidden: true}
  - {name: month, per: key, rate: 100/month, algorithm: fixed_window}
  - {name: busy, match: {path: /busy}, rate: 1/day}
  - {name: slot, match: {path: /slot}, algorithm: concurrency, max: 1}
  - {name: hot, match: {path: /hot}, rate: 1000/30d, allowance: 100}
  - {name: paid, match: {path: /paid}, rate: 0/day, status: 402}
  - {name: moving, match: {path: /moving}, rate: 100/day, adaptive: {min: 50/day, max: 200/day}}
  - {name: open, match: {path: /open}, rate: 100/30d, unit: tokens}
`

// described is a real node beside the document that it serves.
type described struct {
	*testing.T
	server *server.Server
	node   *node.Node
	url    string
	client *http.Client
	doc    *openapi3.T
	// seen has the "PATH STATUS" of each answer, and the "PATH FIELD" of each request.
	seen map[string]bool
	// accepted has, for each path that takes one, a body that got 200.
	accepted map[string]string
}

func (d *described) check(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

// send checks a request and its answer against the document. The schema must refuse
// just the bodies that the server does.
func (d *described) send(path, body string, status int, header ...string) (answer []byte) {
	d.Helper()
	described, tail, _ := strings.Cut(path, "{path}")
	if tail != "" {
		described, path = described+"{path}", described+tail
	}
	described, _, _ = strings.Cut(described, "?")
	route := &routers.Route{Spec: d.doc, Path: described, PathItem: d.doc.Paths.Value(described)}
	for route.Method, route.Operation = range route.PathItem.Operations() {
		break
	}
	request, err := http.NewRequest(route.Method, d.url+path, strings.NewReader(body))
	d.check(err)
	request.Header.Set("Content-Type", "application/json")
	if body := route.Operation.RequestBody; body != nil && body.Value.Content.Get("application/json") == nil {
		request.Header.Set("Content-Type", "application/octet-stream")
	}
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	input := &openapi3filter.RequestValidationInput{
		Request: request, Route: route, PathParams: map[string]string{"path": tail},
		Options: &openapi3filter.Options{SkipSettingDefaults: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc},
	}
	if err := openapi3filter.ValidateRequest(d.Context(), input); (err != nil) != (status == http.StatusBadRequest) {
		d.Errorf("%s %s gets %d, and the schema says: %v", path, body, status, err)
	}
	response, err := d.client.Do(request)
	d.check(err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	d.check(err)
	listed := route.Operation.Responses.Status(status)
	if response.StatusCode != status || listed == nil {
		d.Fatalf("%s %s: got %s %s, want %d, which the document must list", path, body, response.Status, answer, status)
	}
	output := &openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: status, Header: response.Header}
	if err := openapi3filter.ValidateResponse(d.Context(), output.SetBodyBytes(answer)); err != nil || len(answer) > 0 && listed.Value.Content == nil {
		d.Errorf("%s %s: got %s: %v", path, body, answer, err)
	}
	known := append(slices.Collect(maps.Keys(listed.Value.Headers)), "Date", "Content-Type", "Content-Length")
	for name := range response.Header {
		if !slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) }) {
			d.Errorf("%s: the header %s of a %d is not described", path, name, status)
		}
	}
	var fields map[string]any
	if json.Unmarshal([]byte(body), &fields) == nil && status != http.StatusBadRequest {
		for name := range fields {
			d.seen[described+" "+name] = true
		}
	}
	if status == http.StatusOK && body != "" {
		d.accepted[path] = body
	}
	d.seen[described+" "+strconv.Itoa(status)] = true
	return answer
}

func startDescribed(t *testing.T, adjust func(*node.Config)) (*described, *node.Node) {
	d, loopback := &described{T: t, client: &http.Client{Transport: new(http.Transport), Timeout: time.Minute}, seen: map[string]bool{}, accepted: map[string]string{}}, netip.MustParseAddr("127.0.0.1")
	ports, err := server.Listen(loopback, 0, 0)
	d.check(err)
	cfg := node.Config{
		Name: "a", Region: "test", Bind: loopback, DataDir: t.TempDir(), Policy: []byte(describedPolicy),
		Logger: slog.New(slog.DiscardHandler), PeerTimeout: time.Second,
	}
	adjust(&cfg)
	n, err := node.Start(cfg)
	d.check(err)
	s := server.Start(ports, n, server.Options{})
	t.Cleanup(func() {
		d.client.CloseIdleConnections()
		s.Shutdown(context.Background())
		n.Kill()
	})
	d.server, d.node, d.url = s, n, "http://"+ports.HTTP()
	response, err := d.client.Get(d.url + "/openapi.json")
	d.check(err)
	defer response.Body.Close()
	d.doc, err = openapi3.NewLoader().LoadFromIoReader(response.Body)
	d.check(err)
	return d, n
}

// fillingDisk fails every write once it is full.
type fillingDisk struct{ full atomic.Bool }

func (d *fillingDisk) BeforeWrite() error {
	if d.full.Load() {
		return syscall.ENOSPC
	}
	return nil
}

func startReady(t *testing.T, adjust func(*node.Config)) *described {
	d, n := startDescribed(t, adjust)
	for deadline := time.Now().Add(time.Minute); n.Ready() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(n.Ready())
		}
	}
	return d
}

func TestAFieldInTheQueryIsRefused(t *testing.T) {
	d := startReady(t, func(*node.Config) {})
	for query, status := range map[string]int{"?revision=1": http.StatusBadRequest, "?cache=1": http.StatusOK} {
		response, err := d.client.Post(d.url+"/v1/admin/policy/get"+query, "application/json", strings.NewReader("{}"))
		d.check(err)
		d.check(response.Body.Close())
		if response.StatusCode != status {
			t.Errorf("%s: got %s", query, response.Status)
		}
	}
}

func TestOpenAPIDescribesWhatANodeDoes(t *testing.T) {
	d := startReady(t, func(*node.Config) {})
	const (
		incoming = `"incoming": {"peer": "203.0.113.7", "method": "GET", "path": "/", "host": "shop.test", "headers": [{"name": "a", "value": "b"}]}`
		check    = `"attributes": {"key": "k", "n": 1.5, "b": true}, "cost": 2, "units": {"tokens": 3}, "rates": {"calls": "99/day"}, ` + incoming
		calls    = `"limit": "calls", "attributes": {"key": "k"}`
		expiry   = `"expires_at": "2099-01-31T00:00:00Z"`
	)
	d.send("/v1/check", `{"attributes": {"key": "staff", "path": "/busy"}}`, 200)
	var last struct{ Reservation, Subject string }
	for _, path := range []string{"/v1/check", "/v1/limits", "/v1/charge", "/v1/reserve"} {
		d.send(path, "{"+check+"}", 200)
		for _, bad := range []string{`{"cost": 1.5}`, `{"cost": 1000000000000000}`, `{"attributes": {"a": null}}`, `{"ttl_ms": 0}`, `{"other": 1}`} {
			d.send(path, bad, 400)
		}
	}
	for _, path := range []string{"/v1/check", "/v1/reserve"} {
		d.send(path, `{"attributes": {"path": "/busy"}}`, 429)
		d.send(path, `{"attributes": {"path": "/paid"}}`, 402)
		d.send(path, `{"cost": -1}`, 400)
	}
	for _, path := range []string{"/v1/check", "/v1/reserve"} {
		d.send(path, `{"wait_ms": 300000}`, 200)
		d.send(path, `{"wait_ms": 300001}`, 400)
	}
	d.send("/v1/charge", `{"wait_ms": 1}`, 400)
	d.send("/v1/limits", `{"wait_ms": 1}`, 400)
	d.send("/v1/blocks/take", `{"blocks": [{"check": {"wait_ms": 1}, "checks": 10}]}`, 400)
	d.send("/v1/reserve", `{"attributes": {"path": "/slot"}}`, 200)
	d.send("/v1/reserve", `{"attributes": {"path": "/slot"}, "wait_ms": 1}`, 429)
	d.send("/v1/limits", `{"attributes": {"path": "/busy"}}`, 200)
	d.send("/v1/charge", `{"attributes": {"key": "k"}, "cost": -1, "units": {"tokens": -1}}`, 200)
	d.send("/v1/charge", `{"attributes": {"key": "k"}, "id": "call-1"}`, 200)
	d.send("/v1/charge", `{"id": ""}`, 400)
	d.send("/v1/charge", `{"id": "`+strings.Repeat("x", 257)+`"}`, 400)
	held := startReady(t, func(cfg *node.Config) { cfg.HoldUpgrade = true })
	held.seen = d.seen
	held.send("/v1/charge", `{"attributes": {"key": "k"}, "id": "call-1"}`, 409)
	disk := new(fillingDisk)
	full := startReady(t, func(cfg *node.Config) { cfg.Disk = disk })
	full.seen = d.seen
	full.send("/v1/charge", `{"attributes": {"key": "k"}}`, 200)
	disk.full.Store(true)
	full.send("/v1/charge", `{"attributes": {"key": "k"}, "cost": -1}`, 500)
	d.send("/v1/check/batch", `{"checks": [{`+check+`}, {"attributes": {"path": "/paid"}}]}`, 200)
	d.send("/v1/check/batch", `{}`, 400)
	d.check(json.Unmarshal(d.send("/v1/reserve", "{"+check+`, "ttl_ms": 86400000}`, 200), &last))
	d.send("/v1/extend", `{"reservation": "`+last.Reservation+`", "ttl_ms": 60000}`, 200)
	d.send("/v1/settle", `{"reservation": "`+last.Reservation+`", "units": {"tokens": 2}}`, 200)
	d.send("/v1/heartbeat", "", 200)
	d.send("/v1/blocks/take", `{"blocks": [{"check": {"attributes": {"path": "/hot"}}, "checks": 20}, {"check": {}, "checks": 0}]}`, 200)
	d.send("/v1/blocks/take", `{"blocks": [{}]}`, 400)
	d.send("/v1/blocks/return", `{"blocks": []}`, 200)
	d.send("/v1/blocks/return", `{"blocks": [{}]}`, 400)
	d.send("/v1/extend", `{}`, 400)
	d.send("/v1/settle", `{}`, 400)

	for path, status := range map[string]int{"/open": 200, "/busy": 429, "/paid": 402} {
		d.send("/v1/auth", "", status, "X-Forwarded-Uri", path)
		d.send("/v1/auth/{path}"+path[1:], "", status)
		d.send("/v1/auth/envoy/{path}"+path[1:], "", status)
		d.send("/v1/auth/nginx", "", map[bool]int{true: 200, false: 403}[status == 200], "X-Forwarded-Uri", path)
	}

	// Each Admin method needs calls of admin that, between them, send every field of its request.
	// One that changes something must add an entry to the audit trail.
	trail := watchAudit(d)
	admin := func(path, body string) []byte {
		defer trail.after("/v1/admin/" + path)
		d.send("/v1/admin/"+path, `{"other": 1}`, 400)
		return d.send("/v1/admin/"+path, body, 200)
	}
	admin("bucket/reset", "{"+calls+`, "note": "n"}`)
	admin("bucket/grant", "{"+calls+`, "id": "a", "units": 5, `+expiry+"}")
	admin("bucket/grant", "{"+calls+`, "id": "b", "units": 5, "expires_at": null, "note": "n"}`)
	admin("bucket/revoke", "{"+calls+`, "id": "b", "note": "n"}`)
	admin("override/set", `{"limit": "streams", "attributes": {"key": "k"}, "max": 3, "block": true}`)
	admin("override/set", `{"limit": "month", "attributes": {"key": "k"}, "starts_on": 31}`)
	d.check(json.Unmarshal(admin("override/set", "{"+calls+`, "rate": "5/s", "burst": 7, "note": "n", `+expiry+"}"), &last))
	admin("bucket/get", "{"+calls+`, "note": "n"}`)
	admin("override/set", "{"+calls+`, "block": true}`)
	admin("override/list", `{"limit": "calls", "page_size": 1, "page_token": ""}`)
	admin("override/delete", "{"+calls+`, "only": "block", "note": "n"}`)
	admin("override/delete", `{"limit": "calls", "subject": "`+last.Subject+`"}`)
	d.send("/v1/admin/override/delete", "{"+calls+"}", 404)
	d.send("/v1/admin/override/sync?limit=calls&prune=true&force=true&dry_run=false&ignore=owner&dates=dmy&timezone=UTC", "key,rate\nk,5/s\n", 200)
	trail.after("/v1/admin/override/sync")
	d.send("/v1/admin/override/sync?limit=calls&prune=maybe", "key,rate\nk,5/s\n", 400)
	admin("bucket/replica", "{"+calls+`, "note": "n"}`)
	admin("status", "{}")
	admin("token/create", `{"name": "desk", "rights": ["read"], "limits": ["calls*"], `+expiry+"}")
	admin("token/list", "{}")
	admin("token/revoke", `{"name": "desk"}`)
	var probe struct{ Mark string }
	d.check(json.Unmarshal(admin("probe/open", "{}"), &probe))
	d.send("/v1/check", `{"attributes": {"key": "k", "path": "/?`+probe.Mark+`"}, "units": {"tokns": 1}}`, 200)
	admin("probe/close", `{"mark": "`+probe.Mark+`"}`)
	admin("traffic", `{"limit": "calls", "subjects": 3}`)
	admin("adaptive/freeze", `{"limit": "moving", "at_policy_rate": true}`)
	admin("adaptive/list", `{"limit": "moving"}`)
	admin("adaptive/resume", `{"limit": "moving"}`)
	admin("policy/apply", `{"source": `+strconv.Quote(describedPolicy+"  - {name: more, match: {path: /more}, rate: 1/s}")+`, "note": "n", "force": false}`)
	admin("policy/rollback", `{"revision": 1}`)
	admin("policy/get", `{"revision": 1, "region": ""}`)
	admin("policy/history", "{}")
	admin("policy/apply", `{"source": `+strconv.Quote(describedPolicy+"parts: {pay: {match: {service: pay}}}")+`}`)
	admin("policy/apply", `{"part": "pay", "source": "limits: []", "if_revision": 0}`)
	admin("policy/apply", `{"part": "pay", "source": "limits: [{name: a, rate: 1/s}]", "if_revision": 1}`)
	admin("policy/rollback", `{"part": "pay"}`)
	admin("policy/get", `{"part": "pay"}`)
	admin("policy/history", `{"part": "pay", "list_parts": true}`)
	const forbidding = `  - {name: login, per: who, rate: 1/day, status: 403, ban: 2d}
  - {name: closed, match: {path: /closed}, rate: 0/day, status: 403}
parts: {pay: {match: {service: pay}}}`
	admin("policy/apply", `{"source": `+strconv.Quote(describedPolicy+forbidding)+`}`)
	d.send("/v1/auth", "", 403, "X-Forwarded-Uri", "/closed")
	d.send("/v1/auth/{path}closed", "", 403)
	d.send("/v1/auth/envoy/{path}closed", "", 403)
	for _, who := range []string{"a", "b"} {
		d.send("/v1/check", `{"attributes": {"who": "`+who+`"}}`, 200)
		d.send("/v1/check", `{"attributes": {"who": "`+who+`"}}`, 403)
		d.send("/v1/reserve", `{"attributes": {"who": "`+who+`"}}`, 403)
	}
	var bans struct {
		Bans []struct{ Subject string }
		Next string `json:"next_page_token"`
	}
	d.check(json.Unmarshal(admin("ban/list", `{"limit": "login", "page_size": 1}`), &bans))
	admin("ban/list", `{"attributes": {"who": "a"}, "page_token": "`+bans.Next+`"}`)
	admin("ban/lift", `{"limit": "login", "subject": "`+bans.Bans[0].Subject+`", "note": "n"}`)
	admin("ban/lift", `{"limit": "login", "attributes": {"who": "c"}}`)
	const priced = "  - {name: budget, per: payer, currency: USD, rate: 5.00/day, prices: {words: 0.01/3}, allowance: 0, usage: {keep: 9d}}"
	admin("policy/apply", `{"source": `+strconv.Quote(describedPolicy+priced)+`}`)
	const budget = `"limit": "budget", "attributes": {"payer": "p"}`
	admin("bucket/grant", "{"+budget+`, "id": "c", "units_text": "12.50"}`)
	admin("override/set", "{"+budget+`, "rate": "8.00/day", "burst_text": "2.50"}`)
	d.send("/v1/check", `{"attributes": {"payer": "p"}, "units": {"words": 1}}`, 200)
	admin("usage", "{"+budget+`, "from": "2020-01", "until": "today", "by": "window", "page_size": 1, "page_token": ""}`)
	snapshot := admin("snapshot/save", `{"allow_stale": true}`)
	d.send("/v1/admin/snapshot/restore?force=true", string(snapshot), 200)
	trail.after("/v1/admin/snapshot/restore")
	d.send("/v1/admin/snapshot/restore?force=maybe", string(snapshot), 400)
	for _, way := range []string{"drain", "remove"} {
		startReady(t, func(cfg *node.Config) { cfg.Name, cfg.Join = way, []string{d.node.GossipAddr()} })
		admin("node/"+way, `{"name": "`+way+`"}`)
	}
	trail.end()
	var page struct {
		Next string `json:"next_page_token"`
	}
	d.check(json.Unmarshal(admin("audit/list", `{"since": "2020-01-01T00:00:00Z", "until": "2099-01-01T00:00:00Z", "page_size": 2}`), &page))
	admin("audit/list", `{"page_token": "`+page.Next+`", "by": "no token", "action": "bucket", `+calls+"}")
	admin("audit/list", `{"subject": "`+last.Subject+`"}`)
	admin("why", `{"at": "now", "timezone": "Europe/Rome", `+calls+"}")
	admin("why", `{"subject": "`+last.Subject+`", "since": "8d", "until": "now"}`)
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/debug/pprof/{path}heap", "/openapi.json"} {
		d.send(path, "", 200)
	}

	// A web page, before and after the node has tokens.
	for _, status := range []int{403, 401} {
		for path, body := range d.accepted {
			d.send(path, body, status, "Origin", "http://example.com")
		}
		d.server.SetAPITokens([]string{"api"})
		d.server.SetAdminTokens([]string{"admin"})
	}

	// Nothing is described that was not seen, but for the 503 of the test below.
	for path, item := range d.doc.Paths.Map() {
		for _, operation := range item.Operations() {
			want := slices.Collect(maps.Keys(operation.Responses.Map()))
			if body := operation.RequestBody; body != nil && body.Value.Content.Get("application/json") != nil {
				want = slices.AppendSeq(want, maps.Keys(body.Value.Content.Get("application/json").Schema.Value.Properties))
			}
			for _, what := range want {
				if what != "503" && what != "default" && !d.seen[path+" "+what] {
					t.Errorf("%s: %s is described, and this test has no case of it", path, what)
				}
			}
		}
	}
}

func TestOpenAPIDescribesANodeThatIsNotReady(t *testing.T) {
	d, _ := startDescribed(t, func(cfg *node.Config) { cfg.Bootstrap = []string{"a", "b", "c"} })
	for path, body := range map[string]string{
		"/readyz": "", "/v1/auth": "", "/v1/auth/nginx": "", "/v1/check": "{}", "/v1/check/batch": `{"checks": [{}]}`,
		"/v1/settle": `{"reservation": "r"}`, "/v1/admin/bucket/get": `{"limit": "busy"}`,
	} {
		d.send(path, body, 503)
	}
}
