package policy_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

func TestAnOutlineQuotesNoValue(t *testing.T) {
	const source = `
identify: {jwt: {jwks_url: "https://id.example.com/?key=VALUE", issuer: i, audience: a, claims: {user: sub}}}
limits:
  - {name: a, match: {key: VALUE}, except: {key: VALUE2}, rate: 1/s, variants: [{name: v, match: {key: VALUE3}, rate: 2/s}]}
`
	old, next := parse(t, strings.ReplaceAll(source, "VALUE", "sk-old")), parse(t, strings.ReplaceAll(source, "VALUE", "sk-new"))
	for _, changes := range [][]policy.Change{policy.Diff(nil, next), policy.Diff(old, next), policy.Diff(old, parse(t, "limits: []"))} {
		if got := policy.Outline(changes); strings.Contains(got, "sk-") || !strings.Contains(got, " a: ") || !strings.Contains(got, "identify") {
			t.Error(got)
		}
	}
}
