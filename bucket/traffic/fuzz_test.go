package traffic_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket/traffic"
)

// survive checks what holds of any input: time never runs backwards, no line counts
// twice, and a reason is safe to print.
func survive(t *testing.T, o traffic.Options, inputs ...string) {
	var files []traffic.File
	for i, input := range inputs {
		files = append(files, traffic.File{Name: fmt.Sprint(i), Reader: strings.NewReader(input)})
	}
	var last time.Time
	seen, visited := map[string]bool{}, 0
	o.For = append(o.For, testPolicy)
	stats, err := traffic.NewReader(o, files...).Each(func(r *traffic.Request) error {
		place := fmt.Sprint(r.File, ":", r.Line)
		if r.Time.Before(last) || seen[place] {
			t.Errorf("%s at %v comes twice, or after %v", place, r.Time, last)
		}
		last, seen[place] = r.Time, true
		visited++
		return nil
	})
	if err != nil {
		return
	}
	unsafe := func(s traffic.Skip) bool {
		return strings.ContainsFunc(s.Reason, func(r rune) bool { return !unicode.IsPrint(r) })
	}
	if visited == 0 || stats.Requests != visited || !stats.Until.Equal(last) || slices.ContainsFunc(stats.Skips, unsafe) {
		t.Errorf("%d visited; %+v", visited, stats)
	}
}

func FuzzLines(f *testing.F) {
	f.Add(hit("192.0.2.1", 0, `/a\x22`))
	for line := range logLines {
		f.Add(line)
	}
	f.Add(`{"time": "2025-01-29T00:00:00Z", "attributes": {"ip": 1}, "cost": 2, "units": {"u": 1}, "rates": {"a": "1/s"}}`)
	f.Fuzz(func(t *testing.T, input string) { survive(t, traffic.Options{}, input) })
}

func FuzzRecords(f *testing.F) {
	f.Add("date;time;ip;in;out\n29/01/2025;1:05 PM;\"a\nb\";1 200;5,0\n")
	f.Add("ts,in,out\n1738108800.5,1,\"1,000\"\n")
	f.Add(`{"ts": "Jan 29, 2025 @ 13:05:00", "attributes": {"ip": ["a"]}, "in": 1}`)
	o := columns(f, "units.tokens=in+out")
	o.Dates = traffic.DayFirst
	f.Fuzz(func(t *testing.T, input string) { survive(t, o, input) })
}

func FuzzMerge(f *testing.F) {
	f.Add(gzipped(hit("192.0.2.1", 5, "/")+hit("192.0.2.1", 1, "/")), "time\n1738108803\n1738108809")
	f.Fuzz(func(t *testing.T, a, b string) { survive(t, traffic.Options{}, a, b) })
}

// Whatever a client sends, the line that nginx writes for it is read as it was sent.
func FuzzWhatAClientSends(f *testing.F) {
	f.Add(`a" 200 5 "`, "x\\\"] \"\u00a0\xff")
	escape := func(s string) string {
		var b strings.Builder
		for _, c := range []byte(s) {
			if c < ' ' || c > '~' || c == '"' || c == '\\' {
				fmt.Fprintf(&b, `\x%02X`, c)
			} else {
				b.WriteByte(c)
			}
		}
		return b.String()
	}
	f.Fuzz(func(t *testing.T, path, agent string) {
		path, agent = "/"+path+"/", "a"+agent
		if len(path+agent) > 4096 {
			t.Skip("long values are cut")
		}
		got, _ := read(t, traffic.Options{}, strings.TrimSpace(hit("192.0.2.1", 0, escape(path)))+` "-" "`+escape(agent)+`"`)
		if want := fmt.Sprintf(`0s ip="192.0.2.1" method="GET" path=%q user_agent=%q`, path, agent); got[0] != want {
			t.Errorf("\n got %s\nwant %s", got[0], want)
		}
	})
}
