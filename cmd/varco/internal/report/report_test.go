package report_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/calibrate"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
	"github.com/varco-limiter/varco/cmd/varco/internal/report"
)

const hostile = "\"'></title></svg></pre><script>alert(1)</script><img src=x onerror=alert(1)>\u202e"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pages returns all three, for four days with busy evenings, in which the file, the
// policy, a subject and a bad line are all called name.
func pages(t *testing.T, name string) map[string]string {
	t.Helper()
	var lines strings.Builder
	line := func(hour int, user string) {
		stamp := time.Date(2027, time.March, 1, hour, 45*(hour%2), 0, 0, time.UTC).Format(time.RFC3339)
		fmt.Fprintf(&lines, `{"time": %q, "attributes": {"user": %+q}}`+"\n", stamp, user)
	}
	for range 9 {
		line(0, name)
	}
	for hour := range 4 * 24 {
		for i := range 1 + 3*(hour%24/18) {
			line(hour, fmt.Sprint(hour, "-", i))
		}
	}
	fmt.Fprintf(&lines, "{%+q: 1}", name)
	input := func() *traffic.Reader {
		return traffic.NewReader(traffic.Options{}, traffic.File{Name: name, Reader: strings.NewReader(lines.String())})
	}
	loose := must(policy.Parse([]byte("limits: [{name: a, per: user, rate: 6/day}]")))
	tight := must(policy.Parse([]byte("limits: [{name: a, per: user, rate: 2/day}]")))
	scratch := must(os.Create(filepath.Join(t.TempDir(), "scratch")))
	defer scratch.Close()
	goal := calibrate.Goal{
		Name: "a", Per: []string{"user"}, Except: []bucket.Attribute{{Name: "agent", Value: name}},
		Percentile: 99 * calibrate.Percent, Horizon: time.Minute,
	}
	var one, two, three strings.Builder
	for _, err := range []error{
		report.Replay(&one, must(replay.Run(input(), loose, replay.Options{})), name),
		report.Comparison(&two, must(replay.Compare(input(), loose, tight, replay.Options{})), [2]string{name, name}),
		report.Calibration(&three, must(calibrate.Run(input(), goal, scratch, nil))),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return map[string]string{"replay": one.String(), "comparison": two.String(), "calibration": three.String()}
}

func TestUsersTextAddsNoMarkup(t *testing.T) {
	tags := regexp.MustCompile(`</?\w+| [\w-]+="`)
	plain := pages(t, "ada")
	for kind, page := range pages(t, hostile) {
		if !slices.Equal(tags.FindAllString(page, -1), tags.FindAllString(plain[kind], -1)) || strings.Contains(page, "\u202e") {
			t.Errorf("%s: the text has changed the page's markup", kind)
		}
		if !regexp.MustCompile(`user=.*&lt;script&gt;alert\(1\)`).MatchString(page) {
			t.Errorf("%s: the subject is not shown", kind)
		}
	}
}

func TestPagesStandAlone(t *testing.T) {
	want := map[string][]string{
		"replay":      {"<b>174</b>allowed", "<b>3</b>denied", "Spread over subjects", "3 (33.3%)"},
		"comparison":  {"<b>3 → 7</b>", "<b>4</b>newly denied", "Most affected"},
		"calibration": {"<b>1 of 169</b>", "<b>8 of 177</b>", `class="chosen"`, "×4</td>"},
	}
	// The last is what html/template puts for a value that it cannot make safe.
	unwanted := regexp.MustCompile(`<script|src=|href=|url\(|@import|NaN|Inf\b|ZgotmplZ`)
	for kind, page := range pages(t, "ada") {
		if found := unwanted.FindString(page); found != "" {
			t.Errorf("%s has %s", kind, found)
		}
		for _, text := range append(want[kind], `<rect class="denied"`, "unknown field") {
			if !strings.Contains(page, text) {
				t.Errorf("%s lacks %s", kind, text)
			}
		}
	}
}

func TestColumnsAreToScale(t *testing.T) {
	// The first half hour has seven requests that pass, and three that do not.
	m := regexp.MustCompile(`10 requests, 3 denied</title><rect class="allowed".*? height="([\d.]+)"/><rect class="denied".*? height="([\d.]+)"`).
		FindStringSubmatch(pages(t, "ada")["replay"])
	if m == nil {
		t.Fatal("there is no such column")
	}
	if ratio := must(strconv.ParseFloat(m[1], 64)) / must(strconv.ParseFloat(m[2], 64)); ratio < 2.33 || ratio > 2.34 {
		t.Errorf("the heights are %s and %s", m[1], m[2])
	}
}

func TestAnAdaptiveLimitsChangesAreListed(t *testing.T) {
	moves := []replay.Move{{At: time.Date(2027, time.March, 1, 9, 0, 0, 0, time.UTC), Scale: 1.25, Rate: "25/s", Cause: "surge", Reason: "a crowd"}}
	var s replay.Summary
	s.Timeline.At(moves[0].At).Requests++
	s.Limits = []replay.LimitSummary{{Name: "api", Adaptive: &replay.Adaptation{Lowest: 1, Highest: 1.25, Count: 1, Moves: moves}}}
	var page strings.Builder
	if err := report.Replay(&page, &s, "p"); err != nil || !regexp.MustCompile(`(?s)1\.00 to 1\.25 times.*1 Mar 2027, 09:00:00.*surge.*a crowd.*25/s`).MatchString(page.String()) {
		t.Errorf("%v\n%s", err, &page)
	}
}

func TestTheLastLabelIsNotCutOff(t *testing.T) {
	var s replay.Summary
	monday := time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)
	s.Timeline.At(monday).Requests++
	s.Timeline.At(monday.AddDate(0, 0, 21)).Requests++
	var page strings.Builder
	if err := report.Replay(&page, &s, "p"); err != nil {
		t.Fatal(err)
	}
	m := regexp.MustCompile(`(?s)viewBox="0 0 (\d+) .*<text x="([\d.]+)"[^>]*>Mon 22 Mar<`).FindStringSubmatch(page.String())
	if m == nil {
		t.Fatal("there is no such label")
	}
	// It is centred, and 72 wide in a broad font.
	if must(strconv.ParseFloat(m[2], 64))+36 > must(strconv.ParseFloat(m[1], 64)) {
		t.Errorf("it is at %s of %s", m[2], m[1])
	}
}

func TestOneRequestIsSingular(t *testing.T) {
	r := calibrate.Result{Unscheduled: &calibrate.Fit{Rate: calibrate.Rate{Rate: bucket.Rate{Count: 1, Period: time.Second}}, Denied: 1}}
	r.Rate, r.Requests = r.Unscheduled.Rate, 1
	r.Timeline.At(time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)).Requests++
	r.Subjects = 2
	r.Spread.Add(1, 0)
	r.Spread.Add(2, 0)
	var page strings.Builder
	if err := report.Calibration(&page, &r); err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`\b1 (request|subject)s`).FindAllString(page.String(), -1); found != nil || !strings.Contains(page.String(), "denies 1 request.") {
		t.Errorf("the page has %q", found)
	}
}
