package traffic_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// timed describes one line's request by when it began and how long it lasted, or else returns the error.
func timed(o traffic.Options, input string) (text string) {
	_, err := traffic.NewReader(o, traffic.File{Reader: strings.NewReader(input)}).Each(func(r *traffic.Request) error {
		text = fmt.Sprint("at ", r.Time.Sub(midnight), " for ", r.Duration)
		return nil
	})
	if err != nil {
		return err.Error()
	}
	return text
}

func TestDurationsAsPeopleWriteThem(t *testing.T) {
	const refused = "duration_ms: expected a duration from 0 to a day"
	for cell, want := range map[string]string{
		"250": "for 250ms", "123.456": "for 123.456ms", "2,5": "for 2.5ms", "1e3": "for 1s", "1.5 S": "for 1.5s", "86400000": "for 24h0m0s",
		"86400001": refused, "-5": refused, "NaN": refused, "1e999": refused, "soon": refused, "1,500": "could mark thousands or decimals",
	} {
		for _, input := range []string{
			"Time;Duration MS\n2025-01-29T00:00:00Z;" + cell,
			`{"time": "2025-01-29T00:00:00Z", "duration_ms": "` + cell + `"}`,
		} {
			if got := timed(traffic.Options{}, input); !strings.Contains(got, want) {
				t.Errorf("%q: got %q, want %q", input, got, want)
			}
		}
	}
	for input, want := range map[string]string{
		`{"time": "2025-01-29T00:00:00Z", "duration_ms": 0.5}`:            "at 0s for 500µs",
		`{"time": "2025-01-29T00:00:00Z", "duration_ms": null}`:           "at 0s for 0s",
		"time,duration_ms\n2025-01-29T00:00:00Z,7\n2025-01-29T00:00:01Z,": "at 1s for 0s",
	} {
		if got := timed(traffic.Options{}, input); got != want {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
	if got := timed(columns(t, "duration_ms=think+stream"), "time,think,stream\n2025-01-29T00:00:00Z,200,800"); got != "at 0s for 1s" {
		t.Errorf("of two named columns: got %q", got)
	}
}

func TestAPolicyKeepsItsOwnDurationColumn(t *testing.T) {
	for _, key := range []string{"unit", "per"} {
		p, err := policy.Parse([]byte("limits: [{name: a, rate: 9/s, " + key + ": duration_ms}]"))
		if err != nil {
			t.Fatal(err)
		}
		if got := timed(traffic.Options{For: []*policy.Policy{p}}, "time,duration_ms\n2025-01-29T00:00:00Z,7"); got != "at 0s for 0s" {
			t.Errorf("as its %s: got %q", key, got)
		}
	}
}

func TestAnAccessLogGivesDurationsOnlyWhenAsked(t *testing.T) {
	const (
		began, ended, untimed = "at 10s for 1.5s", "at 8.5s for 1.5s", "at 10s for 0s"
		stamp                 = "2025-01-29T00:00:10Z"
		w3c                   = "#Fields: date time c-ip time-taken"
	)
	for line, want := range map[string]string{
		`[` + stamp + `] "GET /a HTTP/1.1" 200 - 0 5 1500 1 "203.0.113.7" "demo" "id" "example.com" "192.0.2.9:80"`:                    began,
		`[` + stamp + `] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 5 1500 1 "203.0.113.7" "demo" "id" "example.com" "192.0.2.9:80"`: began,
		`203.0.113.7:4000 [29/Jan/2025:00:00:10.000] web app/s1 0/0/0/6/1500 200 132 - - ---- 1/1/0/0/0 0/0 "GET /a HTTP/1.1"`:         began,
		`203.0.113.7:4000 [29/Jan/2025:00:00:10.000] web app/s1 0/0/0/-1/-1 200 132 - - ---- 1/1/0/0/0 0/0 "GET /a HTTP/1.1"`:          untimed,
		`{"start_time": "` + stamp + `", "downstream_remote_address": "203.0.113.7:4000", "duration": 1500}`:                           began,
		`{"StartUTC": "` + stamp + `", "RequestMethod": "GET", "RequestPath": "/a", "Duration": 1500000000}`:                           began,
		`{"ts": 1738108810, "request": {"uri": "/a"}, "size": 5, "duration": 1.5}`:                                                     ended,
		`{"time_iso8601": "` + stamp + `", "remote_addr": "203.0.113.7", "request_time": "1.500"}`:                                     ended,
		`{"time_iso8601": "` + stamp + `", "remote_addr": "203.0.113.7", "duration_ms": 1500}`:                                         untimed,
		w3c + "\n2025-01-29 00:00:10 203.0.113.7 1500":                                                                                 ended,
		w3c + " x-edge-location\n2025-01-29 00:00:10 203.0.113.7 1.500 MXP":                                                            ended,
		hit("203.0.113.7", 10, "/a"): untimed,
	} {
		if got := timed(traffic.Options{LogDurations: true}, line); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
		if got := timed(traffic.Options{}, line); got != untimed {
			t.Errorf("%s: got %q without asking", line, got)
		}
	}
}
