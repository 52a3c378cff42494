package traffic_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// readFor describes the requests of one file, for a policy.
func readFor(t *testing.T, source string, o traffic.Options, input string) (requests []string, _ *traffic.Stats) {
	t.Helper()
	p, err := policy.Parse([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	o.For = []*policy.Policy{p}
	stats, err := traffic.NewReader(o, traffic.File{Reader: strings.NewReader(input)}).Each(func(r *traffic.Request) error {
		words := describe(&r.Check)
		slices.Sort(words)
		requests = append(requests, r.Time.Sub(midnight).String()+" "+strings.Join(words, " "))
		return nil
	})
	if err != nil {
		t.Errorf("%s: %v", input, err)
	}
	return requests, stats
}

const everything = `
identify: {trusted_proxies: [192.0.2.0/28]}
limits: [{name: a, per: [ip, method, path, host, user, user_agent], rate: 1/s}]`

const (
	client    = `ip="203.0.113.7" method="GET" path="/a"`
	proxied   = `ip="192.0.2.10" method="GET" path="/a"`
	host      = `host="api.example.com" `
	agent     = ` user_agent="demo/1 (x)"`
	ada       = ` user="ada"`
	clfTime   = `[29/Jan/2025:00:00:01 +0000]`
	clfTail   = clfTime + ` "GET /a HTTP/1.1" 200 5 "-" "demo/1 (x)"`
	haproxy   = ` [29/Jan/2025:00:00:01.000] web app/s1 0/0/0/6/6 200 132 - - ---- 1/1/0/0/0 0/0 `
	albMiddle = ` app/demo/1 203.0.113.7:40001 192.0.2.9:80 0.000 0.001 0.000 200 200 34 5 `
)

// logLines has lines of each server, with what they give.
var logLines = map[string]string{
	// Apache and nginx
	`203.0.113.7 - ada ` + clfTail:                          client + ada + agent,
	`203.0.113.7 - "" ` + clfTail:                           client + agent,
	`203.0.113.7 ident ada ` + clfTail:                      client + ada + agent,
	`203.0.113.7 - 192.0.2.99 - x ` + clfTail:               client + agent,
	`203.0.113.7 ` + clfTail:                                client + agent,
	`API.example.com:443 203.0.113.7 - ada ` + clfTail:      host + client + ada + agent,
	`192.0.2.10 - - ` + clfTail + ` "203.0.113.7"`:          client + agent,
	`203.0.113.7 - - ` + clfTail + ` "-" "api.example.com"`: host + client + agent,
	`198.51.100.1, 203.0.113.7, 192.0.2.10 - - ` + clfTail:  client + agent,
	`203.0.113.7 192.0.2.10 - - ` + clfTail:                 client + agent,
	`[2001:db8::1]:40001 - - ` + clfTail:                    `ip="[2001:db8::1]:40001" method="GET" path="/a"` + agent,
	`{"time_local":"29/Jan/2025:00:00:01 +0000","remote_addr":"192.0.2.10","http_x_forwarded_for":"203.0.113.7","remote_user":"ada","request":"GET /a HTTP/1.1","host":"api.example.com"}`: host + client + ada,

	// nginx on a Unix socket, and with fields added
	`unix: - - ` + clfTail + ` "203.0.113.7"`:                                      client + agent,
	`unix: - - ` + clfTail + ` "198.51.100.1, 203.0.113.7, 192.0.2.10"`:            client + agent,
	`unix: - - ` + clfTail + ` "-"`:                                                `ip="unix:" method="GET" path="/a"` + agent,
	`192.0.2.10 - - ` + clfTail + ` "api.example.com" "203.0.113.7"`:               host + client + agent,
	`192.0.2.10 - - ` + clfTail + ` 0.002 "203.0.113.7"`:                           client + agent,
	`192.0.2.10 - - ` + clfTail + ` 203.0.113.7`:                                   client + agent,
	`192.0.2.10 - - ` + clfTail + ` 198.51.100.9:80 203.0.113.7, 192.0.2.11 0.002`: client + agent,
	`192.0.2.10 - - ` + clfTail + ` "198.51.100.9:80" "203.0.113.7"`:               client + agent,
	`192.0.2.10 - - ` + clfTail + ` "203.0.113.7" 198.51.100.9`:                    client + agent,
	`192.0.2.10 - - ` + clfTail + ` 0.002 198.51.100.9:80`:                         proxied + agent,
	`192.0.2.10 - - ` + clfTail + ` 0.002 198.51.100.9 203.0.113.7`:                proxied + agent,
	`192.0.2.10 - - ` + clfTail + ` 0.002 "build 1.2.3.4"`:                         proxied + agent,

	// ingress-nginx, Traefik and APISIX
	`203.0.113.7 - - ` + clfTail + ` 80 0.002 [shop-web-80] [] 192.0.2.9:80 5 0.002 200 7f3a`:                                                   client + agent,
	`203.0.113.7 - - ` + clfTail + ` 1 "web@file" "http://192.0.2.9:80" 2ms`:                                                                    client + agent,
	`203.0.113.7 - ada ` + clfTime + ` api.example.com:9080 "GET /a HTTP/1.1" 200 5 0.002 "-" "demo/1 (x)" 192.0.2.9:80 200 0.001 "http://app"`: host + client + ada + agent,

	// Envoy and Istio
	`[2025-01-29T00:00:01.000Z] "GET /a HTTP/1.1" 200 - 0 5 2 1 "203.0.113.7,192.0.2.10" "demo/1 (x)" "id-1" "api.example.com" "192.0.2.9:80"`:                                                                              host + client + agent,
	`[2025-01-29T00:00:01.000Z] "GET /a HTTP/2" 200 - 0 5 2 - "-" "a"b" "id-1" "api.example.com" "-"`:                                                                                                                       host + `method="GET" path="/a" user_agent="a\"b"`,
	`[2025-01-29T00:00:01.000Z] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 5 2 1 "203.0.113.7" "demo/1 (x)" "id-1" "api.example.com" "192.0.2.9:80" outbound|80||web 192.0.2.8:1 192.0.2.8:80 192.0.2.10:40001 - default`: host + client + agent,
	`{"start_time":"2025-01-29T00:00:01.000Z","method":"GET","x-envoy-origin-path":"/a",":authority":"api.example.com","downstream_remote_address":"192.0.2.10:40001","x-forwarded-for":"203.0.113.7","user-agent":null}`:   host + client,

	// HAProxy
	`192.0.2.10:40001` + haproxy + `{203.0.113.7:5123} "GET /a HTTP/1.1"`:                                    `ip="203.0.113.7:5123" method="GET" path="/a"`,
	`192.0.2.10:40001` + haproxy + `{198.51.100.9:80|203.0.113.7} "GET /a HTTP/1.1"`:                         `host="198.51.100.9" ` + client,
	`203.0.113.7:40001` + haproxy + `"GET /a HTTP/1.1"`:                                                      client,
	`2001:db8::1:4000` + haproxy + `"GET /a#22b HTTP/1.1"`:                                                   `ip="2001:db8::1" method="GET" path="/a\"b"`,
	`192.0.2.10:40001` + haproxy + `{API.example.com:80|curl/8 x|203.0.113.7} {text/html} "GET /a HTTP/1.1"`: host + client,
	`203.0.113.7:40001` + haproxy + `"GET https://api.example.com/a HTTP/2.0" 0/0/0/0/0 -/TLSv1.3/X`:         host + client,
	`203.0.113.7:40001` + haproxy + `"GET /a`:                                                                client,
	`203.0.113.7:40001` + haproxy + `"<BADREQ>"`:                                                             `ip="203.0.113.7"`,

	// AWS
	`https 2025-01-29T00:00:01.000000Z` + albMiddle + `"GET https://api.example.com:443/a HTTP/1.1" "demo/1 (x)" - -`:                                                                             host + client + agent,
	`h2 2025-01-29T00:00:09.000000Z` + albMiddle + `"GET https://api.example.com:443/a HTTP/2.0" "demo/1 (x)" AES TLSv1.2 arn:x "Root=1" "-" "-" 0 2025-01-29T00:00:01.000000Z "forward" "-" "-"`: host + client + agent,
	`2025-01-29T00:00:01.000000Z` + albMiddle + `"GET http://api.example.com:80/a HTTP/1.1" "demo/1 (x)" - -`:                                                                                     host + client + agent,
	`http 2025-01-29T00:00:01.000000Z` + albMiddle + `"- - - " "-" - -`:                                                                                                                           `ip="203.0.113.7"`,

	// Caddy and Traefik
	`{"level":"info","ts":1738108801.0,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"192.0.2.10","remote_port":"41034","method":"GET","host":"API.example.com:80","uri":"/a","headers":{"User-Agent":["demo/1 (x)"],"X-Forwarded-For":["198.51.100.1","203.0.113.7"]}},"user_id":"ada","size":2,"status":200}`: host + client + ada + agent,
	`{"ClientAddr":"192.0.2.10:40001","ClientHost":"203.0.113.7","ClientUsername":"-","RequestHost":"api.example.com","RequestMethod":"GET","RequestPath":"/a","StartUTC":"2025-01-29T00:00:01Z","level":"info","msg":"","time":"2025-01-29T00:00:09Z"}`:                                                                                    host + client,
}

func TestTheLogsOfServers(t *testing.T) {
	for line, want := range logLines {
		quoted, _ := json.Marshal(line + "\n")
		for _, collected := range []string{
			line,
			"Jan 29 01:00:01 192.0.2.3 web[12]: " + line,
			"<134>1 2025-01-29T01:00:01+01:00 lb.example.com web 12 - - " + line,
			"\x1b[36mweb-1  |\x1b[0m " + line,
			"[pod/web-7d9/web] 2025-01-29T00:00:02.123456789Z " + line,
			"2025-01-29T00:00:02.123456789Z stdout F " + line,
			`{"log":` + string(quoted) + `,"stream":"stdout","time":"2025-01-29T00:00:02Z"}`,
			`{"__CURSOR":"s=1","MESSAGE":` + string(quoted) + `}`,
		} {
			got, _ := readFor(t, everything, traffic.Options{}, collected)
			if !slices.Equal(got, []string{"1s " + want}) {
				t.Errorf("%s\n got %s\nwant %s", collected, got, want)
			}
		}
	}
}

func TestW3CLogs(t *testing.T) {
	const iis = `#Software: Microsoft Internet Information Services 10.0
#Version: 1.0
#Date: 2025-01-29 00:00:00
#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) sc-status
2025-01-29 00:00:01 192.0.2.9 GET /a - 443 ada 203.0.113.7 demo/1+(x) 200
2025-01-29 00:00:01 192.0.2.9 GET
#Fields: date time c-ip cs-host cs-method cs-uri-stem X-Forwarded-For
2025-01-29 00:00:02 192.0.2.10 api.example.com GET /a 203.0.113.7,+192.0.2.11
`
	cloudFront := "#Version: 1.0\n#Fields: date time x-edge-location c-ip cs-method cs(Host) cs-uri-stem cs(User-Agent) x-host-header x-forwarded-for\n" +
		strings.ReplaceAll("2025-01-29 00:00:03 MXP1 203.0.113.7 GET d1.cloudfront.net /a demo/1%20(x) api.example.com -", " ", "\t")
	got, stats := readFor(t, everything, traffic.Options{Zone: time.FixedZone("", 3600)}, iis+cloudFront)
	want := []string{"1s " + client + ada + agent, "2s " + host + client, "3s " + host + client + agent}
	if !slices.Equal(got, want) {
		t.Fatalf("\n got %s\nwant %s", got, want)
	}
	if stats.Skipped != 1 || stats.Skips[0].Reason != "has 4 fields, and #Fields: names 11" {
		t.Errorf("skipped %v", stats.Skips)
	}
}

func TestAColumnAddsToAKnownFormat(t *testing.T) {
	const caddy = `{"ts":1738108801,"size":2,"request":{"remote_ip":"203.0.113.7","method":"GET","uri":"/a","headers":{"X-User":["ada"]}}}`
	got, _ := readFor(t, everything, columns(t, "user=request.headers.X-User"), caddy)
	if !slices.Equal(got, []string{"1s " + client + ada}) {
		t.Errorf("got %s", got)
	}
}

func TestWhatNoLineHasIsNamed(t *testing.T) {
	const limits = "limits: [{name: a, match: {host: api.example.com}, per: user|ip, rate: 1/s, unit: tokens}]"
	for input, want := range map[string]string{
		`203.0.113.7 - - ` + clfTail: "host user units.tokens",
		`203.0.113.7 - - ` + clfTail + "\napi.example.com:80 203.0.113.7 - ada " + clfTail:        "units.tokens",
		`{"time": "2025-01-29T00:00:00Z", "attributes": {"user": "ada"}, "units": {"tokens": 1}}`: "host ip",
		"time,ip,user,host,tokens\n1738108800,203.0.113.7,,a,1":                                   "user",
	} {
		_, stats := readFor(t, limits, traffic.Options{}, input)
		if strings.Join(stats.Missing, " ") != want {
			t.Errorf("%s: got %v, want %s", input, stats.Missing, want)
		}
	}
}
