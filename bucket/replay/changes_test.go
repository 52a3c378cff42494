package replay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
)

func TestAComparisonShowsWhatDemandChanged(t *testing.T) {
	// Forty addresses ask for a unit in each step of ten seconds, and for eight in a surge.
	var log strings.Builder
	for step := range 70 {
		at, checks := time.Date(2027, 3, 1, 0, 0, 10*step, 0, time.UTC), 40
		if step >= 30 && step < 50 {
			checks *= 8
		}
		for i := range checks {
			fmt.Fprintf(&log, "192.0.2.%d - - [%s] \"GET / HTTP/1.1\" 200 1\n", i%40, at.Format("02/Jan/2006:15:04:05 -0700"))
		}
	}
	var policies []*policy.Policy
	for _, keys := range []string{"", ", adaptive: {max: 48/minute}"} {
		p, err := policy.Parse([]byte("limits: [{name: api, per: ip, rate: 24/minute, burst: 8" + keys + "}]"))
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, p)
	}
	c, err := replay.Compare(traffic.NewReader(traffic.Options{}, traffic.File{Reader: strings.NewReader(log.String())}), policies[0], policies[1], replay.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if fixed, moved := c.Policies[0], c.Policies[1]; 2*moved.Denied > fixed.Denied || c.NewlyDenied > 0 || fixed.Limits[0].Adaptive != nil {
		t.Fatalf("%d are denied with it and %d without: %+v", moved.Denied, fixed.Denied, c.Change)
	}
	a := c.Policies[1].Limits[0].Adaptive
	if first, last := a.Moves[0], a.Moves[a.Count-1]; a.Highest != 2 || first.Rate != "30/minute" || first.Cause != adapt.Surge || last.Rate != "24/minute" {
		t.Errorf("%+v", a)
	}
}
