package tenants

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
)

const replayWarmUp, replayMeasured = 5 * time.Second, 30 * time.Second

var logStart = time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)

// record writes a case's calls as CSV, and returns the tenant of each line. Unless a tenant is modest,
// its calls wait for up to wait.
func record(c Case, wait time.Duration) (log string, tenantOf map[int]int) {
	var text strings.Builder
	text.WriteString("time,case,tenant,plan,tokens,wait_ms,duration_ms\n")
	tenantOf = map[int]int{}
	for i, t := range c.Tenants {
		dice, waits := rand.New(rand.NewPCG(1, uint64(i))), wait
		if t.Role == Modest {
			waits = 0
		}
		pause := func() time.Duration { return time.Duration(dice.ExpFloat64() * float64(t.Every)) }
		for at := pause(); at < replayWarmUp+replayMeasured; at += pause() {
			tokens, lasts := t.Size/2+1+dice.Int64N(t.Size), time.Duration((0.5+dice.Float64())*float64(c.Lasts))
			fmt.Fprintf(&text, "%s,%s,%s,%s,%d,%d,%d\n",
				logStart.Add(at).Format(time.RFC3339Nano), c.Name, t.Name, t.plan(), tokens, waits.Milliseconds(), lasts.Milliseconds())
			tenantOf[len(tenantOf)+2] = i
		}
	}
	return text.String(), tenantOf
}

func replayed(t *testing.T, c Case, source string, wait time.Duration) *Result {
	p, err := policy.Parse([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	log, tenantOf := record(c, wait)
	result := &Result{Case: c, Measured: replayMeasured, Got: make([]Got, len(c.Tenants))}
	count := func(r *traffic.Request, d *bucket.Decision) error {
		const from, until = replayWarmUp, replayWarmUp + replayMeasured
		got, began := &result.Got[tenantOf[r.Line]], r.Time.Sub(logStart)+d.Waited
		if d.Allowed {
			got.Held += max(min(began+r.Duration, until)-max(began, from), 0)
		}
		if began < from || began >= until {
			return nil
		}
		got.Calls++
		if d.Allowed {
			got.Passed++
			got.Tokens += int64(d.Limits[0].Amount)
		}
		return nil
	}
	input := traffic.NewReader(traffic.Options{For: []*policy.Policy{p}}, traffic.File{Reader: strings.NewReader(log)})
	s, err := replay.Run(input, p, replay.Options{Decided: count})
	if err != nil || s.Requests != len(tenantOf) {
		t.Fatalf("%s: got %+v, %v", c.Name, s, err)
	}
	if result.Used() > 1.01+float64(c.Burst)/float64(max(c.Rate, 1))/replayMeasured.Seconds() {
		t.Errorf("more was used than there is: %v", result)
	}
	t.Logf("%v, with waits of up to %v", result, wait)
	return result
}

func TestAReplayGivesEveryTenantItsShare(t *testing.T) {
	skipIfShort(t)
	meets := func(c Case, wait time.Duration) {
		for _, miss := range replayed(t, c, Policy(c), wait).Misses() {
			t.Errorf("%s, with waits of up to %v: %s", c.Name, wait, miss)
		}
	}
	for _, c := range Slots("slots") {
		meets(c, 0)
		meets(c, time.Second)
	}
	meets(Tokens("reserves", 100*ms)[2], 0)
}

func TestAReplayWithoutFairSharesMissesTheTargets(t *testing.T) {
	skipIfShort(t)
	c := Slots("slots")[2]
	source, _, _ := strings.Cut(Policy(c), ", fair:")
	if r := replayed(t, c, source+"}", 0); r.Modest() >= MinModest || r.Jain() >= MinJain {
		t.Errorf("the case does not need fairness: %v", r)
	}
}

func TestAReplayGivesBatchWorkOnlyWhatIsLeft(t *testing.T) {
	skipIfShort(t)
	c := Interactive("interactive")
	without, with := replayed(t, c, Policy(c), 0), replayed(t, c.WithBatch(), Policy(c.WithBatch()), 0)
	if math.Abs(with.Interactive()/without.Interactive()-1) > MaxBatchCosts {
		t.Errorf("interactive calls had %.3f of the rate, and %.3f beside batch work", without.Interactive(), with.Interactive())
	}
}
