package replay_test

import (
	"os"
	"strings"
	"testing"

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
