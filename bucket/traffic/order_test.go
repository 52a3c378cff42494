package traffic_test

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
)

func TestLinesInAnyOrderGiveTheSortedFile(t *testing.T) {
	log := func(seconds ...int) (text string) {
		for _, second := range seconds {
			text += hit("192.0.2.1", second, fmt.Sprint("/", second))
		}
		return text
	}
	want, _ := read(t, traffic.Options{}, log(0, 1, 599, 4000, 4001, 9000))
	for input, unsorted := range map[string]int{
		log(599, 0, 1, 4001, 4000, 9000):       0,
		log(0, 4000, 9000) + log(1, 599, 4001): 3,
		log(9000, 4001, 4000, 599, 1, 0):       5,
	} {
		got, stats := read(t, traffic.Options{}, input)
		if !slices.Equal(got, want) || stats.Unsorted != unsorted {
			t.Errorf("%s%d are unsorted, of %s", input, stats.Unsorted, got)
		}
	}
}

// A backwardsLog makes its lines as they are read, and calls reading before each.
type backwardsLog struct {
	left    int
	line    strings.Reader
	reading func(left int)
}

var longPath = "/" + strings.Repeat("x", 4000)

func (l *backwardsLog) Read(b []byte) (int, error) {
	if l.line.Len() == 0 {
		if l.left == 0 {
			return 0, io.EOF
		}
		l.left--
		l.reading(l.left)
		l.line.Reset(hit("192.0.2.1", l.left, longPath))
	}
	return l.line.Read(b)
}

func TestMemoryDoesNotFollowALogsLength(t *testing.T) {
	const lines, most = 12_000, 16 << 20 // the lines take three times that
	live := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before, held := live(), int64(0)
	sample := func(n int) {
		if n%2000 == 0 {
			held = max(held, live()-before)
		}
	}
	visited := 0
	_, err := traffic.NewReader(traffic.Options{}, traffic.File{Reader: &backwardsLog{left: lines, reading: sample}}).Each(func(r *traffic.Request) error {
		if r.Line != lines-visited || int(r.Time.Sub(midnight).Seconds()) != visited || r.Check.Attributes[2].Value != longPath {
			return fmt.Errorf("request %d is line %d, at %v", visited, r.Line, r.Time)
		}
		sample(visited)
		visited++
		return nil
	})
	if err != nil || visited != lines || held > most {
		t.Errorf("%d requests, with %d bytes held: %v", visited, held, err)
	}
}

func TestTheHourThatRepeatsIsReadInOrder(t *testing.T) {
	for _, c := range []struct{ zone, day, local, utc string }{
		{"Europe/Rome", "2026-10-25", "01:50 02:10 02:50 02:10 02:50 03:10", "23:50 00:10 00:50 01:10 01:50 02:10"},
		{"Europe/Rome", "2026-10-25", "02:30 02:00 02:30", "00:30 01:00 01:30"},
		// A slow request is logged after the change, and others before and after it.
		{"Europe/Rome", "2026-10-25", "02:58 02:57 02:59 02:01 02:59 02:03 02:02", "00:58 00:57 00:59 01:01 00:59 01:03 01:02"},
		{"Europe/Rome", "2026-10-25", "03:20 03:10 02:50 02:10 02:50 02:10 01:50", "02:20 02:10 01:50 01:10 00:50 00:10 23:50"},
		// Two logs are joined.
		{"Europe/Rome", "2026-10-25", "01:50 02:40 02:10 04:00 02:20 02:50 02:20", "23:50 00:40 01:10 03:00 00:20 00:50 01:20"},
		{"Europe/Rome", "2026-10-25", "02:50+02:00 02:10+02:00", "00:50 00:10"},
		{"Europe/Rome", "2026-03-29", "01:50 03:10", "00:50 01:10"},
		{"America/New_York", "2026-11-01", "00:50 01:10 01:50 01:10 02:10", "04:50 05:10 05:50 06:10 07:10"},
		{"Australia/Lord_Howe", "2026-04-05", "01:20 01:55 01:35 02:05", "14:20 14:55 15:05 15:35"},
	} {
		input := "time\n" + c.day + " " + strings.ReplaceAll(c.local, " ", "\n"+c.day+" ")
		got := make([]string, len(strings.Fields(c.local)))
		_, err := traffic.NewReader(traffic.Options{Zone: policy.Zone(c.zone)}, traffic.File{Reader: strings.NewReader(input)}).Each(func(r *traffic.Request) error {
			got[r.Line-2] = r.Time.Format("15:04")
			return nil
		})
		if err != nil || strings.Join(got, " ") != c.utc {
			t.Errorf("%s in %s:\n got %s, %v\nwant %s", c.local, c.zone, got, err, c.utc)
		}
	}
}
