// Package calibrate finds the tightest token bucket that leaves a given share of
// the subjects in recorded traffic never denied.
//
// At any rate, each subject needs a certain burst to be never denied, and a
// simulation with a node's own buckets finds it. A percentile of those is the
// burst for that rate. A slower rate needs a larger burst, so many pairs would do:
// the tightest is the one that lets a subject take the least within a horizon.
//
// The traffic is read once, and simulated from a few bytes for each request in a
// scratch file. Memory follows the number of subjects.
package calibrate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// Result is a limit that fits the traffic, and what it would have done.
type Result struct {
	// Policy is the YAML of a policy with that one limit.
	Policy string `json:"policy"`
	Fit
	Percentile Percentile    `json:"percentile"`
	Horizon    time.Duration `json:"horizon_ns"`
	// Per is as the policy spells it, and empty for one bucket for all.
	Per string `json:"per"`
	// Met is how many requests the limit applies to, and Subjects whose they are.
	Met      int `json:"met"`
	Subjects int `json:"subjects"`
	// TradeOff has other pairs that reach the percentile too, and this one, by rate.
	TradeOff []Fit `json:"trade_off"`
	// MostDenied has the subjects that are denied, most first, up to a hundred.
	MostDenied []Denied `json:"most_denied"`
	Peaks      Peaks    `json:"peaks"`
	// Unscheduled is the fit without the schedule, if there is one.
	Unscheduled *Fit `json:"unscheduled,omitempty"`
	// Warnings say where the traffic is too little to trust.
	Warnings []string         `json:"warnings"`
	Timeline traffic.Timeline `json:"timeline"`
	Spread   traffic.Spread   `json:"spread"`
	traffic.Stats
}

// Fit is a rate with its burst, and what the two deny.
type Fit struct {
	Rate  Rate         `json:"rate"`
	Burst bucket.Units `json:"burst"`
	// Most is what one subject can take within the horizon, at a peak if there are any.
	Most           bucket.Units `json:"most_in_horizon"`
	Denied         int          `json:"denied"`
	SubjectsDenied int          `json:"subjects_denied"`
}

// Rate is a rate that JSON spells as a policy does.
type Rate struct{ bucket.Rate }

// MarshalText implements encoding.TextMarshaler.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// Denied is how often a subject is denied.
type Denied struct {
	// Subject is safe to print: ip=203.0.113.7.
	Subject  string `json:"subject"`
	Requests int    `json:"requests"`
	Denied   int    `json:"denied"`
	// Needs is the burst with which it would not be, at the same rate.
	Needs bucket.Units `json:"needs_burst"`
}

const maxListed = 100

// Run calibrates a limit. It writes to scratch, which must be empty, and calls
// simulating, if that is set, before each pass over it.
func Run(input *traffic.Reader, goal Goal, scratch io.ReadWriteSeeker, simulating func()) (*Result, error) {
	rec, stats, err := record(input, &goal, scratch)
	if err != nil {
		return nil, err
	}
	if err := usable(rec, stats, &goal); err != nil {
		return nil, err
	}
	rec.starting = simulating
	r := &Result{Percentile: goal.Percentile, Per: goal.per(), Met: rec.requests, Subjects: len(rec.subjects), Stats: *stats}
	spared := goal.Percentile.beyond(len(rec.subjects))
	r.Peaks = Peaks{Schedule: []Peak{}, Finding: "None was asked for."}
	if !goal.Flat {
		r.Peaks = findPeaks(rec.days(goal.zone(), spared))
	}
	r.Peaks.Zone = goal.zone().String()
	s := newSearch(rec, &goal, spared, r.Peaks.schedule())
	rate, burst, err := s.best()
	if err != nil {
		return nil, err
	}
	var denials []int
	r.Fit, denials = s.try(rate, burst, &r.Timeline)
	r.Horizon, r.TradeOff = s.horizon, s.tradeOff(r.Fit)
	r.describe(rec, denials, s.needs(rate))
	if len(r.Peaks.Schedule) > 0 {
		flat := newSearch(rec, &goal, spared, nil)
		if rate, burst, err := flat.best(); err == nil {
			fit, _ := flat.try(rate, burst, nil)
			r.Unscheduled = &fit
		}
	}
	if rec.err != nil {
		return nil, rec.err
	}
	r.Warnings, r.Policy = r.warnings(rec, &goal), r.heading()+goal.yaml(r.Rate.Rate, r.Burst, r.Peaks.Schedule)
	return r, nil
}

// usable refuses traffic from which a limit would come out wrong, where a replay
// would only warn.
func usable(rec *recording, stats *traffic.Stats, goal *Goal) error {
	var hint string
	if len(stats.Missing) > 0 {
		hint = fmt.Sprintf("; no line gives %s: if a column has it, name that with --column %[1]s=COLUMN", stats.Missing[0])
	}
	switch {
	case rec.requests == 0:
		return fmt.Errorf("none of the %d requests meets the limit, which needs %s%s", stats.Requests, goal.needs(), hint)
	case !rec.draws && goal.Unit != "":
		return errors.New("no request has any units." + goal.Unit + hint)
	case !rec.draws:
		return errors.New("every request has a cost of 0")
	}
	return nil
}

// describe says who is denied.
func (r *Result) describe(rec *recording, denials []int, needs []bucket.Units) {
	r.MostDenied = []Denied{}
	for i, s := range rec.subjects {
		r.Spread.Add(s.requests, denials[i])
		if denials[i] > 0 {
			r.MostDenied = append(r.MostDenied, Denied{s.name, s.requests, denials[i], needs[i]})
		}
	}
	slices.SortFunc(r.MostDenied, func(a, b Denied) int { return cmp.Or(b.Denied-a.Denied, strings.Compare(a.Subject, b.Subject)) })
	r.MostDenied = r.MostDenied[:min(len(r.MostDenied), maxListed)]
}

func (r *Result) warnings(rec *recording, goal *Goal) []string {
	warnings := []string{}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	switch {
	case r.Per == "":
		warn("All requests count as one subject, so this is the least that denies none of them. With --per they count by a column or an attribute.")
	case goal.Percentile < Everyone && goal.Percentile.beyond(r.Subjects) == 0:
		warn("There are too few subjects (%d) to leave any out at %v%%: the limit fits the heaviest, even if that is a flood.", r.Subjects, goal.Percentile)
	}
	if rec.span() < bucket.Day {
		warn("The traffic covers less than a day, and may have missed the busiest time.")
	}
	if refill(r.Rate.Rate, rec.span()) < float64(r.Burst) {
		warn("An empty bucket takes longer to fill than the traffic lasts, so the rate may be too slow to keep up.")
	}
	if r.Skipped*10 > r.Requests {
		warn("Over a tenth as many lines were skipped as read, so the limit may be too tight.")
	}
	return warnings
}

// heading says where the policy came from. It names no subject, since a policy is
// stored and shown.
func (r *Result) heading() string {
	return fmt.Sprintf("# Calibrated at percentile %v on %d requests, from %s to %s.\n# Requests denied: %d. Subjects denied: %d of %d.\n",
		r.Percentile, r.Met, r.From.Format(time.RFC3339), r.Until.Format(time.RFC3339), r.Denied, r.SubjectsDenied, r.Subjects)
}
