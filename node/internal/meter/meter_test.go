package meter

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// rig is a meter under a policy that a test can change.
type rig struct {
	*Meter
	t       testing.TB
	inForce *policy.Policy
}

func newRig(t testing.TB, limits string) *rig {
	r := &rig{t: t}
	r.Meter = New(func() *policy.Policy { return r.inForce })
	r.apply(limits)
	return r
}

func (r *rig) apply(limits string) {
	var err error
	r.inForce, err = policy.Parse([]byte("limits: [" + limits + "]"))
	if err != nil {
		r.t.Fatal(err)
	}
}

// decided returns a check of name=value pairs, and its decision if the named limit has no room.
func (r *rig) decided(exhausted string, pairs ...string) (*bucket.Check, *bucket.Decision) {
	c, d := &bucket.Check{Cost: 1}, new(bucket.Decision)
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: name, Value: value})
	}
	draws, err := r.inForce.Match(c, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	verdicts := make([]bucket.Verdict, len(draws))
	for i := range draws {
		if draws[i].Rule.Limit.Name == exhausted {
			verdicts[i].Reason = bucket.Exhausted
		}
	}
	d.Combine(draws, verdicts)
	return c, d
}

func (r *rig) totals() map[string]Outcomes {
	totals := map[string]Outcomes{}
	for _, rule := range r.Traffic().Rules {
		totals[strings.TrimSpace(rule.Limit+" "+rule.Variant)] = rule.Total
	}
	return totals
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func near(t *testing.T, what string, got, want uint64, within float64) {
	t.Helper()
	if math.Abs(float64(got)-float64(want)) > within*float64(want) {
		t.Errorf("%s: got %d, want %d within %.0f%%", what, got, want, 100*within)
	}
}

const (
	api   = `{name: api, per: user, rate: 5/s, variants: [{name: vip, match: {tier: vip}, rate: 9/s}]}`
	three = api + `, {name: plan, per: tenant, rate: 5/s}, {name: trial, per: user, rate: 1/s, shadow: true}`
)

func TestEachLimitCountsItsOwnPart(t *testing.T) {
	r := newRig(t, three)
	r.Count(r.decided("", "user=a", "tenant=t"))
	r.Count(r.decided("plan", "user=a", "tenant=t"))
	r.Count(r.decided("trial", "user=a", "tier=vip"))
	r.Count(r.decided("", "other=1"))
	r.CountFailed(2)

	totals := r.totals()
	equal(t, "api", totals["api"], Outcomes{Allowed: 1, DeniedByOther: 1})
	equal(t, "its variant", totals["api vip"], Outcomes{Allowed: 1})
	equal(t, "plan", totals["plan"], Outcomes{Allowed: 1, Denied: 1})
	equal(t, "the shadow", totals["trial"], Outcomes{Allowed: 1, ShadowDenied: 1, DeniedByOther: 1})
	equal(t, "decisions", r.Traffic().Total, Decisions{Allowed: 3, Exhausted: 1, Failed: 2})
}

func TestCountsFollowTheNamesOfThePolicy(t *testing.T) {
	r := newRig(t, three)
	r.Count(r.decided("", "user=a", "tenant=t"))
	late, lateDecision := r.decided("", "tenant=t")

	r.apply(`{name: new, per: user, rate: 1/s}, {name: api, per: user, rate: 5/s, algorithm: sliding_log}`)
	r.Count(r.decided("", "user=a"))
	r.Count(late, lateDecision)
	totals := r.totals()
	equal(t, "rules", len(totals), 2)
	equal(t, "the limit that stayed", totals["api"].Allowed, 2)
	equal(t, "the new one", totals["new"].Allowed, 1)
}

func TestConcurrentCountsAreExact(t *testing.T) {
	r := newRig(t, api)
	var callers sync.WaitGroup
	for range 8 {
		c, d := r.decided("", "user=a")
		callers.Go(func() {
			for range 5000 {
				r.Count(c, d)
			}
		})
	}
	callers.Wait()
	equal(t, "allowed", r.totals()["api"].Allowed, 40_000)
}

func TestWhatIsRecentPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, api)
		go r.Run(t.Context())
		r.Count(r.decided("api", "user=a"))

		time.Sleep(2*window - time.Second)
		traffic := r.Traffic()
		equal(t, "window", traffic.Window, 2*window-time.Second)
		equal(t, "recent", traffic.Rules[0].Recent, Outcomes{Denied: 1})
		equal(t, "heaviest", traffic.Heaviest[0], Heavy{Key: traffic.Heaviest[0].Key, Limit: "api", Whose: "user=a", Checks: 1, Denied: 1})

		time.Sleep(2 * time.Second)
		traffic = r.Traffic()
		equal(t, "window", traffic.Window, window+time.Second)
		equal(t, "recent", traffic.Recent, Decisions{})
		equal(t, "total", traffic.Total, Decisions{Exhausted: 1})
		equal(t, "heaviest", len(traffic.Heaviest), 0)
	})
}

func TestSamplingIsBoundedUnbiasedAndRecovers(t *testing.T) {
	const events = 300_000
	var s sampler
	second := func(events int) (picked, weighed uint64) {
		for range events {
			weight := s.pick()
			picked, weighed = picked+min(weight, 1), weighed+weight
		}
		s.refit()
		return picked, weighed
	}
	for i, most := range []uint64{10 * sampleSize, 2 * sampleSize} {
		picked, weighed := second(events)
		near(t, "events", weighed, events, 0.3)
		if picked > most {
			t.Errorf("second %d: picked %d, want at most %d", i, picked, most)
		}
	}
	second(0)
	picked, _ := second(100)
	equal(t, "picked of a trickle", picked, 100)
}

func TestTheHeaviestStandOutOfACrowd(t *testing.T) {
	r := newRig(t, api)
	for i := range 20_000 {
		user := strconv.Itoa(i)
		if i%10 == 0 {
			user = "first"
		} else if i%50 == 1 && i > 10_000 {
			user = "late"
		}
		c, d := r.decided("", "user="+user)
		r.heaviest.add(r.inForce, c, d, 1)
	}
	all := r.Traffic().Heaviest
	slices.SortFunc(all, func(a, b Heavy) int { return cmp.Compare(b.Checks, a.Checks) })
	equal(t, "tracked", len(all), tracked)
	equal(t, "the heaviest", all[0].Whose, "user=first")
	equal(t, "its checks", all[0].Checks, 2000)
	equal(t, "the next", all[1].Whose, "user=late")
	near(t, "its checks", all[1].Checks, 200, 0.05)
	equal(t, "the crowd's", all[2].Checks, 1)
}

func TestLabels(t *testing.T) {
	const key = "sk-live-0123456789abcdef"
	for _, tc := range []struct{ per, attributes, want string }{
		{"ip", "ip=[2001:db8::1]:443", "ip=2001:db8::/64"},
		{"api_key", "api_key=" + key, "api_key=****cdef"},
		{"api_key", "api_key=hunter2", "api_key=****"},
		{"k", "k=" + key, "k=****cdef"},
		{"id", "id=1", "id=****"},
		{"session_id", "session_id=1", "session_id=****"},
		{"client_secret", "client_secret=1", "client_secret=****"},
		{"User-ID", "User-ID=ada", "User-ID=ada"},
		{"user|api_key", "api_key=" + key, "api_key=****cdef"},
		{"[tenant, token]", "tenant=acme token=" + key + " other=" + key, "tenant=acme token=****cdef"},
		{"user", "user=" + strings.Repeat("é", 100), "user=" + strings.Repeat("é", 56) + "…"},
		{"user", "user=a\xffb", "user=a\uFFFDb"},
		{"", "user=ada", "everyone"},
	} {
		per := ""
		if tc.per != "" {
			per = ", per: " + tc.per
		}
		r := newRig(t, "{name: l, rate: 1/s"+per+"}")
		r.Count(r.decided("", strings.Fields(tc.attributes)...))
		whose := r.Traffic().Heaviest[0].Whose
		equal(t, tc.attributes, whose, tc.want)
		equal(t, "valid", utf8.ValidString(whose), true)
	}
}

func TestHistogram(t *testing.T) {
	var h Histogram
	h.Add(time.Millisecond, 3)
	h.Add(time.Millisecond+1, 1)
	h.Add(time.Minute, 1<<30) // two thousand years
	d := h.Read()
	equal(t, "count", d.Count, 4+1<<30)
	equal(t, "within 1 ms", d.Within[time.Millisecond], 3)
	equal(t, "within 1 s", d.Within[time.Second], 4)
	equal(t, "seconds", math.Round(d.Seconds), 60<<30)
}

func TestCountingAllocatesNothing(t *testing.T) {
	r := newRig(t, three)
	checks, decisions := make([]*bucket.Check, 2*tracked), make([]*bucket.Decision, 2*tracked)
	for i := range checks {
		checks[i], decisions[i] = r.decided("", "user="+strconv.Itoa(i))
	}
	// Each of these is in the sample, and takes another's place.
	i := 0
	allocations := testing.AllocsPerRun(len(checks)-1, func() {
		r.End(r.Begin(), 1)
		r.Count(checks[i], decisions[i])
		i++
	})
	equal(t, "allocations", allocations, 0)
}
