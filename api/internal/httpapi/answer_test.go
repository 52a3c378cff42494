package httpapi

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/fromjson"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// decided returns what the last of n checks at one instant gets under limits.
func decided(t testing.TB, limits string, n int) bucket.Decision {
	t.Helper()
	p, err := policy.Parse([]byte("version: 1\nlimits: [" + limits + "]"))
	if err != nil {
		t.Fatal(err)
	}
	draws, err := p.Match(&bucket.Check{Cost: 1, Attributes: []bucket.Attribute{{Name: "tier", Value: "vip"}}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	var d bucket.Decision
	for book := bucket.NewBook(); n > 0; n-- {
		book.Decide(draws, bucket.At(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)), &d)
	}
	return d
}

func headersOf(d bucket.Decision) string {
	var r fasthttp.Response
	answer(&r, &call.Call{Decisions: []bucket.Decision{d}})
	var lines []string
	for name, value := range r.Header.All() {
		if string(name) != "Content-Type" {
			lines = append(lines, fmt.Sprintf("%s: %s", name, value))
		}
	}
	return strings.Join(lines, "\n")
}

func TestHeaders(t *testing.T) {
	for _, tc := range []struct {
		name, limits string
		checks       int
		want         string
	}{
		{"the one with least left", `{name: day, rate: 1000/day}, {name: api, rate: 20/s, burst: 100}`, 1, `
RateLimit-Policy: "day";q=1000;w=86400, "api";q=100;w=5
RateLimit: "day";r=999;t=87, "api";r=99;t=1
X-RateLimit-Limit: 100
X-RateLimit-Remaining: 99
X-RateLimit-Reset: 1`},
		{"the one that denied", `{name: login, rate: 5/minute}`, 6, `
Retry-After: 12
RateLimit-Policy: "login";q=5;w=60
RateLimit: "login";r=0;t=12
X-RateLimit-Limit: 5
X-RateLimit-Remaining: 0
X-RateLimit-Reset: 60`},
		{"units and slots", `{name: tpm, rate: 900/minute, unit: tokens}, {name: streams, algorithm: concurrency, max: 4}`, 1, `
RateLimit-Policy: "tpm";q=900;w=60;varco-unit="tokens", "streams";q=4;qu="concurrent-requests"
RateLimit: "tpm";r=900;t=0, "streams";r=4;t=0
X-RateLimit-Limit: 4
X-RateLimit-Remaining: 4
X-RateLimit-Reset: 0`},
		{"a wait of 106 ms, under a hidden limit", `{name: guard, rate: 1/106ms, hidden: true}`, 2, "\nRetry-After: 1"},
		{"shadow and unlimited", `{name: a, rate: 1/s, shadow: true}, {name: b, rate: 1/s, variants: [{name: v, match: {tier: vip}, rate: unlimited}]}`, 2, "\n"},
		{"never", `{name: shut, rate: 0/s, hidden: true}`, 1, "\n"},
	} {
		if got := headersOf(decided(t, tc.limits, tc.checks)); got != tc.want[1:] {
			t.Errorf("%s: got\n%s\nwant%s", tc.name, got, tc.want)
		}
	}
}

func TestLongHeadersKeepTheLimitThatDenied(t *testing.T) {
	var limits strings.Builder
	for i := range 100 {
		fmt.Fprintf(&limits, "{name: l%d, rate: 9/s}, ", i)
	}
	got := headersOf(decided(t, limits.String()+"{name: last, rate: 1/s}", 2))
	if strings.Count(got, ";q=") != 16 || !strings.Contains(got, `"last";r=0`) {
		t.Errorf("got\n%s", got)
	}
}

func TestDenialIsAProblemThatNamesNoHiddenLimit(t *testing.T) {
	d := decided(t, `{name: open, rate: 1/106ms, message: 'Say "<no>"'}, {name: guard, rate: 1/100ms, hidden: true}, {name: trial, rate: 1/s, shadow: true}`, 2)
	var r fasthttp.Response
	answer(&r, &call.Call{Decisions: []bucket.Decision{d}})
	const want = `{"allowed":false,"status":429,"reason":"exhausted","detail":"Say \"\u003cno\u003e\"","retry_after_ms":106,"delay_ms":0,"degraded":false,"limits":[` +
		`{"name":"open","allowed":false,"limit":1,"remaining":0,"reset_ms":106},` +
		`{"name":"guard","allowed":false,"limit":1,"remaining":0,"reset_ms":100,"hidden":true},` +
		`{"name":"trial","allowed":false,"limit":1,"remaining":0,"reset_ms":1000,"shadow":true}],` +
		`"type":"https://iana.org/assignments/http-problem-types#quota-exceeded","title":"Quota Exceeded","violated-policies":["open"]}` + "\n"
	if string(r.Body()) != want || r.StatusCode() != 429 || string(r.Header.ContentType()) != "application/problem+json" {
		t.Errorf("got\n%s\nwant\n%s", &r, want)
	}
}

// roundTrip returns all that this package does for one check.
func roundTrip(t testing.TB, checks int) func() {
	body := []byte(`{"attributes": {"ip": "203.0.113.7", "method": "POST", "path": "\/login"}, "cost": 1, "units": {"tokens": 1200}}`)
	c := &call.Call{Decisions: []bucket.Decision{decided(t, `{name: login, rate: 5/minute}`, checks)}}
	var r fasthttp.Response
	return func() {
		c.Checks, c.In, c.Out = c.Checks[:0], c.In[:0], c.Out[:0]
		if err := fromjson.Call(body, c); err != nil {
			t.Fatal(err)
		}
		r.Header.Reset()
		answer(&r, c)
	}
}

func TestACheckAllocatesNothing(t *testing.T) {
	for _, checks := range []int{1, 6} {
		if n := testing.AllocsPerRun(100, roundTrip(t, checks)); n != 0 {
			t.Errorf("check %d: %v allocations", checks, n)
		}
	}
}

func BenchmarkDecodeAndAnswer(b *testing.B) {
	run := roundTrip(b, 1)
	b.ReportAllocs()
	for b.Loop() {
		run()
	}
}
