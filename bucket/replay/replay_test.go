package replay_test

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/replay"
)

func limits(t testing.TB, list string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte("limits: [" + strings.Join(strings.Fields(list), " ") + "]"))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func run(t *testing.T, list, input string, options replay.Options) *replay.Summary {
	t.Helper()
	s, err := replay.Run(strings.NewReader(input), limits(t, list), options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func hit(ip string, second int, path string) string {
	return fmt.Sprintf("%s - - [29/Jan/2025:00:00:%02d +0000] \"GET %s HTTP/1.1\" 200 5\n", ip, second, path)
}

var midnight = time.Date(2025, time.January, 29, 0, 0, 0, 0, time.UTC)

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

		`192.0.2.1 - Ada [the] Lovelace [29/Jan/2025:01:00:00 +0100] "GET /a HTTP/1.1" 200 5`: plain,
		`shop.example:443 192.0.2.1 - - [29/Jan/2025:00:00:00 +0000] "GET /a HTTP/1.1" 200 5`: plain,
		`web-1  | 192.0.2.1 - - [2025-01-29T00:00:00+00:00] "GET /a HTTP/1.1" 200 5`:          plain,
		`client.example - - [29/JAN/2025:00:00:00 +0000] "-" 200 5`:                           `ip="client.example"`,

		stamp + `"attributes": {"n": 1.10, "b": true, "s": "\u00e9", "gone": null}}`: `n="1.10" b="true" s="é"`,
		stamp + `"cost": 5.0, "units": {"tokens": 1.2e1}, "rates": {"a": "3/min"}}`:  `cost=5 tokens:12 a@3/minute`,
		stamp + `"cost": 0, "units": null}`:                                          `cost=0`,
		`{"time": "2025-01-29 01:00:00.000+01:00"}`:                                  ``,
		`{"time": "2025-01-29t00:00:00z"}`:                                           ``,
		`{"time": "2025-01-29T01:00:00+0100"}`:                                       ``,
	} {
		var got []string
		_, err := replay.Run(strings.NewReader(line), limits(t, "{name: a, rate: 9/s, caller_rate: true}"), replay.Options{
			Decided: func(r *replay.Request, _ *bucket.Decision) error {
				if !r.Time.Equal(midnight) {
					t.Errorf("%s: made at %v", line, r.Time)
				}
				got = describe(&r.Check)
				return nil
			},
		})
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s\n got %s, %v\nwant %s", line, got, err, want)
		}
	}
}

func describe(c *bucket.Check) (words []string) {
	for _, a := range c.Attributes {
		words = append(words, fmt.Sprintf("%s=%q", a.Name, a.Value))
	}
	if c.Cost != 1 {
		words = append(words, fmt.Sprint("cost=", c.Cost))
	}
	for _, u := range c.Units {
		words = append(words, fmt.Sprint(u.Unit, ":", u.Units))
	}
	for _, r := range c.Rates {
		words = append(words, fmt.Sprint(r.Limit, "@", r.Rate))
	}
	return words
}

func TestBadLinesAreSkippedWithTheirReason(t *testing.T) {
	// The stamp is a later one: a skipped line must not move the clock.
	const stamp = `{"time": "2030-01-01T00:00:00Z", `
	for line, want := range map[string]string{
		`ip,time,path`: "neither a line",
		`one two three four [29/Jan/2025:00:00:00 +0000] "GET / HTTP/1.1"`: "neither a line",
		`192.0.2.1 - - [01/02/2025 00:00] "GET / HTTP/1.1" 200 5`:          `time: expected the form 29/Jan/2025:00:00:13 +0000, found "01/02/2025 00:00"`,
		`{"cost": 1}`:                      "time: is missing",
		`{"time": "2025-01-29T00:00:00"}`:  "time: expected RFC 3339 with a zone",
		`{"time": 1738108800}`:             "time: expected RFC 3339",
		`{"time": "9999-01-01T00:00:00Z"}`: "outside the years",
		`{"time": "0001-01-01T00:00:00Z"}`: "outside the years",

		stamp:                                      "not one JSON object",
		stamp + `"cost": 1} {}`:                    "not one JSON object",
		stamp + `"ip": "192.0.2.1"}`:               "ip: unknown field",
		stamp + `"\u001b[2J": 1}`:                  "\ufffd[2J: unknown field",
		stamp + `"cost": -1}`:                      "cost: must not be negative",
		stamp + `"cost": 1.5}`:                     "cost: expected a whole number",
		stamp + `"cost": 99999999999999999999}`:    "cost: expected a whole number",
		stamp + `"cost": 1, "cost": 2}`:            "cost: is given twice",
		stamp + `"attributes": {"a": 1, "a": 2}}`:  "attributes.a: is given twice",
		stamp + `"attributes": {"a": [1]}}`:        "attributes.a: expected a string",
		stamp + `"attributes": []}`:                "attributes: expected an object",
		stamp + `"units": {"tokens": "many"}}`:     "units.tokens: expected a whole number",
		stamp + `"rates": {"a": "fast"}}`:          `rates.a: "fast" is not a rate`,
		stamp + `"rates": {"a": "1/s"}}`:           "rates.a: this limit does not have caller_rate",
		strings.Repeat("x", 3*replay.MaxLineBytes): "longer than 1 MiB",
	} {
		s := run(t, "{name: a, rate: 1/minute}", hit("192.0.2.1", 0, "/")+"\n"+line+"\n"+hit("192.0.2.1", 1, "/"), replay.Options{})
		if s.Requests != 2 || s.Allowed != 1 || s.Skipped != 1 || s.Skips[0].Line != 3 || !strings.Contains(s.Skips[0].Reason, want) {
			t.Errorf("%.80s: %d of %d allowed, skips %v; want line 3 skipped with %q", line, s.Allowed, s.Requests, s.Skips, want)
		}
	}
}

func TestSummary(t *testing.T) {
	input := hit("192.0.2.1", 10, "/login") + hit("192.0.2.1", 7, "//login") + hit("192.0.2.1", 11, "/login?x") +
		hit("2001:db8::1", 12, "/login") + hit("2001:db8::2", 12, "/login") + hit("192.0.2.9", 13, "") + "oops\n"
	got := run(t, `{name: login, match: {path: /login}, per: ip, rate: 1/minute},
		{name: watch, match: {path: /login}, rate: 2/minute, shadow: true}, {name: idle, per: user, rate: 1/s}`, input, replay.Options{})
	want := &replay.Summary{
		Requests: 6, Allowed: 3, Denied: 3, Unmatched: 1, Garbled: 1,
		From: midnight.Add(10 * time.Second), Until: midnight.Add(13 * time.Second), Late: 1, Lateness: 3 * time.Second,
		Skipped: 1, Skips: []replay.Skip{{Line: 7, Reason: "neither a line of a common or combined access log nor a JSON object"}},
		Limits: []replay.LimitSummary{{Name: "login", Met: 5, Denied: 3}, {Name: "watch", Met: 5, Denied: 1, Shadow: true}, {Name: "idle"}},
		MostDenied: []replay.Denied{
			{Limit: "login", Subject: "ip=192.0.2.1", Denied: 2},
			{Limit: "login", Subject: "ip=2001:db8::/64", Denied: 1},
			{Limit: "watch", Subject: "everyone", Denied: 1, Shadow: true},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestAnEarlierLineCountsAtTheLaterTime(t *testing.T) {
	// At its own time, the second address's first request would have refilled by its next.
	input := hit("192.0.2.1", 10, "/") + hit("192.0.2.2", 9, "/") + hit("192.0.2.2", 10, "/")
	if s := run(t, "{name: a, per: ip, rate: 1/s}", input, replay.Options{}); s.Allowed != 2 {
		t.Errorf("%d allowed, want 2", s.Allowed)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := `{"time": "2025-01-29T00:00:00Z", "attributes": {"ip": "192.0.2.1"}}` + "\n" + hit("192.0.2.1", 1, "/") + hit("192.0.2.2", 2, "/")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	const list = "{name: a, per: ip, rate: 1/minute}"
	want := run(t, list, clean, replay.Options{})
	for name, input := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\ufeff" + clean,
		"joined with BOMs": strings.ReplaceAll(clean, "\n", "\n\ufeff"),
		"UTF-16":           wide,
		"blank lines":      "\n \n" + strings.ReplaceAll(clean, "\n", " \n\t\n  "),
		"no final newline": strings.TrimSpace(clean),
	} {
		if got := run(t, list, input, replay.Options{}); !reflect.DeepEqual(got, want) || got.Denied != 1 {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
}

func TestLinesAreCountedHoweverTheyArrive(t *testing.T) {
	first := strings.ReplaceAll(hit("192.0.2.1", 0, "/")+"\n", "\n", "\r\n")
	for _, input := range []io.Reader{
		iotest.OneByteReader(strings.NewReader(first + "oops")),
		strings.NewReader(first + strings.Repeat("x", replay.MaxLineBytes+1)),
		strings.NewReader(first + strings.Repeat("x", 5*replay.MaxLineBytes)),
	} {
		if s, err := replay.Run(input, limits(t, ""), replay.Options{}); err != nil || s.Skipped != 1 || s.Skips[0].Line != 3 {
			t.Errorf("got %+v, %v; want line 3 skipped", s, err)
		}
	}
}

func TestFailures(t *testing.T) {
	line := hit("192.0.2.1", 0, "/")
	for want, input := range map[string]io.Reader{
		"the input is empty": strings.NewReader("\n\n"),
		"no line could be read (2 skipped); line 2: neither": strings.NewReader("\na,b\n1,2\n"),
		"reading line 2: disk gone":                          io.MultiReader(strings.NewReader(line), iotest.ErrReader(errors.New("disk gone"))),
	} {
		if _, err := replay.Run(input, limits(t, ""), replay.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestHooks(t *testing.T) {
	stop, calls := errors.New("pipe closed"), 0
	_, err := replay.Run(strings.NewReader(strings.Repeat(hit("192.0.2.1", 0, "/"), 5)), limits(t, "{name: a, match: {country: IT}, rate: 2/s}"), replay.Options{
		Enrich: func(c *bucket.Check) {
			c.Attributes = append(c.Attributes, bucket.Attribute{Name: "country", Value: "IT"})
		},
		Decided: func(_ *replay.Request, d *bucket.Decision) error {
			if calls++; !d.Allowed {
				return stop
			}
			return nil
		},
	})
	if !errors.Is(err, stop) || calls != 3 {
		t.Errorf("ended with %v after %d decisions; want the hook's error after 3", err, calls)
	}
}

func TestTheMostDeniedOutlastsACrowd(t *testing.T) {
	var input strings.Builder
	input.WriteString(strings.Repeat(hit("192.0.2.1", 0, "/"), 3) + strings.Repeat("oops\n", 30))
	for i := range 100_001 {
		input.WriteString(hit(fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255), 0, "/"))
	}
	s := run(t, "{name: a, per: ip, rate: 0/s}", input.String(), replay.Options{})
	if top := s.MostDenied[0]; !s.Approximate || len(s.MostDenied) != 10 || top.Subject != "ip=192.0.2.1" || top.Denied != 3 {
		t.Errorf("approximate %v, most denied %v", s.Approximate, s.MostDenied)
	}
	if s.Skipped != 30 || len(s.Skips) != 20 {
		t.Errorf("%d skipped and %d listed; want 30 and 20", s.Skipped, len(s.Skips))
	}
}

func FuzzRun(f *testing.F) {
	f.Add(hit("192.0.2.1", 0, `/a\x22`))
	f.Add(`{"time": "2025-01-29T00:00:00Z", "attributes": {"ip": 1}, "cost": 2, "units": {"u": 1}, "rates": {"a": "1/s"}}`)
	p := limits(f, "{name: a, per: ip, rate: 1/s, caller_rate: true}")
	f.Fuzz(func(t *testing.T, input string) {
		s, err := replay.Run(strings.NewReader(input), p, replay.Options{})
		if err == nil && (s.Requests == 0 || s.Allowed+s.Denied != s.Requests) {
			t.Errorf("%+v", s)
		}
	})
}
