package policy

import (
	"fmt"
	"strconv"
	"strings"
)

// Example is a small policy to try Varco with.
const Example = `version: 1
identify: {paths: loose} # /LOGIN and /login/ are /login too

limits:
  # Five sign-in attempts in any minute, for each address.
  - name: login
    match: {method: POST, path: /login}
    per: ip
    rate: 5/minute
    algorithm: sliding_log
    on_partition: deny
    message: Too many sign-in attempts.

  # The API, for each user, or for each address where there is no user.
  - name: api
    match: {path: /api/*}
    per: user|ip
    rate: 20/s
    burst: 100
    variants:
      - {name: vip, match: {tier: vip}, rate: 150/s, burst: 300}

  # Tokens and open streams for each API key: reserve, then settle.
  - {name: tpm, per: api_key, rate: 90000/minute, unit: tokens}
  - {name: streams, per: api_key, algorithm: concurrency, max: 4}

  # A monthly plan.
  - {name: plan, per: tenant, rate: 100000/month, algorithm: fixed_window, status: 402}
`

// ExampleAcross is Example for some regions, with one more limit whose home is the first.
func ExampleAcross(regions []string) string {
	names := make([]string, len(regions))
	for i, name := range regions {
		names[i] = strconv.Quote(name) // A region may be named null.
	}
	return strings.Replace(Example, "\n", "\nregions: ["+strings.Join(names, ", ")+"]\n", 1) + fmt.Sprintf(`
  # Each region counts the limits above by itself. This one has a home, and counts once for all.
  - {name: sms, per: phone, rate: 4/minute, home: %s}
`, names[0])
}
