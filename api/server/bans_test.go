package server_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/api/varcov1"
)

const withBans = `limits:
  - {name: login, per: ip, rate: 1/hour, status: 403, ban: {for: 2h, factor: 2, max: 24h, forget: 7d}}
  - {name: theirs, per: key, rate: 1/hour, ban: 2h}`

func TestEveryWayInTellsOfABan(t *testing.T) {
	a := startUnder(t, withBans)
	const check = `{"attributes": {"ip": "127.0.0.1"}}`
	attributes := map[string]string{"ip": "127.0.0.1"}
	a.post("/v1/check", check, 200)
	a.post("/v1/check", check, 403, `"reason":"banned"`, `"retry_after_ms":7200000`, "Retry-After: 7200", `"login";r=0;t=7200`)
	a.post("/v1/reserve", check, 403, `"reason":"banned"`)
	a.do("GET /v1/auth", "", http.Header{}, 403, `"reason":"banned"`, "Retry-After: 7")

	const hour = 3_600_000
	d := must(varcov1.NewLimiterClient(a.conn).Check(t.Context(), &varcov1.CheckRequest{Attributes: attributes}))
	if d.Reason != "banned" || d.Status != 403 || d.RetryAfterMs <= hour {
		t.Errorf("gRPC got %v", d)
	}
	descriptor := &commonv3.RateLimitDescriptor{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "ip", Value: "127.0.0.1"}}}
	request := &rls.RateLimitRequest{Domain: "d", Descriptors: []*commonv3.RateLimitDescriptor{descriptor}}
	envoy := must(rls.NewRateLimitServiceClient(a.conn).ShouldRateLimit(t.Context(), request))
	if envoy.OverallCode != rls.RateLimitResponse_OVER_LIMIT || envoy.Statuses[0].DurationUntilReset.AsDuration().Milliseconds() <= hour {
		t.Errorf("Envoy got %v", envoy)
	}
	c := must(client.New(client.Config{Addrs: []string{a.ports.GRPC()}, Timeout: time.Minute}))
	defer c.Close()
	got := must(c.Check(t.Context(), client.Request{Attributes: []client.Attribute{{Name: "ip", Value: "127.0.0.1"}}}))
	if got.Reason != client.Banned || got.Status != 403 || got.RetryAfter <= time.Hour {
		t.Errorf("the Go client got %+v", got)
	}
	a.do("GET /metrics", "", nil, 200, `varco_bans{limit="login"} 1`, `varco_bans_total{limit="login",variant=""} 1`,
		`varco_banned_checks_total{limit="login",variant=""} 6`, `varco_decisions_total{result="banned"} 6`)
}

func TestAConfinedTokenSeesAndLiftsOnlyItsOwnBans(t *testing.T) {
	if testing.Short() {
		t.Skip("-short starts a node only for the main test of each feature")
	}
	a := startUnder(t, withBans).behind(server.Options{AdminTokens: []string{adminToken}, APITokens: []string{apiToken}})
	const subject = `"attributes": {"ip": "192.0.2.1", "key": "k"}`
	a.do("POST /v1/check", "{"+subject+"}", bearer(apiToken), 200)
	a.do("POST /v1/check", "{"+subject+"}", bearer(apiToken), 403)
	a.as(adminToken, "ban/list", "{"+subject+"}", 200, `"whose":"ip=192.0.2.1"`, `"whose":"key=****"`)
	a.as(adminToken, "ban/list", `{"attributes": {"ipp": "192.0.2.1"}}`, 400, "counts per ip")

	desk := a.token("desk", "read,support", "login")
	for _, route := range []string{"ban/list", "traffic"} {
		if answer := a.as(desk, route, "", 200, `"limit":"login"`); strings.Contains(answer, "theirs") {
			t.Errorf("a confined token got %s", answer)
		}
	}
	a.as(desk, "ban/lift", `{"limit": "theirs", `+subject+"}", 403)
	a.as(desk, "ban/lift", `{"limit": "login", "note": "ticket 1", `+subject+"}", 200, `"applied":true`)
	a.as(desk, "ban/list", "", 200, `"bans":[]`)
	a.as(desk, "audit/list", `{"action": "ban"}`, 200, `"action":"ban lift"`, "banned until", "ticket 1")
}
