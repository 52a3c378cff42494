package server_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/node"
)

func TestTheConsoleHelpsWithWhatADeskTypes(t *testing.T) {
	skipPagesIfShort(t)
	v := startConsole(t, `limits:
  - {name: plan, per: tenant, rate: 100/day}
  - {name: budget, per: tenant, algorithm: fixed_window, currency: EUR, rate: 50.00/month, cost: 0.25}
  - {name: provider, rate: 9/day, fair: {by: tenant}, variants: [{name: pro, match: {tier: pro}, weight: 3, priority: 1}]}
`).visitor()

	again := []string{"write NAME=VALUE", "The limits count by", "Look up</button>"}
	v.submit("subject", url.Values{"q": {"sk-bare-secret"}}, http.StatusBadRequest, again...)
	v.lacks("sk-bare-secret")
	v.open("subject?q=acme", http.StatusBadRequest, again...)

	review := func(do, limit, field, typed string, status int, want string) {
		t.Helper()
		form := url.Values{"step": {"review"}, "note": {"ticket"}, field: {typed}}
		v.submit("change?q=tenant%3Dacme&do="+do+"&limit="+limit, form, status, want)
	}
	review("grant", "plan", "amount", "1,500,000", http.StatusOK, "a credit of 1,500,000 under")
	review("override", "plan", "rate", "20,000/day", http.StatusOK, "20000/day")
	review("override", "plan", "burst", "20,000", http.StatusOK, "burst 20000")
	review("grant", "plan", "amount", "1,5", http.StatusBadRequest, "not a whole number")
	review("grant", "budget", "amount", "1,500", http.StatusBadRequest, "thousands or decimals")

	v.open("limit?name=provider", http.StatusOK, "weight 3, priority 1")
}

func TestChangesDoNotPushADenialOffASubjectsPage(t *testing.T) {
	skipPagesIfShort(t)
	a := startConsole(t, "parts: {shop: {match: {}}}\nlimits: [{name: plan, per: tenant, rate: 0/day}]", consoleAdmin)
	a.do("POST /v1/check", `{"attributes": {"tenant": "acme"}}`, nil, http.StatusTooManyRequests)
	for i := range 9 {
		a.asAdmin("admin/override/set", fmt.Sprintf(`{"limit": "plan", "attributes": {"tenant": "acme"}, "rate": "%d/day"}`, i+1))
	}
	a.asAdmin("admin/policy/apply", `{"part": "shop", "source": "limits: [{name: cart, per: tenant, rate: 5/day}]"}`)

	v := a.visitor(consoleAdmin)
	v.await("subject?q=tenant%3Dacme", "<b>plan denied 1 check</b>")
	v.expect(http.StatusOK, []string{"more, from earlier", "policy apply</b> <code>shop</code>"})
}

func TestTheConsoleDoesNotCallARegionWithoutAPolicyHealthy(t *testing.T) {
	skipPagesIfShort(t)
	v := launchServing(t, server.Options{}, func(cfg *node.Config) { cfg.Policy = nil }).visitor()
	v.await("", "No policy yet")
	v.lacks("Healthy")
}
