package traffic_test

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/traffic"
)

func TestStats(t *testing.T) {
	input := hit("192.0.2.1", 700, "/") + hit("192.0.2.1", 697, "/") + hit("192.0.2.1", 99, "/") + hit("192.0.2.9", 703, "") + strings.Repeat("oops\n", 30)
	requests, got, err := each(traffic.Options{}, traffic.File{Name: "a.log", Reader: strings.NewReader(input)})
	if err != nil || len(got.Skips) != 20 || got.Skips[0].Place() != "a.log:5" || !strings.HasPrefix(requests[1], "11m37s ") {
		t.Fatalf("got %v, %+v, %v", requests, got, err)
	}
	want := &traffic.Stats{
		Requests: 4, From: midnight.Add(99 * time.Second), Until: midnight.Add(703 * time.Second), Garbled: 1,
		Late: 2, Lateness: 601 * time.Second, Unsorted: 1, FirstUnsorted: "a.log:3",
		Skipped: 30, Skips: got.Skips, Files: []traffic.FileStats{{Name: "a.log", Requests: 4, Skipped: 30}},
		Missing: []string{"user_agent", "units.tokens"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, clean := range []string{
		`{"time": "2025-01-29T00:00:00Z", "attributes": {"ip": "192.0.2.1"}}` + "\n" + hit("192.0.2.1", 1, "/") + hit("192.0.2.2", 2, "/"),
		"time,ip\n2025-01-29T00:00:00Z,192.0.2.1\n2025-01-29T00:00:01Z,192.0.2.1\n2025-01-29T00:00:02Z,192.0.2.2\n",
	} {
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		want, wantStats := read(t, traffic.Options{}, clean)
		for name, input := range map[string]string{
			"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
			"CR":               strings.ReplaceAll(clean, "\n", "\r"),
			"BOM":              "\ufeff" + clean,
			"joined with BOMs": strings.ReplaceAll(clean, "\n", "\n\ufeff"),
			"UTF-16":           wide,
			"blank lines":      "\n \n" + strings.ReplaceAll(clean, "\n", " \n\t\n  "),
			"no final newline": strings.TrimSpace(clean),
			"gzip":             gzipped(wide),
			"joined gzip":      gzipped(clean[:30]) + gzipped(clean[30:]),
		} {
			if got, stats := read(t, traffic.Options{}, input); len(got) != 3 || !slices.Equal(got, want) || !reflect.DeepEqual(stats, wantStats) {
				t.Errorf("%s:\n got %v %+v\nwant %v %+v", name, got, stats, want, wantStats)
			}
		}
	}
}

func TestFilesAreMergedInAnyOrder(t *testing.T) {
	logs := map[string]string{
		// The rotation falls within second 4, and the other server overlaps both.
		"a.log.1.gz": gzipped(hit("192.0.2.1", 0, "/") + hit("192.0.2.2", 4, "/")),
		"a.log":      hit("192.0.2.3", 4, "/") + hit("192.0.2.4", 9, "/"),
		"b.csv":      "time,ip\n2025-01-29T00:00:02Z,192.0.2.5\n2025-01-29T01:00:06+01:00,192.0.2.6\n",
		"empty.log":  "",
	}
	const want = `0s ip="192.0.2.1",2s ip="192.0.2.5",4s ip="192.0.2.2",4s ip="192.0.2.3",6s ip="192.0.2.6",9s ip="192.0.2.4"`
	for _, order := range []string{"a.log a.log.1.gz b.csv empty.log", "empty.log b.csv a.log.1.gz a.log", "b.csv a.log empty.log a.log.1.gz"} {
		var files []traffic.File
		for name := range strings.FieldsSeq(order) {
			files = append(files, traffic.File{Name: name, Reader: strings.NewReader(logs[name])})
		}
		requests, stats, err := each(traffic.Options{}, files...)
		if got := strings.ReplaceAll(strings.Join(requests, ","), ` method="GET" path="/"`, ""); err != nil || got != want || stats.Late != 0 {
			t.Errorf("%s: got %s, %v", order, got, err)
		}
	}
}

func TestLinesAreCountedHoweverTheyArrive(t *testing.T) {
	first := strings.ReplaceAll(hit("192.0.2.1", 0, "/")+"\n", "\n", "\r\n")
	for _, input := range []io.Reader{
		iotest.OneByteReader(strings.NewReader(first + "oops")),
		strings.NewReader(first + strings.Repeat("x", traffic.MaxLineBytes+1)),
		strings.NewReader(first + strings.Repeat("x", 5*traffic.MaxLineBytes)),
	} {
		if _, s, err := each(traffic.Options{}, traffic.File{Reader: input}); err != nil || s.Skipped != 1 || s.Skips[0].Line != 3 {
			t.Errorf("got %+v, %v; want line 3 skipped", s, err)
		}
	}
}

func TestFailures(t *testing.T) {
	line := hit("192.0.2.1", 0, "/")
	packed := gzipped(line)
	for want, input := range map[string]io.Reader{
		"the input is empty":                              strings.NewReader("\n\n"),
		"no line could be read (2 skipped); f:2: neither": strings.NewReader("\na,b\n1,2\n"),
		"(2 skipped); f:3: time: say whether the day":     strings.NewReader("Report\ntime\n01/02/2025 00:00\n"),
		"reading f:2: disk gone":                          io.MultiReader(strings.NewReader(line), iotest.ErrReader(errors.New("disk gone"))),
		"reading f:1: disk gone":                          iotest.ErrReader(errors.New("disk gone")),
		"reading f:2: unexpected EOF":                     strings.NewReader(packed[:len(packed)-4]),
	} {
		if _, _, err := each(traffic.Options{}, traffic.File{Name: "f", Reader: input}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEnrich(t *testing.T) {
	got, _ := read(t, traffic.Options{Enrich: func(c *bucket.Check) {
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: "country", Value: "IT"})
	}}, "time,ip\n1738108800,192.0.2.1")
	if want := `0s ip="192.0.2.1" country="IT"`; got[0] != want {
		t.Errorf("got %s, want %s", got[0], want)
	}
}

func TestATimelineWidensAndLosesNothing(t *testing.T) {
	var l traffic.Timeline
	const requests = 5000
	for i := range requests {
		step := l.At(midnight.Add(97*time.Second + time.Duration(i)*time.Minute))
		step.Requests++
		step.Denied += i % 2
	}
	var total traffic.Step
	for _, s := range l.Steps {
		total.Requests, total.Denied = total.Requests+s.Requests, total.Denied+s.Denied
	}
	if !l.From.Equal(midnight) || l.Width != 30*time.Minute || l.Steps[0].Requests != 29 || total != (traffic.Step{Requests: requests, Denied: requests / 2}) {
		t.Errorf("from %v by %v: first %+v, in all %+v", l.From, l.Width, l.Steps[0], total)
	}
}

func TestACopyIsPointedOut(t *testing.T) {
	log := func(lines int) string {
		var text strings.Builder
		for second := range lines {
			text.WriteString(hit("192.0.2.1", second, "/healthz"))
		}
		return text.String()
	}
	for what, c := range map[string]struct{ a, b, repeats string }{
		"in gzip":              {log(3), gzipped(log(3)), "a"},
		"with other line ends": {log(3), strings.ReplaceAll(log(3), "\n", "\r\n"), "a"},
		"of a log that grew":   {log(1200), gzipped(log(1100)), "a"},
		"another server's log": {log(900) + hit("192.0.2.2", 900, "/"), log(900) + hit("192.0.2.3", 900, "/"), ""},
	} {
		file := func(name, text string) traffic.File { return traffic.File{Name: name, Reader: strings.NewReader(text)} }
		_, stats, err := each(traffic.Options{}, file("a", c.a), file("b", c.b), file("empty", ""), file("empty too", ""))
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range []string{"", c.repeats, "", ""} {
			if got := stats.Files[i]; got.Repeats != want {
				t.Errorf("%s: %s repeats %q, not %q", what, got.Name, got.Repeats, want)
			}
		}
	}
}

func TestASkippedLineGivesNoSecretAway(t *testing.T) {
	const key, stamp = "sk-test-0123456789-wxyz", `{"time": "2025-01-29T00:00:00Z", `
	for input, want := range map[string]string{
		"time,ip\n" + key + ",192.0.2.1":                                       `found "****"`,
		"time,tokens,key\n2025-01-29 00:00,Bearer " + key:                      `found "Bearer ****"`,
		"time,ip\n2025-01-29-00.00.00.000000,192.0.2.1":                        `found "2025-01-29-00.00.00.000000"`,
		stamp + `"cost": "` + key + `"}`:                                       `found "****"`,
		stamp + `"attributes": "key=` + key + `"}`:                             "found a string",
		stamp + `"attributes": [{"name": "key", "value": "` + key + `"}]}`:     "found a list",
		stamp + `"attributes": {"key": ["sk-test"]}}`:                          "found a list",
		stamp + `"attributes": {"key": {"scheme": "bearer", "v": "sk-test"}}}`: "found an object",
	} {
		_, stats, _ := each(traffic.Options{}, traffic.File{Reader: strings.NewReader(input)})
		if len(stats.Skips) != 1 || !strings.HasSuffix(stats.Skips[0].Reason, want) {
			t.Errorf("%s: %+v does not end in %s", input, stats.Skips, want)
		}
	}
}
