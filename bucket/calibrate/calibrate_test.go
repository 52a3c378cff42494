package calibrate

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func TestThePublicAccessLog(t *testing.T) {
	log, g := shared(t, "access.log"), goal(99)
	r := run(t, log, g)
	if r.Subjects != 881 || r.SubjectsDenied > 8 || !strings.Contains(r.Peaks.Finding, "too little to tell") {
		t.Errorf("%d of %d addresses denied. %s", r.SubjectsDenied, r.Subjects, r.Peaks.Finding)
	}
	if s := replayed(t, log, r.Policy); !reflect.DeepEqual(s.Timeline, r.Timeline) {
		t.Error("a replay has another timeline")
	}
	// Two addresses send over half of the flood on xmlrpc.php.
	for i, ip := range []string{"ip=198.18.2.76", "ip=198.18.2.77"} {
		if d := r.MostDenied[i]; d.Subject != ip || 3*d.Denied < 2*d.Requests {
			t.Errorf("got %+v; want two thirds of %s denied", d, ip)
		}
	}
	g.Per = []string{"ip"}
	denied := func(rate bucket.Rate, burst bucket.Units) (requests, subjects int) {
		l := replayed(t, log, g.yaml(rate, burst, nil)).Limits[0]
		return l.Denied, l.SubjectsDenied
	}
	for _, fit := range r.TradeOff {
		if requests, subjects := denied(fit.Rate.Rate, fit.Burst); requests != fit.Denied || subjects != fit.SubjectsDenied || subjects > 8 {
			t.Errorf("%+v: a replay denies %d requests of %d addresses", fit, requests, subjects)
		}
		if _, subjects := denied(fit.Rate.Rate, fit.Burst-1); subjects <= 8 {
			t.Errorf("%+v: a smaller burst would do", fit)
		}
	}
	if _, subjects := denied(ladder[slices.Index(ladder, r.Rate.Rate)-1], r.Burst); subjects <= 8 {
		t.Errorf("%+v: a slower rate would do", r.Fit)
	}
}

// steady is a hundred clients that each send four requests at once every minute for an
// hour, and one that floods.
func steady() string {
	var calls []call
	for minute := range 60 {
		for client := range 99 {
			calls = append(calls, call{time.Duration(minute) * time.Minute, fmt.Sprint("c", client), 4})
		}
	}
	for second := range 600 {
		calls = append(calls, call{time.Duration(second) * time.Second, "flood", 1})
	}
	return csv(calls)
}

func TestKnownAnswers(t *testing.T) {
	input := steady()
	for want, change := range map[string]func(*Goal){
		"4/minute 4 1":   func(*Goal) {},
		"1/s 4 0":        func(g *Goal) { g.Percentile = Everyone },
		"3/minute 63 1":  func(g *Goal) { g.Rate = bucket.Rate{Count: 3, Period: time.Minute} },
		"2/minute 122 1": func(g *Goal) { g.Burst = 122 },
	} {
		g := goal(99)
		change(&g)
		if g.Percentile == Everyone {
			g.Horizon = time.Minute
		}
		if r := run(t, input, g); fmt.Sprint(r.Rate, " ", r.Burst, " ", r.SubjectsDenied) != want {
			t.Errorf("got %+v, want %s", r.Fit, want)
		}
	}
}

// The search must find what trying every rate finds.
func TestTheSearchMissesNothing(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		var calls []call
		for range 30 {
			at, ip := time.Duration(random.Int64N(int64(2*time.Hour))), fmt.Sprint("c", random.IntN(12))
			for gap := 1 + random.Int64N(int64(time.Minute)); random.IntN(6) > 0; at += time.Duration(random.Int64N(gap)) {
				calls = append(calls, call{at, ip, random.IntN(4)})
			}
		}
		input, g := csv(calls), goal(Percentile(70+random.IntN(31)))
		g.Horizon = time.Duration(1+random.IntN(1000)) * time.Second
		r := run(t, input, g)
		p, _ := g.Policy()
		rec, _, err := record(reader(input, p), &g, scratch(t))
		if err != nil {
			t.Fatal(err)
		}
		s := newSearch(rec, &g, g.Percentile.beyond(r.Subjects), nil)
		for _, rate := range ladder {
			if refill(rate, s.horizon) <= float64(r.Most) && s.shown(rate) && s.most(rate, s.burst(rate)) < s.most(r.Rate.Rate, r.Burst) {
				t.Errorf("seed %d: %v with a burst of %d is tighter than %+v", seed, rate, s.burst(rate), r.Fit)
			}
		}
	}
}

func TestTheLadder(t *testing.T) {
	for i, rate := range ladder[1:] {
		step := refill(rate, bucket.Day) / refill(ladder[i], bucket.Day)
		if parsed, err := policy.ParseRate(rate.String()); err != nil || parsed != rate || step <= 1 || i >= 9 && step > 1.1001 {
			t.Errorf("%v follows %v", rate, ladder[i])
		}
	}
}

func TestTheGoalIsSpeltAsGiven(t *testing.T) {
	const input = "time,tenant,user,path,tokens\n1800000000,t,u,/a: b,70\n1800000001,t,bot,/c,900\n1800000002,t,u,/d,900\n1800000060,t,u,/c,5\n"
	g := goal(99)
	g.Per, g.Unit, g.Shadow = []string{"tenant", "user|ip"}, "tokens", true
	g.Match = []bucket.Attribute{{Name: "path", Value: "/a: b"}, {Name: "path", Value: "/c*"}}
	g.Except = []bucket.Attribute{{Name: "user", Value: "bot"}, {Name: "user", Value: "*\nrate: 0/s"}}
	r := run(t, input, g)
	const want = `version: 1
limits:
  - name: a
    match: {path: ["/a: b", /c*]}
    except: [{user: bot}, {user: "*\nrate: 0/s"}]
    per: [tenant, user|ip]
    unit: tokens
    rate: 70/minute
    burst: 70
    shadow: true
`
	if !strings.HasSuffix(r.Policy, want) || r.Met != 2 {
		t.Errorf("%d met\n%s", r.Met, r.Policy)
	}
}

func TestWarnings(t *testing.T) {
	for input, want := range map[string]string{
		"time\n1800000000\n1800090000\n":               "All requests count as one subject",
		"time,ip\n1800000000,a\n1800090000,b\n":        "too few subjects (2)",
		"time,ip\n1800000000,a\n":                      "less than a day",
		"time,ip\n1800000000,a\n1800090000,b\nnever,c": "lines were skipped",
	} {
		if r := run(t, input, goal(99)); !strings.Contains(strings.Join(r.Warnings, "\n"), want) {
			t.Errorf("%q: got %q, want %q", input, r.Warnings, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const two = "time,ip\n1800000000,a\n1800000000,a\n"
	for _, c := range []struct {
		input  string
		change func(*Goal)
		want   string
	}{
		{two, func(g *Goal) { g.Per = []string{"user"} }, "none of the 2 requests meets the limit, which needs user; no line gives user"},
		{"time\n1800000000\n", func(g *Goal) { g.Unit = "tokens" }, "--column units.tokens=COLUMN"},
		{two, func(g *Goal) { g.Burst = 1 }, "no rate will do with a burst of 1"},
		{two, func(g *Goal) { g.Name = "a b" }, "name: "},
		{"time,cost\n1800000000,0\n", func(*Goal) {}, "a cost of 0"},
		{"time,cost\n1800000000,999999999999999\n1800000000,1\n", func(*Goal) {}, "needs a burst of over"},
	} {
		g := goal(99)
		c.change(&g)
		if _, err := attempt(t, c.input, g); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestTheOrderOfLinesChangesNothing(t *testing.T) {
	want := run(t, "time\n1800000000\n1800000001\n1800009000\n", goal(99))
	for _, input := range []string{"time\n1800009000\n1800000001\n1800000000\n", "time\n1800000000\n1800009000\n1800000001\n"} {
		got := run(t, input, goal(99))
		if got.Policy != want.Policy || got.Unsorted == 0 {
			t.Errorf("%q, with %d out of order, gives\n%s\nand not\n%s", input, got.Unsorted, got.Policy, want.Policy)
		}
	}
}

// unreadable is a scratch file on a disk that fails.
type unreadable struct{ io.WriteSeeker }

var errDisk = errors.New("disk gone")

func (unreadable) Read([]byte) (int, error) { return 0, errDisk }

func TestALostScratchFileGivesNoResult(t *testing.T) {
	g := goal(99)
	p, _ := g.Policy()
	if r, err := Run(reader("time,ip\n1800000000,a\n", p), g, unreadable{scratch(t)}, nil); !errors.Is(err, errDisk) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestPercentiles(t *testing.T) {
	for text, beyond := range map[string]int{"99": 10, "99.9%": 1, "p95": 50, "99,5": 5, "99.95": 0, "100": 0, "0.99": -1, "0": -1, "101": -1, "NaN": -1, "": -1} {
		if p, err := ParsePercentile(text); (err != nil) != (beyond < 0) || err == nil && p.beyond(1000) != beyond {
			t.Errorf("%q: got %v, %v; want %d of 1000 beyond it", text, p, err, beyond)
		}
	}
}
