package adapt_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/bucket/policy"
)

// start is a Monday's.
var start = bucket.At(time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC))

const minute = time.Minute

func limit(t testing.TB, keys string) *bucket.Limit {
	t.Helper()
	p, err := policy.Parse([]byte("limits: [{name: api, per: user, " + keys + "}]"))
	if err != nil {
		t.Fatal(err)
	}
	return p.Limits[0]
}

func subject(n int) bucket.Subject {
	random := rand.NewPCG(uint64(n), 7)
	return bucket.Subject{Hi: random.Uint64(), Lo: random.Uint64()}
}

// A crowd is subjects that each send at random, at a mean rate a second.
type crowd struct {
	first, subjects int
	rate            float64
	from, until     time.Duration
}

type request struct {
	at             time.Duration
	crowd, subject int
}

func traffic(crowds ...crowd) (requests []request) {
	for i, c := range crowds {
		random := rand.New(rand.NewPCG(uint64(i), 1))
		for at := c.from; ; {
			at += time.Duration(random.ExpFloat64() / c.rate / float64(c.subjects) * 1e9)
			if at >= c.until {
				break
			}
			requests = append(requests, request{at.Truncate(time.Microsecond), i, c.first + random.IntN(c.subjects)})
		}
	}
	slices.SortStableFunc(requests, func(a, b request) int { return cmp.Compare(a.at, b.at) })
	return requests
}

type outcome struct {
	// Both are by crowd.
	admitted, denied map[int]int
	changes          []adapt.Change
}

func replay(t *testing.T, keys string, requests []request) outcome {
	t.Helper()
	l, o := limit(t, keys), outcome{admitted: map[int]int{}, denied: map[int]int{}}
	book := adapt.NewBook([]*bucket.Limit{l})
	book.Changed = func(_ *bucket.Limit, c adapt.Change) { o.changes = append(o.changes, c) }
	var d bucket.Decision
	for _, r := range requests {
		book.Decide([]bucket.Draw{{Rule: l.Rules[0], Subject: subject(r.subject), Need: 1, Cost: 1}}, start.Add(r.at), &d)
		if d.Allowed {
			o.admitted[r.crowd]++
		} else {
			o.denied[r.crowd]++
		}
	}
	return o
}

const (
	fixed    = "rate: 1/s, burst: 10"
	adaptive = fixed + ", adaptive: {min: 30/minute, max: 3/s}"
)

// everyday is half an hour of subjects at half their rate.
var everyday = crowd{subjects: 100, rate: 0.5, until: 30 * minute}

// The figures in docs/adaptive.md are the log of this test and the next.
func TestABroadSurgeIsDeniedLess(t *testing.T) {
	for name, surge := range map[string]crowd{
		"the same subjects": {subjects: 100, rate: 1.5, from: 10 * minute, until: 20 * minute},
		"newcomers":         {first: 100, subjects: 100, rate: 2, from: 10 * minute, until: 20 * minute},
	} {
		requests := traffic(everyday, surge)
		without, with := replay(t, fixed, requests), replay(t, adaptive, requests)
		before, after := without.denied[0]+without.denied[1], with.denied[0]+with.denied[1]
		t.Logf("%s: of %d requests, %d are denied without and %d with, in %d changes", name, len(requests), before, after, len(with.changes))
		if after*4 > before {
			t.Fatalf("%s: %d denied, and %d without", name, after, before)
		}
		last := bucket.Unscaled
		for _, c := range with.changes {
			if ratio := c.Scale.Factor() / last.Factor(); ratio > 1.251 || ratio < 0.799 || c.Scale > 3000 || c.At < start.Add(surge.from) {
				t.Errorf("%s: from %d to %+v", name, last, c)
			}
			last = c.Scale
		}
		if end := with.changes[len(with.changes)-1]; last != bucket.Unscaled || end.Cause != adapt.Return || end.At > start.Add(surge.until+2*minute) {
			t.Errorf("%s: it ends with %+v", name, end)
		}
	}
}

func TestAFloodFromAFewGainsNothing(t *testing.T) {
	// Some subjects are always past their rate, as in real traffic.
	heavy := crowd{first: 500, subjects: 3, rate: 2, until: everyday.until}
	for _, flooders := range []int{1, 5, 10} {
		requests := traffic(crowd{first: 1000, subjects: flooders, rate: 30, from: 10 * minute, until: 20 * minute}, everyday, heavy)
		without, with := replay(t, fixed, requests), replay(t, adaptive, requests)
		t.Logf("%d flooders: %d admitted without and %d with, of %d", flooders, without.admitted[0], with.admitted[0], with.admitted[0]+with.denied[0])
		if with.admitted[0] != without.admitted[0] || with.changes != nil {
			t.Errorf("%d flooders got %d and not %d: %+v", flooders, with.admitted[0], without.admitted[0], with.changes)
		}
	}
}

func TestAFloodDoesNotTipABusyHour(t *testing.T) {
	o := replay(t, adaptive, traffic(
		crowd{subjects: 100, rate: 0.3, until: 10 * minute}, crowd{first: 500, subjects: 3, rate: 2, until: 10 * minute},
		crowd{subjects: 100, rate: 0.3, from: 6 * minute, until: 10 * minute},
		crowd{first: 1000, subjects: 10, rate: 10, from: 7 * minute, until: 10 * minute},
	))
	if o.changes != nil {
		t.Errorf("%+v", o.changes)
	}
}

func TestAFloodDoesNotProlongARaise(t *testing.T) {
	o := replay(t, adaptive, traffic(
		crowd{subjects: 100, rate: 0.5, until: 12 * minute}, crowd{first: 500, subjects: 8, rate: 3, until: 12 * minute},
		crowd{subjects: 100, rate: 2, from: 6 * minute, until: 8 * minute},
		crowd{first: 1000, subjects: 10, rate: 20, from: 7 * minute, until: 12 * minute},
	))
	if last := o.changes[len(o.changes)-1]; last.Scale != bucket.Unscaled {
		t.Errorf("%+v", o.changes)
	}
}

func TestWhatIsNoEvidenceMovesNothing(t *testing.T) {
	for name, crowds := range map[string][]crowd{
		"steady traffic":                           {everyday},
		"steady traffic past the rate":             {{subjects: 50, rate: 1.5, until: 30 * minute}},
		"too few subjects, but for one busy spell": {{subjects: 5, rate: 0.3, until: 30 * minute}, {subjects: 40, rate: 0.3, from: 10 * minute, until: 13 * minute}},
		"one spike":                                {everyday, {subjects: 100, rate: 10, from: 10 * minute, until: 10*minute + 10*time.Second}},
		"a surge that nobody runs out in":          {everyday, {first: 100, subjects: 300, rate: 0.3, from: 10 * minute, until: 20 * minute}},
		"a surge before anything is known":         {{subjects: 100, rate: 0.5, until: 3 * minute}, {subjects: 100, rate: 2, from: minute, until: 3 * minute}},
	} {
		if o := replay(t, adaptive, traffic(crowds...)); o.changes != nil {
			t.Errorf("%s: %+v", name, o.changes)
		}
	}
}

func TestALullLowersTheRateUntilDemandIsBack(t *testing.T) {
	o := replay(t, adaptive, traffic(
		crowd{subjects: 100, rate: 0.3, until: 15 * minute},
		crowd{subjects: 30, rate: 0.3, from: 15 * minute, until: 25 * minute},
		crowd{subjects: 100, rate: 0.3, from: 25 * minute, until: 30 * minute},
	))
	lowest := slices.MinFunc(o.changes, func(a, b adapt.Change) int { return cmp.Compare(a.Scale, b.Scale) })
	if last := o.changes[len(o.changes)-1]; lowest.Scale != 500 || lowest.Cause != adapt.Lull || last.Scale != bucket.Unscaled || len(o.changes) > 10 {
		t.Errorf("%+v", o.changes)
	}
}

func TestWatchingReportsAndDoesNotAct(t *testing.T) {
	requests := traffic(crowd{subjects: 50, rate: 0.5, until: 8 * minute}, crowd{subjects: 50, rate: 2, from: 6 * minute, until: 8 * minute})
	without, with := replay(t, fixed, requests), replay(t, fixed+", adaptive: {max: 3/s, watch: true}", requests)
	if len(with.changes) == 0 || !with.changes[0].Watched || fmt.Sprint(with.denied) != fmt.Sprint(without.denied) {
		t.Errorf("denied %v, and %v without: %+v", with.denied, without.denied, with.changes)
	}
}

func TestARaiseEndsInSilenceHoweverLong(t *testing.T) {
	requests := traffic(crowd{subjects: 50, rate: 0.5, until: 8 * minute}, crowd{subjects: 50, rate: 2, from: 6 * minute, until: 8 * minute})
	o := replay(t, fixed+", adaptive: {max: 3/s}", append(requests, request{at: 100 * bucket.Year}))
	if last := o.changes[len(o.changes)-1]; last.Scale != bucket.Unscaled || last.At > start.Add(10*minute) {
		t.Errorf("%+v", o.changes)
	}
}

// meter counts subjects that each ask once, for so many units, and run out if that is over ten.
func meter(l *bucket.Limit, meters *[bucket.Partitions]adapt.Meter, first, subjects int, units bucket.Units) {
	for n := range subjects {
		c := bucket.Cell{Draw: bucket.Draw{Rule: l.Rules[0], Subject: subject(first + n), Need: units}}
		c.Bucket.At = start
		if units > 10 {
			c.Verdict.Reason = bucket.Exhausted
		}
		meters[c.Subject.Partition()].Add(&c)
	}
}

func TestDemandIsTheSameHoweverPartitionsAreOwned(t *testing.T) {
	l := limit(t, adaptive)
	var meters [bucket.Partitions]adapt.Meter
	meter(l, &meters, 0, 100, 4)
	meter(l, &meters, 100, 10, bucket.MaxUnits)
	var owners [3]adapt.Census
	for p := range meters {
		meters[p].Collect(start, &owners[p%3])
	}
	sum := owners[2].Plus(owners[0]).Plus(owners[1])
	if got, want := sum.Demand(10), (adapt.Demand{Units: 400, Core: 360, Subjects: 110, Heavy: 10, Denied: 10}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAMultitudeIsSampledInBoundedMemory(t *testing.T) {
	l := limit(t, adaptive)
	var meters [bucket.Partitions]adapt.Meter
	meter(l, &meters, 0, 100_000, 2)
	if n := testing.AllocsPerRun(1, func() { meter(l, &meters, 100_000, 200_000, 2) }); n > bucket.Partitions {
		t.Errorf("%g allocations for 200,000 more subjects", n)
	}
	var census adapt.Census
	for p := range meters {
		meters[p].Collect(start, &census)
	}
	if d := census.Demand(10); math.Abs(d.Subjects/300_000-1) > 0.03 {
		t.Errorf("%+v", d)
	}
}

func TestATunerGoesOnTheSameFromItsStoredForm(t *testing.T) {
	l := limit(t, adaptive)
	tuner := adapt.NewTuner()
	tuner.Follow(l, start)
	run := func(tuner *adapt.Tuner, steps int, d adapt.Demand) string {
		for i := range steps {
			d.Units += float64(i % 3)
			tuner.Learn(l, tuner.Model.Next, d)
			if c := tuner.Propose(l); c != nil {
				tuner.Move(*c, tuner.Model.Next)
			}
		}
		stored, err := json.Marshal(tuner)
		if err != nil {
			t.Fatal(err)
		}
		return string(stored)
	}
	stored, restored := run(tuner, 70, adapt.Demand{Units: 1000, Subjects: 100, Heavy: 10}), new(adapt.Tuner)
	if err := json.Unmarshal([]byte(stored), restored); err != nil {
		t.Fatal(err)
	}
	surge := adapt.Demand{Units: 1e18, Core: 1e18, Subjects: 100, Heavy: 10, Denied: 50, Crowd: true}
	if run(tuner.Clone(), 20, surge) != run(restored, 20, surge) || restored.Scale != 3000 {
		t.Errorf("they differ, or the scale is %d", restored.Scale)
	}
	if run(tuner, 0, surge) != stored {
		t.Error("a clone changed its original")
	}

	for _, c := range []struct {
		keys    string
		scale   bucket.Scale
		learned bool
	}{
		{fixed + ", adaptive: {max: 2/s}", 2000, true},
		{fixed + ", adaptive: {max: 3/s, watch: true}", 1000, true},
		{fixed + ", adaptive: {max: 3/s, every: 1m}", 3000, false},
		{fixed, 1000, false},
	} {
		next := restored.Clone()
		next.Follow(limit(t, c.keys), restored.Model.Next)
		pace, _ := next.Pace.At(bucket.Never - 1)
		if learned := next.Model != nil && next.Model.Forecast != nil; next.Scale != c.scale || pace != c.scale || learned != c.learned {
			t.Errorf("under %s: scale %d, pace %d, learned %v", c.keys, next.Scale, pace, learned)
		}
	}
}
