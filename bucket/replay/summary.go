package replay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// How much a summary lists, and how many denied subjects a replay keeps count of.
const (
	maxSkips      = 20
	maxMostDenied = 10
	maxTracked    = 100_000
)

// Summary is what a policy did to a file. All its texts are safe to print.
type Summary struct {
	Requests int `json:"requests"`
	Allowed  int `json:"allowed"`
	Denied   int `json:"denied"`
	// Unmatched is how many of the allowed requests met no limit.
	Unmatched int `json:"unmatched"`
	// Garbled is how many lines of an access log had garbage for a request, and
	// so counted with their ip alone.
	Garbled int `json:"garbled"`
	// From and Until are the first and the last request's time, in UTC.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// Late is how many requests were earlier than one above them, and so counted
	// as made at its time. Lateness is the most by which one was: a large one
	// means that the file is not sorted.
	Late     int           `json:"late"`
	Lateness time.Duration `json:"lateness_ns"`
	// Skipped is how many lines could not be read. Skips has the first of them.
	Skipped int    `json:"skipped"`
	Skips   []Skip `json:"skips"`
	// Limits has every limit, in policy order.
	Limits []LimitSummary `json:"limits"`
	// MostDenied has the subjects that limits refused most often, most first.
	MostDenied []Denied `json:"most_denied"`
	// Approximate says that too many subjects were denied to keep count of all,
	// so that the counts of MostDenied may be low.
	Approximate bool `json:"approximate"`
}

// Skip is a line that could not be read.
type Skip struct {
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

// LimitSummary is one limit's part. A request that two limits refuse counts
// under both.
type LimitSummary struct {
	Name string `json:"name"`
	// Met is how many requests the limit applied to.
	Met int `json:"met"`
	// Denied is how many of those it refused, or would have but for Shadow.
	Denied int  `json:"denied"`
	Shadow bool `json:"shadow"`
}

// Denied is how often one limit refused one subject.
type Denied struct {
	Limit string `json:"limit"`
	// Subject has the limit's `per` attributes: ip=203.0.113.7.
	Subject string `json:"subject"`
	Denied  int    `json:"denied"`
	Shadow  bool   `json:"shadow"`
}

// A tally is a summary in the making.
type tally struct {
	Summary
	policy   *policy.Policy
	limits   map[*bucket.Limit]*LimitSummary
	subjects map[bucket.Key]*tracked
}

type tracked struct {
	key bucket.Key
	row Denied
}

func newTally(p *policy.Policy) *tally {
	t := &tally{policy: p, limits: map[*bucket.Limit]*LimitSummary{}, subjects: map[bucket.Key]*tracked{}}
	t.Skips, t.MostDenied, t.Limits = []Skip{}, []Denied{}, make([]LimitSummary, len(p.Limits))
	for i, l := range p.Limits {
		t.Limits[i] = LimitSummary{Name: l.Name, Shadow: l.Shadow}
		t.limits[l] = &t.Limits[i]
	}
	return t
}

func (t *tally) skip(line int, why error) {
	if t.Skipped++; len(t.Skips) < maxSkips {
		t.Skips = append(t.Skips, Skip{line, strings.Map(printable, fmt.Sprintf("%.400s", why))})
	}
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}

func (t *tally) count(r *Request, lateness time.Duration, draws []bucket.Draw, d *bucket.Decision) {
	if t.Requests++; t.Requests == 1 {
		t.From = r.Time
	}
	t.Until = r.Time
	if lateness > 0 {
		t.Late, t.Lateness = t.Late+1, max(t.Lateness, lateness)
	}
	if d.Allowed {
		t.Allowed++
	} else {
		t.Denied++
	}
	if len(draws) == 0 {
		t.Unmatched++
	}
	for i, outcome := range d.Limits {
		l := outcome.Rule.Limit
		t.limits[l].Met++
		if !outcome.Allowed {
			t.limits[l].Denied++
			t.subject(&draws[i], &r.Check).Denied++
		}
	}
}

func (t *tally) subject(d *bucket.Draw, c *bucket.Check) *Denied {
	if s := t.subjects[d.Key()]; s != nil {
		return &s.row
	}
	if len(t.subjects) == maxTracked {
		for _, s := range t.ranked()[maxTracked/2:] {
			delete(t.subjects, s.key)
		}
		t.Approximate = true
	}
	l := d.Rule.Limit
	s := &tracked{d.Key(), Denied{Limit: l.Name, Subject: t.policy.Whose(l, c.Attributes), Shadow: l.Shadow}}
	t.subjects[s.key] = s
	return &s.row
}

// ranked returns the denied subjects, most denied first.
func (t *tally) ranked() []*tracked {
	return slices.SortedFunc(maps.Values(t.subjects), func(x, y *tracked) int {
		a, b := &x.row, &y.row
		return cmp.Or(b.Denied-a.Denied, strings.Compare(a.Limit, b.Limit), strings.Compare(a.Subject, b.Subject))
	})
}

func (t *tally) finish() (*Summary, error) {
	switch {
	case t.Requests > 0:
	case t.Skipped == 0:
		return nil, errors.New("there are no requests: the input is empty")
	default:
		return nil, fmt.Errorf("no line could be read (%d skipped); line %d: %s. Expected an uncompressed access log, or one JSON object on each line",
			t.Skipped, t.Skips[0].Line, t.Skips[0].Reason)
	}
	ranked := t.ranked()
	for _, s := range ranked[:min(len(ranked), maxMostDenied)] {
		t.MostDenied = append(t.MostDenied, s.row)
	}
	summary := t.Summary
	return &summary, nil
}
