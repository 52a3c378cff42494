package calibrate

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/replay"
	"github.com/varco-limiter/varco/bucket/traffic"
)

var monday = time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)

// A call is a row of test traffic.
type call struct {
	after time.Duration
	ip    string
	cost  int
}

func csv(calls []call) string {
	slices.SortStableFunc(calls, func(a, b call) int { return cmp.Compare(a.after, b.after) })
	var b strings.Builder
	b.WriteString("time,ip,cost\n")
	for _, c := range calls {
		fmt.Fprintf(&b, "%s,%s,%d\n", monday.Add(c.after).Format(time.RFC3339Nano), c.ip, c.cost)
	}
	return b.String()
}

func goal(percentile Percentile) Goal {
	return Goal{Name: "a", Percentile: percentile * Percent, Horizon: DefaultHorizon}
}

func reader(input string, p *policy.Policy) *traffic.Reader {
	return traffic.NewReader(traffic.Options{For: []*policy.Policy{p}}, traffic.File{Reader: strings.NewReader(input)})
}

func scratch(t *testing.T) *os.File {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "scratch"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func attempt(t *testing.T, input string, g Goal) (*Result, error) {
	t.Helper()
	p, err := g.Policy()
	if err != nil {
		return nil, err
	}
	return Run(reader(input, p), g, scratch(t), nil)
}

// run calibrates, and holds the result to what a replay of its policy gives.
func run(t *testing.T, input string, g Goal) *Result {
	t.Helper()
	r, err := attempt(t, input, g)
	if err != nil {
		t.Fatal(err)
	}
	got := replayed(t, input, r.Policy).Limits[0]
	if want := (replay.Counts{Met: r.Met, Denied: r.Denied, Subjects: r.Subjects, SubjectsDenied: r.SubjectsDenied}); got.Counts != want || !slices.Equal(got.Spread, r.Spread) {
		t.Errorf("a replay gives %+v, and not %+v, of\n%s", got, want, r.Policy)
	}
	if int64(r.Subjects-r.SubjectsDenied)*int64(Everyone) < int64(r.Subjects)*int64(g.Percentile) {
		t.Errorf("%d of %d subjects are denied at percentile %v", r.SubjectsDenied, r.Subjects, g.Percentile)
	}
	return r
}

func replayed(t *testing.T, input, source string) *replay.Summary {
	t.Helper()
	p, err := policy.Parse([]byte(source))
	if err != nil {
		t.Fatalf("%v in\n%s", err, source)
	}
	if len(p.Warnings) > 0 {
		t.Errorf("%v in\n%s", p.Warnings, source)
	}
	s, err := replay.Run(reader(input, p), p, replay.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func shared(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../../../shared/data/" + name)
	if err != nil {
		t.Skipf("the public data is not beside this checkout: %v", err)
	}
	return string(data)
}
