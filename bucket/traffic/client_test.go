package traffic_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/traffic"
)

const perIP = "identify: {trusted_proxies: [192.0.2.0/28]}\nlimits: [{name: a, per: ip, rate: 1/s}]"

func TestTheClientIsFoundByTrustedProxies(t *testing.T) {
	for _, c := range []struct{ forwarded, peer, want string }{
		{"203.0.113.1", "192.0.2.10", "203.0.113.1"},
		{"198.51.100.1, 203.0.113.1,192.0.2.11", "192.0.2.10", "203.0.113.1"},
		{"[2001:db8::1]:4000", "::ffff:192.0.2.10", "[2001:db8::1]:4000"},
		{"203.0.113.1", "192.0.2.66", "192.0.2.66"},
		{"203.0.113.1, unknown", "192.0.2.10", "192.0.2.10"},
		{"192.0.2.11", "192.0.2.10", "192.0.2.11"},
	} {
		for _, format := range []string{
			`%s, %s - - [29/Jan/2025:00:00:00 +0000] "-" 400 5`,
			`%[2]s - - [29/Jan/2025:00:00:00 +0000] "-" 400 5 "-" "-" "%[1]s"`,
			"time,ip\n1738108800,\"%s, %s\"",
			"time;X-Forwarded-For;ip\n1738108800;%s;%s",
			`{"time": "2025-01-29T00:00:00Z", "attributes": {"ip": "%s, %s"}}`,
		} {
			input := fmt.Sprintf(format, c.forwarded, c.peer)
			got, _ := readFor(t, perIP, traffic.Options{}, input)
			if !slices.Equal(got, []string{fmt.Sprintf("0s ip=%q", c.want)}) {
				t.Errorf("%s: got %s, want %s", input, got, c.want)
			}
		}
	}
}

func TestAProxyThatIsNotTrustedIsPointedOut(t *testing.T) {
	for ips, want := range map[string]string{
		"203.0.113.1,192.0.2.66 192.0.2.66 192.0.2.66":                  "192.0.2.66",
		"203.0.113.1,192.0.2.66 203.0.113.2,192.0.2.67:80 198.51.100.1": "192.0.2.66 192.0.2.67",
		"203.0.113.1,192.0.2.66,192.0.2.10":                             "192.0.2.66",
		"203.0.113.1,192.0.2.10 203.0.113.2,192.0.2.10":                 "",
		"192.0.2.66 192.0.2.66":                                         "",
		// The server has put the client in the peer's place.
		"203.0.113.1,203.0.113.1": "",
		// One client of several makes a claim.
		"198.51.100.1,203.0.113.1 203.0.113.2": "",
	} {
		_, stats := readFor(t, perIP, traffic.Options{}, "time;ip\n1738108800;"+strings.ReplaceAll(ips, " ", "\n1738108800;"))
		if strings.Join(stats.UntrustedProxies, " ") != want {
			t.Errorf("%s: got %v, want %q", ips, stats.UntrustedProxies, want)
		}
	}
}
