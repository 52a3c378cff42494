package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

const syncPath = "/v1/admin/override/sync"

func TestOverridesAreSyncedOverHTTP(t *testing.T) {
	a := start(t)
	const file = "\ufeffTenant;Rate;Expires\r\nacme;50.000/day;01/02/2099\r\nglobex;5/day;\r\n"
	a.post(syncPath+"?limit=plan", file, 400, `"field":"file"`, "line 2: expires: say whether the day or the month is first")
	a.post(syncPath+"?limit=plan&dates=dmy&timezone=Europe/Rome&dry_run=true", file, 200, `"added":2`, `"dry_run":true`, "2099-01-31T23:00:00Z")
	a.post("/v1/admin/override/list", "{}", 200, `"overrides":[]`)
	a.post(syncPath+"?limit=plan&dates=dmy", file, 200, `"added":2`, `"line":3`)
	a.post("/v1/check", `{"attributes": {"tenant": "acme"}}`, 200, `"limit":50000`)

	a.post(syncPath+"?limit=plan&prune=true", "", 400, "file: is empty")
	a.post(syncPath+"?limit=plan&prune=true", "tenant,rate\n", 409, "would remove 2 of the 2")
	a.post(syncPath+"?limit=plan&prune=true", "user,rate\nada,5/s\n", 400, `unknown column \"user\"`)
	a.post(syncPath+"?limit=plan", "tenant,rate\nnew,5/s\nac*,5/s\n", 400, "line 3: attributes.tenant: is a pattern")
	a.post(syncPath+"?limit=login", "ip,block\n203.0.113.0/24,true\n", 400, "line 2: attributes.ip:", "counts single addresses")
	a.post(syncPath+"?limit=streams", "key,burst\nk,5\n", 400, "line 2: burst: is for token and leaky buckets")
	a.post(syncPath+"?limit=plam", file, 400, `"field":"limit"`, "did you mean")
	a.post(syncPath, file, 400, "limit: is required")
	a.post(syncPath+"?limit=plan&prune=true", `{"tenant": "globex", "rate": "5/day"}`, 200, `"removed":1`, `"unchanged":1`)
	a.post("/v1/check", `{"attributes": {"tenant": "acme"}}`, 402, `"limit":1,`) // What it used stays used.
}

func TestOverridesAreListedInPages(t *testing.T) {
	a := start(t)
	for _, limit := range [][2]string{{"plan", "tenant"}, {"calls", "key"}} {
		a.post(syncPath+"?limit="+limit[0], limit[1]+",rate\na,5/s\nb,5/s\nc,5/s\n", 200)
	}
	var limits []string
	for token, pages := "", 0; token != "" || pages == 0; pages++ {
		var page struct {
			Overrides []struct{ Limit string }
			Next      string `json:"next_page_token"`
		}
		if err := json.Unmarshal([]byte(a.post("/v1/admin/override/list", fmt.Sprintf(`{"page_size": 2, "page_token": %q}`, token), 200)), &page); err != nil || pages == 3 {
			t.Fatal(pages, err)
		}
		for _, o := range page.Overrides {
			limits = append(limits, o.Limit)
		}
		token = page.Next
	}
	if got := strings.Join(limits, " "); got != "calls calls calls plan plan plan" {
		t.Errorf("listed %s", got)
	}
	if all := must(varcov1.NewAdminClient(a.conn).ListOverrides(t.Context(), &varcov1.ListOverridesRequest{})); len(all.Overrides) != 6 || all.NextPageToken != "" {
		t.Errorf("without a page size: %v", all)
	}
	a.post("/v1/admin/override/list", `{"page_token": "2"}`, 400, `"field":"page_token"`)
}

func TestManySubjectsAreRefusedWhereOneIsMeant(t *testing.T) {
	a := start(t)
	for route, rest := range map[string]string{
		"override/set": `, "block": true`, "override/delete": "", "bucket/grant": `, "id": "g", "units": 1`, "bucket/reset": "", "bucket/get": "", "bucket/replica": "",
	} {
		a.post("/v1/admin/"+route, `{"limit": "login", "attributes": {"ip": "203.0.113.0/24"}`+rest+"}", 400, `"field":"attributes.ip"`, "variants:")
		a.post("/v1/admin/"+route, `{"limit": "calls", "attributes": {"key": "a,b"}`+rest+"}", 400, `"field":"attributes.key"`, "is a list")
	}
}

func TestABlockSaysWhenItEnds(t *testing.T) {
	a := start(t)
	const subject, check = `{"limit": "login", "attributes": {"ip": "203.0.113.7"}, "block": true`, `{"attributes": {"ip": "203.0.113.7"}}`
	a.post("/v1/admin/override/set", subject+`, "expires_at": "`+time.Now().Add(900*time.Second).Format(time.RFC3339Nano)+`"}`, 200)
	told := []string{`"reason":"exhausted","subreason":"blocked"`, "Access is blocked for now.", "Retry-After: "}
	a.post("/v1/check", check, 429, told...)
	a.do("GET /v1/auth", "", http.Header{"X-Forwarded-For": {"203.0.113.7"}}, 429, told...)
	d := must(varcov1.NewLimiterClient(a.conn).Check(t.Context(), &varcov1.CheckRequest{Attributes: map[string]string{"ip": "203.0.113.7"}}))
	if d.Subreason != "blocked" || d.RetryAfterMs < 800_000 || d.RetryAfterMs > 900_000 {
		t.Errorf("over gRPC: %v", d)
	}
	a.post("/v1/admin/override/set", subject+"}", 200)
	a.post("/v1/check", check, 429, `"reason":"too_large","subreason":"blocked"`, `"retry_after_ms":0`)
}

func TestEnvoyIsToldOfABlock(t *testing.T) {
	a := start(t)
	a.post("/v1/admin/override/set", `{"limit": "calls", "attributes": {"key": "k"}, "block": true, "expires_at": "`+
		time.Now().Add(900*time.Second).Format(time.RFC3339Nano)+`"}`, 200)
	descriptor := &common.RateLimitDescriptor{Entries: []*common.RateLimitDescriptor_Entry{{Key: "key", Value: "k"}}}
	answer := must(rls.NewRateLimitServiceClient(a.conn).ShouldRateLimit(t.Context(), &rls.RateLimitRequest{
		Domain: "d", Descriptors: []*common.RateLimitDescriptor{descriptor},
	}))
	retry := slices.ContainsFunc(answer.ResponseHeadersToAdd, func(h *core.HeaderValue) bool { return strings.EqualFold(h.Key, "Retry-After") })
	if !retry || !strings.Contains(string(answer.RawBody), `"subreason":"blocked"`) || answer.Statuses[0].DurationUntilReset.GetSeconds() < 800 {
		t.Errorf("got %v", answer)
	}
}

func TestAConfinedTokenSyncsAndListsOnlyItsOwnLimits(t *testing.T) {
	a := start(t)
	a.SetAdminTokens([]string{"admin"})
	as := func(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }
	var created struct{ Token string }
	answer := a.do("POST /v1/admin/token/create", `{"name": "desk", "rights": ["read", "support"], "limits": ["pl*"]}`, as("admin"), 200)
	if err := json.Unmarshal([]byte(answer), &created); err != nil {
		t.Fatal(err)
	}
	a.do("POST "+syncPath+"?limit=calls", "key,rate\nk,5/s\n", as("admin"), 200)
	a.do("POST "+syncPath+"?limit=calls&dry_run=true", "key,rate\nk,6/s\n", as(created.Token), 403)
	a.do("POST "+syncPath+"?limit=plan", "tenant,rate\nt,5/s\n", as(created.Token), 200)
	a.do("POST /v1/admin/override/list", `{"page_size": 1}`, as(created.Token), 200, `"limit":"plan"`, `"next_page_token":""`)
}

func startUnder(t *testing.T, policy string) *api {
	return startWith(t, func(cfg *node.Config) { cfg.Policy = []byte(policy) })
}

func TestAChangeForOneSubjectDoesNotReachEveryone(t *testing.T) {
	a := startUnder(t, `limits:
  - {name: all, rate: 100/day, variants: [{name: pro, match: {plan: pro}, rate: 200/day}]}
  - {name: export, match: {path: /export}, rate: 100/day}
  - {name: each, per: user, rate: 100/day}`)
	change := func(route, limit, attributes, rest string, status int, texts ...string) {
		t.Helper()
		a.post("/v1/admin/"+route, fmt.Sprintf(`{"limit": %q, "attributes": {%s}%s}`, limit, attributes, rest), status, texts...)
	}
	const ada, whole = `"user": "ada"`, `"user": "ada", "ip": "203.0.113.7"`
	const block, rate, grant = `, "block": true`, `, "rate": "50/day"`, `, "id": "g", "units": 5`
	for _, c := range [][4]string{
		{"override/set", "all", ada, block},
		{"override/set", "all", whole, block},
		{"override/set", "all", `"plan": "pro"`, block},
		{"override/set", "export", ada + `, "path": "/export"`, block},
		{"override/set", "all", ada, rate},
		{"override/set", "all", whole, rate},
		{"override/delete", "all", ada, ""},
		{"bucket/reset", "all", ada, ""},
		{"bucket/grant", "all", ada, grant},
	} {
		change(c[0], c[1], c[2], c[3], 400, `"field":"attributes"`, "one bucket for everyone")
	}
	a.post("/v1/check", `{"attributes": {"user": "bob", "path": "/export"}}`, 200)

	for _, c := range [][4]string{
		{"bucket/get", "all", ada, ""},
		{"bucket/reset", "all", whole, ""},
		{"bucket/grant", "all", whole, grant},
		{"bucket/reset", "all", `"plan": "pro"`, ""},
		{"bucket/reset", "export", `"path": "/export"`, ""},
		{"override/set", "export", ada + `, "path": "/export"`, rate},
		{"override/set", "each", whole, block},
		{"override/set", "all", "", block},
	} {
		change(c[0], c[1], c[2], c[3], 200)
	}
	a.post("/v1/check", `{"attributes": {"user": "bob"}}`, 429)
}

func TestARowNamesTheSubjectThatASingleCallDoes(t *testing.T) {
	a := startUnder(t, `limits: [{name: place, per: country|town, rate: 1/day}]`)
	a.post(syncPath+"?limit=place", "town,rate\nOslo,50/day\n", 200, `"added":1`)
	a.post("/v1/check", `{"attributes": {"town": "Oslo"}}`, 200, `"limit":50,`)
}
