package replay_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
)

func limits(t testing.TB, list string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte("limits: [" + strings.Join(strings.Fields(list), " ") + "]"))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func run(t *testing.T, list, input string, options replay.Options) *replay.Summary {
	t.Helper()
	s, err := replay.Run(reader(input), limits(t, list), options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func reader(input string) *traffic.Reader {
	return traffic.NewReader(traffic.Options{}, traffic.File{Reader: strings.NewReader(input)})
}

func hit(ip string, second int, path string) string {
	return fmt.Sprintf("%s - - [29/Jan/2025:00:00:%02d +0000] \"GET %s HTTP/1.1\" 200 5\n", ip, second, path)
}

var midnight = time.Date(2025, time.January, 29, 0, 0, 0, 0, time.UTC)

func TestAnEarlierLineCountsAtItsOwnTime(t *testing.T) {
	// The second address's bucket has refilled by its next request.
	input := hit("192.0.2.1", 10, "/") + hit("192.0.2.2", 9, "/") + hit("192.0.2.2", 10, "/")
	if s := run(t, "{name: a, per: ip, rate: 1/s}", input, replay.Options{}); s.Allowed != 3 {
		t.Errorf("%d allowed, want 3", s.Allowed)
	}
}

func TestSummary(t *testing.T) {
	input := hit("192.0.2.1", 10, "/login") + hit("192.0.2.1", 7, "//login") + hit("192.0.2.1", 11, "/login?x") +
		hit("2001:db8::1", 12, "/login") + hit("2001:db8::2", 12, "/login") + hit("192.0.2.9", 13, "") + hit("192.0.2.9", 13, "/login")
	got := run(t, `{name: login, match: {path: /login}, per: ip, rate: 1/minute, variants: [{name: six, match: {ip: "::/0"}}]},
		{name: watch, match: {path: /login}, rate: 2/minute, shadow: true}, {name: idle, per: user, rate: 1/s}`, input, replay.Options{})
	want := replay.Outcome{
		Allowed: 4, Denied: 3, Unmatched: 1,
		Limits: []replay.LimitSummary{{
			Name: "login", Counts: replay.Counts{Met: 6, Denied: 3, Subjects: 3, SubjectsDenied: 2},
			Variants: []replay.VariantSummary{
				{Counts: replay.Counts{Met: 4, Denied: 2, Subjects: 2, SubjectsDenied: 1}},
				{Name: "six", Counts: replay.Counts{Met: 2, Denied: 1, Subjects: 1, SubjectsDenied: 1}},
			},
			Spread: traffic.Spread{{Least: 1, Most: 1, Subjects: 1, Requests: 1}, {Least: 2, Most: 3, Subjects: 2, SubjectsDenied: 2, Requests: 5, Denied: 3}},
		}, {
			Name: "watch", Counts: replay.Counts{Met: 6, Denied: 2, Subjects: 1, SubjectsDenied: 1}, Shadow: true,
			Spread: traffic.Spread{{Least: 1, Most: 1}, {Least: 2, Most: 3}, {Least: 4, Most: 7, Subjects: 1, SubjectsDenied: 1, Requests: 6, Denied: 2}},
		}, {
			Name: "idle", Spread: traffic.Spread{},
		}},
		MostDenied: []replay.Denied{
			{Limit: "login", Subject: "ip=192.0.2.1", Requests: 3, Denied: 2},
			{Limit: "watch", Subject: "everyone", Requests: 6, Denied: 2, Shadow: true},
			{Limit: "login", Subject: "ip=2001:db8::/64", Requests: 2, Denied: 1},
		},
		Timeline: traffic.Timeline{From: midnight.Add(7 * time.Second), Width: time.Second, Steps: []traffic.Step{
			{Requests: 1}, {}, {}, {Requests: 1, Denied: 1}, {Requests: 1, Denied: 1}, {Requests: 2, Denied: 1}, {Requests: 2, Shadowed: 1},
		}},
	}
	if !reflect.DeepEqual(got.Outcome, want) || got.Requests != 7 {
		t.Errorf("of %d requests:\n got %+v\nwant %+v", got.Requests, got.Outcome, want)
	}
}

func TestAHookEndsTheReplay(t *testing.T) {
	stop, calls := errors.New("pipe closed"), 0
	_, err := replay.Run(reader(strings.Repeat(hit("192.0.2.1", 0, "/"), 5)), limits(t, "{name: a, rate: 2/s}"), replay.Options{
		Decided: func(_ *traffic.Request, d *bucket.Decision) error {
			calls++
			if !d.Allowed {
				return stop
			}
			return nil
		},
	})
	if !errors.Is(err, stop) || calls != 3 {
		t.Errorf("ended with %v after %d decisions; want the hook's error after 3", err, calls)
	}
}

func TestTheMostDeniedOutlastsACrowd(t *testing.T) {
	var input strings.Builder
	input.WriteString(strings.Repeat(hit("192.0.2.1", 0, "/"), 3))
	for i := range 1000 {
		input.WriteString(hit(fmt.Sprintf("10.0.%d.%d", i>>8, i&255), 0, "/"))
	}
	s := run(t, "{name: a, per: ip, rate: 0/s}", input.String(), replay.Options{})
	if top := s.MostDenied[0]; s.Limits[0].SubjectsDenied != 1001 || len(s.MostDenied) != 10 || top.Subject != "ip=192.0.2.1" || top.Denied != 3 {
		t.Errorf("%+v, most denied %v", s.Limits[0].Counts, s.MostDenied)
	}
}

func TestComparison(t *testing.T) {
	input := strings.Repeat(hit("192.0.2.1", 0, "/a"), 5) + strings.Repeat(hit("192.0.2.2", 1, "/b"), 4) + hit("192.0.2.3", 2, "/b") +
		// Only the first policy takes this line, so it must count for neither.
		`{"time": "2025-01-29T00:00:03Z", "rates": {"a": "1/s"}}`
	const first, second = "{name: a, per: ip, rate: 3/hour, caller_rate: true}", "{name: b, match: {path: /b}, per: ip, rate: 1/hour}"
	got, err := replay.Compare(reader(input), limits(t, first), limits(t, second), replay.Options{})
	if err != nil {
		t.Fatal(err)
	}
	want := []replay.Affected{{Subject: "ip=192.0.2.1", Change: replay.Change{NewlyAllowed: 2}}, {Subject: "ip=192.0.2.2", Change: replay.Change{NewlyDenied: 2}}}
	if got.Requests != 10 || got.Skipped != 1 || got.Change != (replay.Change{NewlyDenied: 2, NewlyAllowed: 2}) ||
		got.SubjectsAffected != 2 || !reflect.DeepEqual(got.MostAffected, want) {
		t.Errorf("got %+v", got)
	}
	readable, _, _ := strings.Cut(input, "{")
	for i, list := range []string{first, second} {
		if alone := run(t, list, readable, replay.Options{}); !reflect.DeepEqual(got.Policies[i], alone.Outcome) {
			t.Errorf("policy %d:\ncompared %+v\n   alone %+v", i, got.Policies[i], alone.Outcome)
		}
	}
}
