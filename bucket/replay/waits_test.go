package replay_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// Four requests come at once to a limit of one in ten seconds, and one that does not wait follows.
const waitingTraffic = `time,wait_ms
2027-03-01T00:00:00Z,60000
2027-03-01T00:00:00Z,60000
2027-03-01T00:00:00Z,15000
2027-03-01T00:00:00Z,60000
2027-03-01T00:00:15Z,
`

func TestAReplayLetsRequestsWait(t *testing.T) {
	var answers []string
	s := run(t, "{name: l, rate: 1/10s}", waitingTraffic, replay.Options{Decided: func(r *traffic.Request, d *bucket.Decision) error {
		answers = append(answers, fmt.Sprint(r.Line, " ", d.Allowed, " ", d.Waited))
		return nil
	}})
	if got, want := strings.Join(answers, ", "), "2 true 0s, 4 false 0s, 3 true 10s, 6 false 0s, 5 true 20s"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if s.Allowed != 3 || s.Waited != 2 || s.LongestWaitMs != 20_000 || s.TotalWaitMs != 30_000 {
		t.Errorf("got %+v", s.Outcome)
	}
}

func TestAComparisonPairsAnswersThatComeAtOtherTimes(t *testing.T) {
	c, err := replay.Compare(reader(waitingTraffic), limits(t, "{name: l, rate: 1/10s}"), limits(t, "{name: l, rate: 1/s}"), replay.Options{})
	if err != nil || c.Change != (replay.Change{NewlyAllowed: 2}) {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestAPolicyTestGoesOnBesideAWaiter(t *testing.T) {
	p := limits(t, "{name: slot, algorithm: concurrency, max: 1}")
	for waited, passes := range map[string]bool{"7s": true, "8s": false} {
		result := runTests(t, p, oneTest(`{reserve: first, expect: allowed},
			{reserve: second, wait: 30s, expect: allowed, waited: `+waited+`},
			{reserve: third, wait: 30s, expect: denied, waited: 30s},
			{after: 7s, settle: first}`))[0]
		if (result.Failure == nil) != passes {
			t.Errorf("with waited: %s, got %+v", waited, result.Failure)
		}
	}
}
