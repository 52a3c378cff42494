package calibrate

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// halfLifeDays is the age at which a day counts half as much as the last one.
	halfLifeDays = 7
	// maxAgeDays is the age from which it does not count at all.
	maxAgeDays = 8 * halfLifeDays
)

// A day is the demand in each hour of one, on a zone's wall clock.
type day struct {
	date bucket.Date
	// level is the units drawn, as a multiple of the mean hour of the week around.
	// So growth is no peak.
	level    [24]float64
	requests int
	weight   float64
}

// days returns the recent days that the traffic covers whole, oldest first. A day
// without a request is taken for a missing log.
//
// It leaves out the heaviest subjects, as many as may be denied: a flood at the
// same time every night must not buy itself a higher rate.
func (rec *recording) days(zone *time.Location, spared int) []day {
	// A quiet site's first request comes some time after midnight.
	const slack = 30 * time.Minute
	dateOf := func(t bucket.Instant) bucket.Date { return bucket.DateOf(t.Time().In(zone)) }
	last := dateOf(rec.last.Add(slack)) - 1
	first := max(dateOf(rec.first.Add(-slack-1))+1, last-maxAgeDays+1)

	units := make([]float64, len(rec.subjects))
	for i, s := range rec.subjects {
		units[i] = s.units
	}
	slices.Sort(units)
	heaviest := units[len(units)-1-spared]

	found := map[bucket.Date]*day{}
	for r := range rec.all() {
		local := r.at.Time().In(zone)
		date := bucket.DateOf(local)
		if date < first || date > last || r.cost == 0 || rec.subjects[r.subject].units > heaviest {
			continue
		}
		if found[date] == nil {
			found[date] = &day{date: date}
		}
		found[date].level[local.Hour()] += float64(r.cost)
		found[date].requests++
	}
	var days []day
	for _, date := range slices.Sorted(maps.Keys(found)) {
		days = append(days, *found[date])
	}
	return weighted(days)
}

// weighted turns units into levels, and gives each day its weight.
func weighted(days []day) []day {
	out := slices.Clone(days)
	for i := range out {
		start := max(min(i-3, len(days)-7), 0)
		week := days[start:min(start+7, len(days))]
		var total float64
		for _, d := range week {
			for _, units := range d.level {
				total += units
			}
		}
		for hour := range out[i].level {
			out[i].level[hour] *= float64(24*len(week)) / total
		}
		out[i].weight = math.Exp2(-float64(days[len(days)-1].date-days[i].date) / halfLifeDays)
	}
	return out
}
