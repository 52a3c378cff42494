package replay_test

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/replay"
)

// accessLog returns the public log of Rootly AI Labs, with its addresses replaced.
func accessLog(t *testing.T) []byte {
	t.Helper()
	log, err := os.ReadFile("../../../shared/data/access.log")
	if err != nil {
		t.Skipf("the public access log is not beside this checkout: %v", err)
	}
	return log
}

func TestRealTraffic(t *testing.T) {
	log := accessLog(t)
	for _, c := range []struct {
		limits  string
		allowed int
	}{
		{`{name: xmlrpc, match: {method: POST, path: /xmlrpc.php}, per: ip, rate: 5/minute},
		  {name: all, per: ip, rate: 30/minute, burst: 20}`, 3417},
		{"{name: a, per: ip, rate: 10/minute, algorithm: token_bucket}", 3311},
		{"{name: a, per: ip, rate: 10/minute, algorithm: leaky_bucket}", 3311},
		{"{name: a, per: ip, rate: 10/minute, algorithm: fixed_window}", 3231},
		{"{name: a, per: ip, rate: 10/minute, algorithm: sliding_log}", 3020},
		{"{name: a, per: ip, rate: 10/minute, algorithm: sliding_window}", 3043},
	} {
		s, err := replay.Run(reader(string(log)), limits(t, c.limits), replay.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if s.Requests != 4775 || s.Skipped != 0 || s.Garbled != 28 || s.Allowed != c.allowed || s.Denied != 4775-c.allowed {
			t.Errorf("%s: %d of %d allowed and %d skipped; want %d of 4775", strings.Fields(c.limits), s.Allowed, s.Requests, s.Skipped, c.allowed)
		}
	}
}

func TestRealTrafficInAnyOrder(t *testing.T) {
	lines := slices.Collect(strings.Lines(string(accessLog(t))))
	second := func(line string) int64 {
		stamp, err := time.Parse("[02/Jan/2006:15:04:05", strings.Fields(line)[3])
		if err != nil {
			t.Fatal(err)
		}
		return stamp.Unix()
	}
	// written returns the log of a server that wrote each line some seconds after its time.
	written := func(delay func(line int) int64) string {
		due, order := make([]int64, len(lines)), make([]int, len(lines))
		for i, line := range lines {
			due[i], order[i] = second(line)+delay(i), i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(due[a], due[b]) })
		var log strings.Builder
		for _, i := range order {
			log.WriteString(lines[i])
		}
		return log.String()
	}
	denied := func(log string) int {
		s, err := replay.Run(reader(log), limits(t, "{name: a, per: ip, rate: 30/minute, burst: 20}"), replay.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return s.Denied
	}
	want := denied(written(func(int) int64 { return 0 }))
	for name, delay := range map[string]func(int) int64{
		"slow requests":   func(line int) int64 { return int64(line * 7919 % 590) },
		"two logs joined": func(line int) int64 { return int64(line % 2 * 86400) },
	} {
		got := denied(written(delay))
		if got != want || want == 0 {
			t.Errorf("%s: %d are denied, and %d of the sorted log", name, got, want)
		}
	}
}
