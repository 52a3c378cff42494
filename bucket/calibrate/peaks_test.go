package calibrate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// A shape gives the visits in an hour of a day, counted from a Monday.
type shape func(day, hour int) int

func when(in bool, visits int) int {
	if in {
		return visits
	}
	return 0
}

// observed returns days in which each visit of a shape is left to chance.
func observed(seed uint64, n int, visits shape) []day {
	random := rand.New(rand.NewPCG(seed, 1))
	days := make([]day, n)
	for i := range days {
		days[i].date = bucket.DateOf(monday.AddDate(0, 0, i))
		for hour := range days[i].level {
			for at := random.ExpFloat64(); at < float64(visits(i, hour)); at += random.ExpFloat64() {
				requests := 1 + random.IntN(30) // a page and its images
				days[i].level[hour] += float64(requests)
				days[i].requests += requests
			}
		}
	}
	return weighted(days)
}

func spelt(p Peaks) string {
	var entries []string
	for _, peak := range p.Schedule {
		entries = append(entries, fmt.Sprint(peak.during(), " ", peak.Scale))
	}
	return strings.Join(entries, "; ")
}

func TestPeaks(t *testing.T) {
	evening := func(hour int) bool { return hour >= 18 && hour < 22 }
	for name, c := range map[string]struct {
		days          int
		visits        shape
		want, finding string
	}{
		"every evening": {28, func(_, h int) int { return 200 + when(evening(h), 400) }, `{hours: "18:00-22:00"} 3`, "recur in 28"},
		"a short log":   {4, func(_, h int) int { return 200 + when(evening(h), 200) }, `{hours: "18:00-22:00"} 2`, "too little to tell peak days"},
		"weekday evenings": {14, func(d, h int) int { return 200 + when(d%7 < 5 && evening(h), 400) },
			`{days: [mon-fri], hours: "18:00-22:00"} 3`, "recur"},
		"weekends": {21, func(d, _ int) int { return 200 + when(d%7 >= 5, 300) }, `{days: [sat-sun]} 2.5`, "recur"},
		"workdays": {21, func(d, _ int) int { return 200 + when(d%7 < 5, 400) }, `{days: [mon-fri]} 3`, "recur"},
		"two kinds": {28, func(d, h int) int { return 200 + when(d%7 < 5 && h == 9 || d%7 == 5 && evening(h), 600) },
			`{days: [mon-fri], hours: "09:00-10:00"} 4; {days: [sat], hours: "18:00-22:00"} 4`, "recur"},
		"across midnight": {7, func(_, h int) int { return 200 + when(h >= 22 || h < 2, 200) }, `{hours: "22:00-02:00"} 2`, "recur"},
		"dead nights":     {7, func(_, h int) int { return when(h >= 9 && h < 17, 200) }, `{hours: "09:00-17:00"} 5`, "recur"},
		// The old peak has more days, and the new one the more recent.
		"a peak that moved": {42, func(d, h int) int { return 200 + when(d < 28 && h/4 == 2 || d >= 28 && evening(h), 500) },
			`{hours: "18:00-22:00"} 2.5`, "recur"},
		"a storm last Monday": {28, func(d, h int) int {
			return 200 + when(evening(h), 400) - when(d == 21 && h > 12, 190+when(evening(h), 400))
		},
			`{hours: "18:00-22:00"} 3`, "recur"},
		"flat":            {28, func(_, _ int) int { return 200 }, "", "No peak"},
		"growth":          {28, func(d, _ int) int { return 200 + 20*d }, "", "No peak"},
		"one launch":      {14, func(d, h int) int { return 200 + when(d == 13 && evening(h), 4000) }, "", "No peak"},
		"one busy day":    {28, func(d, _ int) int { return 200 + when(d == 25, 1000) }, "", "No peak"},
		"two days":        {2, func(_, h int) int { return 200 + when(evening(h), 400) }, "", "too little to tell: peak hours take 3"},
		"next to nothing": {20, func(_, h int) int { return when(h == 12, 1) }, "", "too little to tell"},
	} {
		if p := findPeaks(observed(1, c.days, c.visits)); spelt(p) != c.want || !strings.Contains(p.Finding, c.finding) {
			t.Errorf("%s: got %q, want %q. %s", name, spelt(p), c.want, p.Finding)
		}
	}
}

func TestChanceIsSeldomTakenForAPeak(t *testing.T) {
	const logs = 300
	found := 0
	for seed := range uint64(logs) {
		days, visits := []int{3, 5, 9, 14, 28}[seed%5], []int{1, 3, 10}[seed%3]
		found += min(len(findPeaks(observed(seed, days, func(_, _ int) int { return visits })).Schedule), 1)
	}
	if found > logs/100 {
		t.Errorf("%d of %d logs without a peak got a schedule", found, logs)
	}
}

// Over the change to summer time, clients are three times as fast in Rome's evenings,
// and one floods every night.
func TestAScheduleFromTraffic(t *testing.T) {
	rome := policy.Zone("Europe/Rome")
	var calls []call
	for at := 24*bucket.Day - time.Hour; at < 30*bucket.Day; at += 10 * time.Minute {
		hour := monday.Add(at).In(rome).Hour()
		for client := range 4 {
			if hour >= 18 && hour < 22 || at%(30*time.Minute) == 0 {
				calls = append(calls, call{at, fmt.Sprint("c", client), 5})
			}
		}
		if hour == 4 {
			calls = append(calls, call{at, "flood", 500})
		}
	}
	input, g := csv(calls), goal(80)
	g.Zone = rome
	r := run(t, input, g)
	const want = "    timezone: Europe/Rome\n    schedule:\n      - {during: {hours: \"18:00-22:00\"}, scale: 3}\n"
	if !strings.HasSuffix(r.Policy, want) || r.Peaks.Days != 6 || r.Rate.String() != "10/hour" || r.Unscheduled.Rate.String() != "30/hour" {
		t.Errorf("from %d days, and %+v without a schedule:\n%s", r.Peaks.Days, r.Unscheduled, r.Policy)
	}
	g.Flat = true
	if flat := run(t, input, g); flat.Fit != *r.Unscheduled || strings.Contains(flat.Policy, "schedule") {
		t.Errorf("without a schedule:\n%s", flat.Policy)
	}
}

func TestPublicTaxiDemand(t *testing.T) {
	r := run(t, strings.Replace(shared(t, "taxi-demand.csv"), "value", "cost", 1), goal(99))
	peak := func(day, hour int) (in bool) {
		for _, p := range r.Peaks.Schedule {
			in = in || p.Covers(day, hour)
		}
		return in
	}
	// A blizzard emptied the streets on the last Monday evening.
	const wednesday, saturday = 2, 5
	if !peak(0, 19) || !peak(wednesday, 19) || !peak(saturday, 0) || peak(wednesday, 1) || peak(saturday, 6) {
		t.Errorf("want peaks on a weekday's evening and on Friday night, and none before dawn:\n%s", r.Policy)
	}
}
