package envoyapi_test

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

func TestTheLimitIncludesATopUp(t *testing.T) {
	g := start(t, handWritten)
	g.expect("x: plan=a -> OK: OK 3 of 4/MONTH")
	_, _, err := g.node.Grant(t.Context(), "plan", []bucket.Attribute{{Name: "plan", Value: "a"}}, node.Grant{ID: "invoice-1", Units: 10})
	if err != nil {
		t.Fatal(err)
	}
	g.expect("x: plan=a +0 -> OK: OK 13 of 14/MONTH")
}
