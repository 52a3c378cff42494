package cli

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
)

func TestSharesArePrintedWithTheNamedTenantFirst(t *testing.T) {
	own := &varcov1.TenantShare{Tenant: "5b1f09c2aaaaaaaa", Whose: "tenant=\x1b[2J", Weight: 1, Part: 0.25, Owed: 300, CheckRate: 0.2}
	other := &varcov1.TenantShare{Tenant: "a41c77e0aaaaaaaa", Weight: 3, Part: 0.75, Owed: 36200, Held: 4000, CheckRate: 12, DeniedRate: 10.8}
	var got strings.Builder
	printShares(&got, &varcov1.Bucket{Shares: &varcov1.Shares{Tenants: 2, Own: own, Largest: []*varcov1.TenantShare{other, own}}})
	const want = `
HASH      PRIORITY  WEIGHT  SHARE  OWES   HOLDS  CHECKS/S  DENIED/S  TENANT
5b1f09c2  0         1       25.0%  300    0           0.2         0  tenant=\x1b[2J
a41c77e0  0         3       75.0%  36200  4000       12.0      10.8  ?
`
	if got.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &got, want)
	}
}

func TestTopListsTenants(t *testing.T) {
	var got strings.Builder
	printTraffic(&got, &varcov1.TrafficResponse{Tenants: []*varcov1.SubjectTraffic{{Limit: "provider", Subject: "ff", Whose: "tenant=acme", CheckRate: 2}}}, "", 0)
	if !strings.HasSuffix(got.String(), "DENIED/S  TENANT\nprovider  ff         2.0         0  tenant=acme\n") {
		t.Errorf("got\n%s", &got)
	}
}
