package process

import (
	"testing"
	"time"
)

func TestParseUsage(t *testing.T) {
	const stat = "42 (a (b) c) S 1 42 42 0 -1 4194560 900 7 8 9 150 25 1000 2000 20 0 9 0 77"
	const status = "Name:\ta\nVmHWM:\t    4096 kB\nVmRSS:\t    3072 kB\nRssAnon:\t    2048 kB\nRssFile:\t    1024 kB\n"
	want := Usage{CPU: 1750 * time.Millisecond, Resident: 3 << 20, Mapped: 1 << 20, Peak: 4 << 20}
	if got, err := parseUsage(stat, status); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if _, err := parseUsage("42 (a) S 1", status); err == nil {
		t.Error("a short stat was read")
	}
	if _, err := parseUsage(stat, "Name:\ta\n"); err == nil {
		t.Error("a status without memory was read")
	}
}
