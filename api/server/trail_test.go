package server_test

import (
	"fmt"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/api/varcov1"
)

const auditPath = "/v1/admin/audit/list"

func TestARefundIsAuditedOverEveryAPI(t *testing.T) {
	a := start(t).behind(server.Options{AdminTokens: []string{adminToken}})
	const key = `{"attributes": {"key": "k"}`
	a.post("/v1/charge", key+`, "cost": 9, "units": {"tokens": 50}}`, 200)
	a.post("/v1/charge", key+`, "cost": -1}`, 401)

	ctx := a.with(adminToken)
	a.do("POST /v1/charge", key+`, "cost": -2, "units": {"tokens": 5}, "id": "order-1"}`, bearer(adminToken), 200)
	must(varcov1.NewLimiterClient(a.conn).Charge(ctx, &varcov1.ChargeRequest{Attributes: map[string]string{"key": "k"}, Cost: new(int64(-3))}))
	must(rls.NewRateLimitServiceClient(a.conn).ShouldRateLimit(ctx, &rls.RateLimitRequest{Domain: "d", Descriptors: []*commonv3.RateLimitDescriptor{
		{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "key", Value: "k"}}, IsNegativeHits: true},
	}}))

	var got []string
	for _, e := range must(varcov1.NewAuditClient(a.conn).ListAudit(ctx, &varcov1.ListAuditRequest{Action: "refund"})).Entries {
		got = append(got, fmt.Sprintf("%s %s: %s (%s)", e.By, e.Limit, e.After, e.Note))
		if !strings.HasPrefix(e.From, "127.0.0.1:") {
			t.Errorf("it came from %q", e.From)
		}
	}
	const want = `(admin token) calls: used 3, remaining 7 (amount 1)
(admin token) calls: used 4, remaining 6 (amount 3)
(admin token) calls: used 7, remaining 3 (amount 2, id order-1)`
	if strings.Join(got, "\n") != want {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), want)
	}
}

func TestABadAuditRequestNamesItsField(t *testing.T) {
	a := start(t)
	for field, body := range map[string]string{
		"page_token": `{"page_token": "17"}`,
		"page_size":  `{"page_size": -1}`,
		"since":      `{"since": "9999-01-01T00:00:00Z"}`,
		"until":      `{"since": "2020-01-02T00:00:00Z", "until": "2020-01-01T00:00:00Z"}`,
		"subject":    `{"subject": "00", "attributes": {"key": "k"}}`,
		"attributes": `{"attributes": {"colour": "red"}}`,
		"by":         `{"by": "` + strings.Repeat("x", 300) + `"}`,
	} {
		a.post(auditPath, body, 400, `"field":"`+field+`"`)
	}
	a.post(auditPath, `{"since": "0001-01-01T00:00:00Z", "page_size": 5000}`, 200, `"by":"(policy file)"`)
}
