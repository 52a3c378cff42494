package server_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/api/server"
	"github.com/varco-limiter/varco/api/varcov1"
)

const withBudgets = `forward_auth: {openai_headers: true}
limits:
  - name: budget
    per: tenant
    currency: USD
    rate: 50.00/300d
    allowance: 0
    prices: {input_tokens: 3.00/1000000, output_tokens: 15.00/1000000}
    usage: {keep: 400d}
  - {name: theirs, per: key, rate: 9/hour, usage: {keep: 400d}}`

func TestEveryWayInCountsBillionths(t *testing.T) {
	a := startUnder(t, withBudgets)
	const million = `{"attributes": {"tenant": "acme"}, "units": {"input_tokens": 1000000}}`
	a.post("/v1/check", million, 200, `"limit":50000000000,"remaining":47000000000`, `"currency":"USD","amount":3000000000`,
		`"budget";q=50000000000;w=25920000;varco-unit="nano-USD"`)
	a.post("/v1/charge", `{"attributes": {"tenant": "acme"}, "units": {"input_tokens": -1000000}}`, 200, `"remaining":50000000000`, `"amount":-3000000000`)
	a.post("/v1/check", `{"attributes": {"tenant": "acme"}, "units": {"input_tokens": 999999999999999}}`, 400, "999999.999999999 USD")

	c := must(client.New(client.Config{Addrs: []string{a.ports.GRPC()}, Timeout: time.Minute}))
	defer c.Close()
	request := client.Request{Attributes: []client.Attribute{{Name: "tenant", Value: "acme"}}, Units: []client.Amount{{Unit: "output_tokens", Count: 1000}}}
	d := must(c.Reserve(t.Context(), request, time.Minute))
	if l := d.Limits[0]; l.Currency != "USD" || l.Amount != 15_000_000 || len(d.UnknownUnits) > 0 {
		t.Errorf("the Go client got %+v", d)
	}
	settle := `{"reservation": "` + string(d.Reservation) + `", "units": `
	a.post("/v1/settle", settle+`{"output_tokns": 1}}`, 400, `\"output_tokens\", is left out`)
	a.post("/v1/settle", settle+`{"output_tokens": 1}}`, 200, `"changed":true`)
}

func TestAConfinedTokenReadsOnlyItsOwnUsage(t *testing.T) {
	if testing.Short() {
		t.Skip("-short starts a node only for the main test of each feature")
	}
	a := startUnder(t, withBudgets).behind(server.Options{AdminTokens: []string{adminToken}, APITokens: []string{apiToken}})
	billing := a.token("billing", "read", "budget", "their")
	a.as(billing, "usage", `{"limit": "budget"}`, 200, `"per":["tenant"]`)
	a.as(billing, "usage", `{"limit": "theirs"}`, 403)
	a.as(billing, "usage", `{}`, 400)
	if answer := a.as(billing, "usage", `{"limit": "their"}`, 400); strings.Contains(answer, "theirs") {
		t.Errorf("a confined token got %s", answer)
	}
}

func TestUsageIsPagedByTokensOfItsOwnRequest(t *testing.T) {
	if testing.Short() {
		t.Skip("-short starts a node only for the main test of each feature")
	}
	a := startUnder(t, withBudgets)
	tenants := []string{"a", "b", "c"}
	for _, tenant := range tenants {
		a.post("/v1/check", `{"attributes": {"tenant": "`+tenant+`"}, "units": {"input_tokens": 1}}`, 200)
	}
	var got []string
	request := &varcov1.ListUsageRequest{Limit: "budget", PageSize: 2}
	first := must(varcov1.NewUsageClient(a.conn).ListUsage(t.Context(), request))
	request.PageToken = first.NextPageToken
	second := must(varcov1.NewUsageClient(a.conn).ListUsage(t.Context(), request))
	for _, row := range slices.Concat(first.Rows, second.Rows) {
		if row.Used == 3000 && row.Currency == "USD" {
			got = append(got, row.Attributes["tenant"])
		}
	}
	if slices.Sort(got); !slices.Equal(got, tenants) || len(first.Rows) != 2 || second.NextPageToken != "" {
		t.Errorf("the pages are %v and %v", first, second)
	}
	a.post("/v1/admin/usage", `{"limit": "theirs", "page_token": "`+first.NextPageToken+`"}`, 400, "the same request")
	a.post("/v1/admin/usage", `{"limit": "budget", "page_token": "?"}`, 400, "page_token")
}
