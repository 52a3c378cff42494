package replay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// call is a request that comes so many seconds after midnight, waits up to some, and lasts for some.
func call(tenant string, at, wait, lasts int) string {
	return fmt.Sprintf(`{"time": %q, "attributes": {"tenant": %q}, "units": {"tokens": 10}, "wait_ms": %d, "duration_ms": %d}`+"\n",
		midnight.Add(time.Duration(at)*time.Second).Format(time.RFC3339), tenant, 1000*wait, 1000*lasts)
}

func TestARequestHoldsForItsDuration(t *testing.T) {
	const slot = "{name: l, algorithm: concurrency, max: 1}"
	for name, c := range map[string]struct{ limits, input, want string }{
		"a slot is free at the very end, and a denial holds none": {
			slot, call("a", 0, 0, 5) + call("a", 4, 0, 9) + call("a", 5, 0, 1), "1 true 0s, 2 false 0s, 3 true 0s",
		},
		"a request outlasts the default TTL": {
			slot, call("a", 0, 0, 600) + call("a", 599, 0, 0) + call("a", 600, 0, 0), "1 true 0s, 2 false 0s, 3 true 0s",
		},
		"a waiter's duration starts with its turn, which may be at its deadline": {
			slot, call("a", 0, 0, 5) + call("a", 1, 60, 7) + call("a", 2, 10, 1) + call("a", 2, 10, 1), "1 true 0s, 2 true 4s, 3 true 10s, 4 false 10s",
		},
		"a freed slot goes to the tenant that holds least": {
			"{name: l, algorithm: concurrency, max: 2, fair: {by: tenant}}",
			call("a", 0, 60, 5) + call("a", 0, 60, 20) + call("a", 1, 60, 1) + call("b", 2, 60, 3), "1 true 0s, 2 true 0s, 4 true 3s, 3 true 7s",
		},
		"units do not refill while they are held": {
			"{name: l, rate: 10/s, unit: tokens}", call("a", 0, 0, 5) + call("a", 3, 0, 0) + call("a", 5, 0, 0) + call("a", 6, 0, 0),
			"1 true 0s, 2 false 0s, 3 false 0s, 4 true 0s",
		},
		"a count of requests is charged at once": {
			"{name: l, rate: 1/s}", call("a", 0, 0, 5) + call("a", 1, 0, 5), "1 true 0s, 2 true 0s",
		},
	} {
		var answers []string
		run(t, c.limits, c.input, replay.Options{Decided: func(r *traffic.Request, d *bucket.Decision) error {
			answers = append(answers, fmt.Sprint(r.Line, " ", d.Allowed, " ", d.Waited))
			return nil
		}})
		if got := strings.Join(answers, ", "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestATenantsPartOfSlotsGoesByTime(t *testing.T) {
	s := run(t, "{name: l, algorithm: concurrency, max: 9, fair: {by: tenant}}", call("a", 0, 0, 3)+call("b", 0, 0, 1), replay.Options{})
	if len(s.Tenants) != 2 || s.Tenants[0].Part != 0.75 || s.Tenants[1].Part != 0.25 {
		t.Errorf("got %+v", s.Tenants)
	}
}

func TestAComparisonOfSlots(t *testing.T) {
	one, two := limits(t, "{name: l, algorithm: concurrency, max: 1}"), limits(t, "{name: l, algorithm: concurrency, max: 2}")
	c, err := replay.Compare(reader(call("a", 0, 0, 5)+call("a", 1, 2, 5)+call("a", 5, 0, 5)), one, two, replay.Options{})
	if err != nil || c.Change != (replay.Change{NewlyAllowed: 1}) {
		t.Errorf("got %+v, %v", c, err)
	}
}
