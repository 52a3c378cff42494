package calibrate

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// How many whole days it takes to tell peak hours, and peak days of the week.
	daysForHours = 3
	daysForWeek  = 14
	// recurrence is the share of the days, by weight, on which a peak must show. It
	// is above two thirds, so that of two Tuesdays the later cannot decide alone.
	recurrence = 0.7
	// minRatio is how far above a quiet hour a peak is.
	minRatio = 1.4
	// minDeviations is how far a peak is above what the days' own scatter explains.
	minDeviations = 4
	// maxScale keeps a dead night from making the limit's own rate next to nothing.
	maxScale = 5
)

// Peaks is when demand is high, week after week.
type Peaks struct {
	// Finding says what was found, or why nothing was.
	Finding  string `json:"finding"`
	Schedule []Peak `json:"schedule"`
	// Zone names the clock that the hours are on.
	Zone string `json:"timezone"`
	// Days is how many whole days were looked at.
	Days int `json:"days"`
	// Demand has each hour of each weekday from Monday, as a multiple of the mean
	// hour, with recent days counting more. It is nil for a weekday that is not there.
	Demand [7][]float64 `json:"demand"`
}

// Peak is an entry of a schedule.
type Peak struct {
	Days Weekdays `json:"days"`
	// From and Until are hours of the day. Until is exclusive, and below From for a
	// peak across midnight.
	From  int     `json:"from_hour"`
	Until int     `json:"until_hour"`
	Scale float64 `json:"scale"`
}

// Weekdays has bit 1<<time.Weekday set for each of its days.
type Weekdays uint8

const allWeek Weekdays = 1<<7 - 1

// fromMonday returns the day that is n after Monday.
func fromMonday(n int) time.Weekday { return time.Weekday((n + 1) % 7) }

func (w Weekdays) has(d time.Weekday) bool { return w&(1<<d) != 0 }

// String spells w as a policy does: mon-wed, sat.
func (w Weekdays) String() string {
	name := func(n int) string { return strings.ToLower(fromMonday(n).String()[:3]) }
	var ranges []string
	for from, until := range runs(7, func(n int) bool { return w.has(fromMonday(n)) }) {
		ranges = append(ranges, name(from))
		if until-from > 1 {
			ranges[len(ranges)-1] += "-" + name(until-1)
		}
	}
	return strings.Join(ranges, ", ")
}

// MarshalText implements encoding.TextMarshaler.
func (w Weekdays) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// runs yields the start and the end of each stretch below n in which in holds.
func runs(n int, in func(int) bool) func(yield func(from, until int) bool) {
	return func(yield func(from, until int) bool) {
		for from := 0; from < n; from++ {
			until := from
			for until < n && in(until) {
				until++
			}
			if until > from && !yield(from, until) {
				return
			}
			from = until
		}
	}
}

// Covers reports whether p has that hour of the day that is n after Monday. Only a
// peak of every day crosses midnight.
func (p Peak) Covers(n, hour int) bool {
	if p.Until < p.From {
		return hour >= p.From || hour < p.Until
	}
	return p.Days.has(fromMonday(n)) && hour >= p.From && hour < p.Until
}

func (p Peak) during() string {
	var keys []string
	if p.Days != allWeek {
		keys = append(keys, "days: ["+p.Days.String()+"]")
	}
	if p.Until-p.From < 24 {
		keys = append(keys, fmt.Sprintf(`hours: "%02d:00-%02d:00"`, p.From, p.Until))
	}
	return "{" + strings.Join(keys, ", ") + "}"
}

func (p *Peaks) schedule() (s bucket.Schedule) {
	for _, peak := range p.Schedule {
		during := bucket.During{Days: uint8(peak.Days), Start: time.Duration(peak.From) * time.Hour, End: time.Duration(peak.Until%24) * time.Hour}
		s = append(s, bucket.Scaling{During: during, Scale: bucket.Scale(peak.Scale * float64(bucket.Unscaled))})
	}
	return s
}

func findPeaks(days []day) Peaks {
	p := Peaks{Schedule: []Peak{}, Days: len(days)}
	for n := range p.Demand {
		if g := (group{allWeek, days}).only(1 << fromMonday(n)); len(g.days) > 0 {
			for _, level := range g.mean() {
				p.Demand[n] = append(p.Demand[n], math.Round(100*level)/100)
			}
		}
	}
	if len(days) < daysForHours {
		p.Finding = fmt.Sprintf("There is too little to tell: peak hours take %d whole days and peak days take %d, and this has %d.", daysForHours, daysForWeek, len(days))
		return p
	}
	requests := 0
	for _, d := range days {
		requests += d.requests
	}
	if requests < 24*len(days) {
		p.Finding = fmt.Sprintf("There is too little to tell: %d whole days have less than a request an hour.", len(days))
		return p
	}
	groups := []group{{allWeek, days}}
	if len(days) >= daysForWeek {
		groups = groups[0].ordinary().alike()
	}
	var doubtful bool
	p.Schedule, doubtful = peaksOf(groups)
	switch {
	case len(p.Schedule) > 0:
		p.Finding = fmt.Sprintf("Demand has peaks that recur in %d whole days, of which the recent count more.", len(days))
	case doubtful:
		p.Finding = fmt.Sprintf("There is too little to tell: some hours are busier, but %d whole days differ so much that it may be chance.", len(days))
	default:
		p.Finding = fmt.Sprintf("No peak recurs in %d whole days.", len(days))
	}
	if len(days) < daysForWeek {
		p.Finding += fmt.Sprintf(" That is too little to tell peak days of the week, which take %d.", daysForWeek)
	}
	return p
}

// peaksOf returns the stretches of hours that are usually above the mean, and well
// above a quiet hour. doubtful says that some were dropped as chance.
func peaksOf(groups []group) (peaks []Peak, doubtful bool) {
	// over returns the mean of a figure over those hours of the week that are in.
	over := func(figure func(group) [24]float64, in func(g group, hour int) bool) float64 {
		var values []float64
		for _, g := range groups {
			for hour, value := range figure(g) {
				if in(g, hour) {
					values = append(values, slices.Repeat([]float64{value}, g.weekdays.count())...)
				}
			}
		}
		return average(values)
	}
	quiet := over(group.mean, func(g group, hour int) bool { return g.mean()[hour] <= 1 })
	busy := func(g group, hour int) bool { return g.usual(hour) > max(1, minRatio*quiet) }
	rest := func(g group, hour int) bool { return !busy(g, hour) }
	base, baseRoot := over(group.mean, rest), over(func(g group) [24]float64 { return g.roots().mean() }, rest)

	peaks = []Peak{}
	for _, g := range groups {
		for _, s := range g.stretches(func(hour int) bool { return busy(g, hour) }) {
			roots := g.roots()
			if (s.mean(roots)-baseRoot)*math.Sqrt(float64(s.until-s.from)) < minDeviations*roots.uncertainty() {
				doubtful = true
			} else if scale := min(math.Round(2*s.mean(g)/base)/2, maxScale); scale > 1 {
				peaks = addPeak(peaks, Peak{Days: g.weekdays, From: s.from, Until: (s.until-1)%24 + 1, Scale: scale})
			}
		}
	}
	return peaks, doubtful
}

// addPeak joins peak with one that differs only in its days.
func addPeak(peaks []Peak, peak Peak) []Peak {
	for i, p := range peaks {
		if p.From == peak.From && p.Until == peak.Until && p.Scale == peak.Scale {
			peaks[i].Days |= peak.Days
			return peaks
		}
	}
	return append(peaks, peak)
}

func average(values []float64) (mean float64) {
	for _, v := range values {
		mean += v / float64(len(values))
	}
	return mean
}
