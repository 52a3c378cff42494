package calibrate

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// A group is the days of some weekdays, which are taken to be alike.
type group struct {
	weekdays Weekdays
	days     []day
}

func (w Weekdays) count() int { return bits.OnesCount8(uint8(w)) }

func (g group) only(w Weekdays) group {
	return group{w, slices.DeleteFunc(slices.Clone(g.days), func(d day) bool { return !w.has(d.date.Weekday()) })}
}

func (g group) weight() (total float64) {
	for _, d := range g.days {
		total += d.weight
	}
	return total
}

func (g group) mean() (mean [24]float64) {
	total := g.weight()
	for _, d := range g.days {
		for hour, level := range d.level {
			mean[hour] += level * d.weight / total
		}
	}
	return mean
}

// roots returns g with the square roots of its levels. Those scatter about as much
// in a busy hour as in a quiet one, and one flood moves them little.
func (g group) roots() group {
	g.days = slices.Clone(g.days)
	for i := range g.days {
		for hour, level := range g.days[i].level {
			g.days[i].level[hour] = math.Sqrt(level)
		}
	}
	return g
}

// uncertainty is the standard error of an hour's mean, pooled over the hours.
func (g group) uncertainty() float64 {
	var squares float64
	for _, d := range g.days {
		squares += d.weight * d.weight
	}
	total := g.weight()
	effectiveDays := total * total / squares
	return math.Sqrt(g.scatter() / (24 * total) / (effectiveDays - 1))
}

// A stretch is some hours in a row. until is past 24 if they cross midnight.
type stretch struct{ from, until int }

func (s stretch) mean(g group) float64 {
	levels := g.mean()
	return average(slices.Repeat(levels[:], 2)[s.from:s.until])
}

// stretches returns those in which in holds. They cross midnight only where the
// next day is sure to be of g too.
func (g group) stretches(in func(hour int) bool) (all []stretch) {
	for from, until := range runs(24, in) {
		all = append(all, stretch{from, until})
	}
	if last := len(all) - 1; g.weekdays == allWeek && last > 0 && all[0].from == 0 && all[last].until == 24 {
		all[last].until += all[0].until
		return all[1:]
	}
	return all
}

// usual returns the level that an hour reaches on most days. One busy day does not
// move it, as it would the mean.
func (g group) usual(hour int) float64 {
	days := slices.SortedFunc(slices.Values(g.days), func(a, b day) int { return cmp.Compare(b.level[hour], a.level[hour]) })
	left := recurrence * g.weight()
	for i, d := range days {
		left -= d.weight
		if left <= 0 && i > 0 {
			return d.level[hour]
		}
	}
	return 0
}

// scatter is how much the days differ from their mean.
func (g group) scatter() (squares float64) {
	mean := g.mean()
	for _, d := range g.days {
		for hour, level := range d.level {
			squares += d.weight * (level - mean[hour]) * (level - mean[hour])
		}
	}
	return squares
}

// ordinary returns g without the days that are like no other, such as one of a
// storm. Last week's would otherwise outweigh all the earlier ones of its weekday.
func (g group) ordinary() group {
	roots := g.roots().days
	nearest := slices.Repeat([]float64{math.Inf(1)}, len(roots))
	for i, a := range roots {
		for j, b := range roots[:i] {
			var squares float64
			for hour := range a.level {
				squares += (a.level[hour] - b.level[hour]) * (a.level[hour] - b.level[hour])
			}
			distance := math.Sqrt(squares / 24)
			nearest[i], nearest[j] = min(nearest[i], distance), min(nearest[j], distance)
		}
	}
	// The floor is about a fifth of a mean hour, for traffic as regular as a clock.
	farthest := max(3*slices.Sorted(slices.Values(nearest))[len(nearest)/2], 0.1)
	kept := group{weekdays: g.weekdays}
	for i, d := range g.days {
		if nearest[i] <= farthest {
			kept.days = append(kept.days, d)
		}
	}
	return kept
}

// alike divides g's weekdays where they differ, as a weekend does from the rest.
// Days that are alike stay together, which pools their evidence and keeps the
// schedule short.
func (g group) alike() []group {
	// A division must explain a quarter of the scatter, and three times what any
	// would by chance. The last term is for days that differ only by rounding.
	share := max(0.25, min(3/float64(len(g.days)-1), 0.9))
	least := g.scatter()*(1-share) - 1e-9
	var halves []group
	// The half with the group's first weekday comes first, as in a calendar.
	first := Weekdays(0)
	for n := 0; first == 0; n++ {
		first = g.weekdays & (1 << fromMonday(n))
	}
	for w := (g.weekdays - 1) & g.weekdays; w > 0; w = (w - 1) & g.weekdays {
		a, b := g.only(w), g.only(g.weekdays&^w)
		if scatter := a.scatter() + b.scatter(); w&first != 0 && len(a.days) > 1 && len(b.days) > 1 && scatter < least {
			least, halves = scatter, []group{a, b}
		}
	}
	if halves == nil {
		return []group{g}
	}
	return append(halves[0].alike(), halves[1].alike()...)
}
