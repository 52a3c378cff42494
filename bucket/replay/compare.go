package replay

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// Comparison is what two policies did to the same traffic.
type Comparison struct {
	traffic.Stats
	Policies [2]Outcome `json:"policies"`
	Change
	// SubjectsAffected is how many subjects had a request decided otherwise, and
	// MostAffected has those with most such requests, most first.
	SubjectsAffected int        `json:"subjects_affected"`
	MostAffected     []Affected `json:"most_affected"`
}

// Change counts the requests that the second policy decided otherwise.
type Change struct {
	NewlyDenied  int `json:"newly_denied"`
	NewlyAllowed int `json:"newly_allowed"`
}

// Affected is the change for one subject: that of the limit that denied.
type Affected struct {
	Subject string `json:"subject"`
	Change
}

// Compare decides every request under both policies. A line that either refuses
// is skipped for both.
func Compare(input *traffic.Reader, first, second *policy.Policy, options Options) (*Comparison, error) {
	var c Comparison
	a, b := newEngine(first, options), newEngine(second, options)
	affected := map[bucket.Subject]*Affected{}
	blame := func(e *engine, denial answer) *Affected {
		d := &denial.draws[denial.decision.Cause]
		if affected[d.Subject] == nil {
			affected[d.Subject] = &Affected{Subject: e.policy.Whose(d, denial.request.Check.Attributes, options.Reveal)}
		}
		return affected[d.Subject]
	}
	compare := func(before, after answer) error {
		switch {
		case before.decision.Allowed && !after.decision.Allowed:
			c.NewlyDenied++
			blame(b, after).NewlyDenied++
		case after.decision.Allowed && !before.decision.Allowed:
			c.NewlyAllowed++
			blame(a, before).NewlyAllowed++
		}
		return cmp.Or(a.report(before), b.report(after))
	}
	stats, err := input.Each(func(r *traffic.Request) error {
		if err := cmp.Or(a.match(r), b.match(r)); err != nil {
			return err
		}
		// Under one policy a request may wait longer than under the other.
		var answers [2]answer
		collect := func(i int) func(answer) error {
			return func(one answer) error {
				answers[i] = one
				if answers[1-i].request == nil {
					return nil
				}
				return compare(answers[0], answers[1])
			}
		}
		return cmp.Or(a.submit(r, collect(0)), b.submit(r, collect(1)))
	})
	if err == nil {
		err = cmp.Or(a.runUntil(bucket.Never), b.runUntil(bucket.Never))
	}
	if err != nil {
		return nil, err
	}
	c.Stats, c.Policies = *stats, [2]Outcome{a.tally.finish(), b.tally.finish()}
	c.SubjectsAffected, c.MostAffected = len(affected), []Affected{}
	ranked := slices.SortedFunc(maps.Values(affected), func(x, y *Affected) int {
		return cmp.Or(y.NewlyDenied+y.NewlyAllowed-x.NewlyDenied-x.NewlyAllowed, strings.Compare(x.Subject, y.Subject))
	})
	for _, s := range ranked[:min(len(ranked), maxListed)] {
		c.MostAffected = append(c.MostAffected, *s)
	}
	return &c, nil
}
