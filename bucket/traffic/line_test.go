package traffic_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/traffic"
)

func TestLinesAreRead(t *testing.T) {
	const head = `192.0.2.1 - - [29/Jan/2025:00:00:00 +0000] `
	const plain = `ip="192.0.2.1" method="GET" path="/a"`
	const stamp = `{"time": "2025-01-29T00:00:00Z", `
	for line, want := range map[string]string{
		head + `"GET /a HTTP/1.1" 200 5`:                            plain,
		head + `"GET /a" 200 5`:                                     plain,
		head + `"GET /a HTTP/1.1" 200 5 "-" "-"`:                    plain,
		head + `"GET /a HTTP/1.1" 200 5 "http://r/"`:                plain,
		head + `"GET /a HTTP/2.0" 200 5 "" "curl/8" "198.51.100.1"`: plain + ` user_agent="curl/8"`,
		head + `"GET /a HTTP/1.1" 200 5 "\"" "\"x\\\" \x22\q"`:      plain + ` user_agent="\"x\\\" \"\\q"`,
		head + `"GET /a HTTP/1.1" 200 5 "-" "caf\xC3\xA9 \\"`:       plain + ` user_agent="café \\"`,
		head + `"GET /a b\"c HTTP/1.1" 400 5`:                       `ip="192.0.2.1" method="GET" path="/a b\"c"`,
		head + `"OPTIONS * HTTP/1.0" 200 -`:                         `ip="192.0.2.1" method="OPTIONS" path="*"`,
		head + `"\x16\x03\x01 /a" 400 5 "-" "scanner"`:              `ip="192.0.2.1"`,
		head + `"t3 12.1.2\n" 400 5`:                                `ip="192.0.2.1"`,
		head + `"-" 408 5`:                                          `ip="192.0.2.1"`,
		head + `"" 400 0`:                                           `ip="192.0.2.1"`,

		`192.0.2.1 - Ada [the] Lovelace [29/Jan/2025:01:00:00 +0100] "GET /a HTTP/1.1" 200 5`: plain + ` user="Ada [the] Lovelace"`,
		`shop.example:443 192.0.2.1 - - [29/Jan/2025:00:00:00 +0000] "GET /a HTTP/1.1" 200 5`: plain + ` host="shop.example"`,
		`web-1  | 192.0.2.1 - - [2025-01-29T00:00:00+00:00] "GET /a HTTP/1.1" 200 5`:          plain,
		`client.example - - [29/JAN/2025:00:00:00 +0000] "-" 200 5`:                           `ip="client.example"`,
		strings.ReplaceAll(head+`"GET /a HTTP/1.1" 200 5`, " ", "\u00a0"):                     plain,

		stamp + `"attributes": {"n": 1.10, "b": true, "s": "\u00e9"}}`:              `n="1.10" b="true" s="é"`,
		stamp + `"cost": 5.0, "units": {"tokens": 1.2e1}, "rates": {"a": "3/min"}}`: `cost=5 tokens:12 a@3/minute`,
		stamp + `"cost": 0, "units": null}`:                                         `cost=0`,
		`{"time": "2025-01-29 01:00:00.000+01:00"}`:                                 ``,
		`{"time": "2025-01-29t00:00:00z"}`:                                          ``,
		`{"time": "2025-01-29T01:00:00+0100"}`:                                      ``,
	} {
		if got, _ := read(t, traffic.Options{}, line); got[0] != strings.TrimSpace("0s "+want) {
			t.Errorf("%s\n got %s\nwant %s", line, got[0], want)
		}
	}
}

func TestBadLinesAreSkippedWithTheirReason(t *testing.T) {
	// The stamp is a later one: a skipped line must not move the clock.
	const stamp = `{"time": "2030-01-01T00:00:00Z", `
	for line, want := range map[string]string{
		`ip,time,path`: "neither a line",
		`one two three four [29/Jan/2025:00:00:00 +0000] "GET / HTTP/1.1"`:                                              "neither a line",
		`192.0.2.1 - - [01/02/2025 00:00] "GET / HTTP/1.1" 200 5`:                                                       `time: say whether the day or the month is first in "01/02/2025 00:00"`,
		`192.0.2.1 - - [2025-W05-3 00:00] "GET / HTTP/1.1" 200 5`:                                                       `time: expected a date with a time of day`,
		`Jan 29 00:00:00 lb haproxy[7]: Connect from 192.0.2.1:4 to 192.0.2.9:80 (web/HTTP)`:                            "option httplog",
		`{"level":"error","ts":1738108800,"msg":"dial tcp","request":{"remote_ip":"192.0.2.1","uri":"/"},"status":502}`: "a message, and no line of an access log",
		`{"cost": 1}`:                      "time: is missing",
		`{"time": "2025-01-29T00:00:00"}`:  "time: expected RFC 3339 with a zone",
		`{"time": 1738108800}`:             "time: expected RFC 3339",
		`{"time": "9999-01-01T00:00:00Z"}`: "outside the years",
		`{"time": "0001-01-01T00:00:00Z"}`: "outside the years",

		stamp:                                       "not one JSON object",
		stamp + `"cost": 1} {}`:                     "not one JSON object",
		stamp + `"ip": "192.0.2.1"}`:                "ip: unknown field",
		stamp + `"\u001b[2J": 1}`:                   "\ufffd[2J: unknown field",
		stamp + `"cost": -1}`:                       "cost: must not be negative",
		stamp + `"cost": null}`:                     "cost: expected a whole number",
		stamp + `"units": {"u": null}}`:             "units.u: expected a whole number",
		stamp + `"attributes": {"a": null}}`:        "attributes.a: expected a string",
		stamp + `"rates": {"a": null}}`:             "rates.a: expected a string",
		stamp + `"cost": 1.5}`:                      "cost: expected a whole number",
		stamp + `"cost": 99999999999999999999}`:     "cost: expected a whole number",
		stamp + `"cost": 1, "cost": 2}`:             "cost: is given twice",
		stamp + `"attributes": {"a": 1, "a": 2}}`:   "attributes.a: is given twice",
		stamp + `"attributes": {"a": [1]}}`:         "attributes.a: expected a string",
		stamp + `"attributes": []}`:                 "attributes: expected an object",
		stamp + `"units": {"tokens": "many"}}`:      "units.tokens: expected a whole number",
		stamp + `"rates": {"a": "fast"}}`:           `rates.a: "fast" is not a rate`,
		stamp + `"rates": {"b": "1/s"}}`:            "rates.b: this limit does not have caller_rate",
		strings.Repeat("x", 3*traffic.MaxLineBytes): "longer than 1 MiB",
	} {
		_, s := read(t, traffic.Options{}, hit("192.0.2.1", 0, "/")+"\n"+line+"\n"+hit("192.0.2.1", 1, "/"))
		if s.Requests != 2 || s.Late != 0 || s.Skipped != 1 || s.Skips[0].Line != 3 || !strings.Contains(s.Skips[0].Reason, want) {
			t.Errorf("%.80s: %d of %d late, skips %v; want line 3 skipped with %q", line, s.Late, s.Requests, s.Skips, want)
		}
	}
}

func TestLongValuesAreCut(t *testing.T) {
	long := strings.Repeat("x", 2*bucket.MaxValueBytes)
	agent := ` user_agent="` + long[:bucket.MaxValueBytes] + `"`
	for input, want := range map[string]string{
		// Padding must not hide the path from a limit.
		hit("192.0.2.1", 0, strings.Repeat("/.", bucket.MaxValueBytes)+"/login"):         `path="/login"`,
		hit("192.0.2.1", 0, "/a?"+long):                                                  `path="/a"`,
		hit("192.0.2.1", 0, "/"+long+".php"):                                             `xx.php"`,
		strings.TrimSpace(hit("192.0.2.1", 0, "/")) + ` "-" "` + long + `"`:              agent,
		`{"time": "2025-01-29T00:00:00Z", "attributes": {"user_agent": "` + long + `"}}`: agent,
		"time,user_agent\n2025-01-29T00:00:00Z," + long:                                  agent,
	} {
		if got, _ := read(t, traffic.Options{}, input); !strings.HasSuffix(got[0], want) {
			t.Errorf("%.60s: got %.100s", input, got[0])
		}
	}
}
