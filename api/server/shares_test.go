package server_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/api/server"
)

const fairPolicy = `{"source": "limits: [{name: provider, rate: 100/day, fair: {by: tenant}, variants: [{name: big, match: {plan: big}, weight: 3}]}, ` +
	`{name: keyed, match: {path: /keyed}, rate: 9/day, fair: {by: api_key}}]"}`

func TestFairSharesAreShown(t *testing.T) {
	a := start(t)
	a.post("/v1/admin/policy/apply", fairPolicy, 200)
	const greedy = `{"attributes": {"tenant": "greedy", "plan": "big"}, "cost": 40}`
	a.post("/v1/check", greedy, 200)
	a.post("/v1/check", greedy, 200)
	a.post("/v1/limits", `{"attributes": {"tenant": "greedy"}}`, 200, `"allowed":false`)
	a.do("GET /metrics", "", nil, 200, `varco_over_share_checks_total{limit="provider",variant="big"} 0`)
	a.post("/v1/check", `{"attributes": {"tenant": "modest"}}`, 200)
	a.post("/v1/check", `{"attributes": {"path": "/keyed", "api_key": "sk-0123456789abcdef"}}`, 200)
	a.post("/v1/check", `{"attributes": {"tenant": "greedy", "plan": "big"}}`, 429, `"subreason":"over_share"`, "Retry-After: ")

	a.post("/v1/admin/bucket/get", `{"limit": "provider", "attributes": {"tenant": "modest"}}`, 200,
		`"tenants":3`, `"whose":"tenant=greedy"`, `"weight":3`, `"part":0.6`, `"owed":80`, `"whose":"(no tenant)"`, `"own":{`)
	traffic := a.post("/v1/admin/traffic", `{"subjects": 9}`, 200, `"whose":"tenant=modest"`, `"whose":"api_key=****`)
	if strings.Contains(traffic, "0123456789") {
		t.Errorf("a key is shown: %s", traffic)
	}
	gated := a.behind(server.Options{AdminTokens: []string{adminToken}})
	confined := gated.as(gated.token("team", "read", "keyed"), "traffic", `{"subjects": 9}`, 200, "api_key=")
	if strings.Contains(confined, "tenant=") {
		t.Errorf("a confined token sees another limit's tenants: %s", confined)
	}
	a.do("GET /metrics", "", nil, 200, `varco_fair_tenants{limit="provider"} 3`, `varco_over_share_checks_total{limit="provider",variant="big"} 1`)
}
