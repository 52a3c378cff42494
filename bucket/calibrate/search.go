package calibrate

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// ladder has the rates that are tried, slowest first: those that a person would
// write. From 10/day on, each is at most a tenth above the last.
var ladder = func() (rates []bucket.Rate) {
	periods := []time.Duration{bucket.Day, time.Hour, time.Minute, time.Second}
	for i, period := range periods {
		start, end := bucket.Units(10), bucket.Units(1e12)
		if i == 0 {
			start = 1
		}
		if i+1 < len(periods) {
			end = 10 * bucket.Units(period/periods[i+1])
		}
		for count, unit := start, bucket.Units(1); count < end; {
			rate := bucket.Rate{Count: count, Period: period}
			if shorter := end / 10; i+1 < len(periods) && count%shorter == 0 {
				rate = bucket.Rate{Count: count / shorter, Period: periods[i+1]} // 2/s, not 120/minute
			}
			rates = append(rates, rate)
			if count == 100*unit {
				unit *= 10
			}
			switch {
			case count < 20*unit:
				count += unit
			case count < 50*unit:
				count += 2 * unit
			default:
				count += 5 * unit
			}
		}
	}
	return rates
}()

// refill is how many units rate gives in d.
func refill(rate bucket.Rate, d time.Duration) float64 {
	return float64(rate.Count) * float64(d) / float64(rate.Period)
}

// A search looks for the numbers of one limit, under one schedule.
type search struct {
	rec   *recording
	goal  *Goal
	limit bucket.Limit
	// spared is how many subjects may be denied.
	spared  int
	horizon time.Duration
	// peak is the schedule's largest scale.
	peak   float64
	bursts map[bucket.Rate]bucket.Units

	// Each pass uses these again. They have an entry for each subject.
	levels []bucket.Level
	needed []bucket.Units
}

func newSearch(rec *recording, goal *Goal, spared int, schedule bucket.Schedule) *search {
	s := &search{
		rec: rec, goal: goal, limit: bucket.Limit{Zone: goal.Zone, Schedule: schedule}, spared: spared, peak: 1,
		// Over as long as the traffic lasts, the tightest would be a burst that is never
		// refilled, and that only fits because the file ends.
		horizon: min(goal.Horizon, max(rec.span()/4, time.Second).Truncate(time.Second)),
		bursts:  map[bucket.Rate]bucket.Units{},
		levels:  make([]bucket.Level, len(rec.subjects)), needed: make([]bucket.Units, len(rec.subjects)),
	}
	for _, entry := range schedule {
		s.peak = max(s.peak, float64(entry.Scale)/float64(bucket.Unscaled))
	}
	return s
}

// simulate offers each request to its subject's bucket. takes gets the burst that
// the request needs to pass, and says whether it does.
func (s *search) simulate(rate bucket.Rate, takes func(r request, burst bucket.Units) bool) {
	rule := &bucket.Rule{Limit: &s.limit, Rate: rate, Capacity: bucket.MaxUnits}
	clear(s.levels)
	var b bucket.Bucket
	for r := range s.rec.all() {
		b.Level = s.levels[r.subject]
		b.Advance(rule, r.at)
		if takes(r, b.Counted(rule)+r.need) {
			b.Charge(rule, r.cost)
		}
		s.levels[r.subject] = b.Level
	}
}

// needs returns the burst with which each subject is never denied at rate. It is
// good until the next pass.
func (s *search) needs(rate bucket.Rate) []bucket.Units {
	clear(s.needed)
	s.simulate(rate, func(r request, burst bucket.Units) bool {
		s.needed[r.subject] = max(s.needed[r.subject], burst)
		return true
	})
	return s.needed
}

// burst returns the least that reaches the percentile at rate.
func (s *search) burst(rate bucket.Rate) bucket.Units {
	if s.bursts[rate] == 0 {
		needs := s.needs(rate)
		slices.Sort(needs)
		s.bursts[rate] = max(needs[len(needs)-1-s.spared], 1)
	}
	return s.bursts[rate]
}

// most is what one subject can take within the horizon.
func (s *search) most(rate bucket.Rate, burst bucket.Units) float64 {
	return float64(burst) + refill(rate, s.horizon)*s.peak
}

// shown reports whether an empty bucket fills within the time that the traffic
// covers. Of a slower rate, the traffic cannot show that it is enough.
func (s *search) shown(rate bucket.Rate) bool {
	return s.burst(rate) <= bucket.MaxUnits && refill(rate, s.rec.span()) >= float64(s.burst(rate))
}

// best returns the numbers that the goal asks for.
func (s *search) best() (bucket.Rate, bucket.Units, error) {
	rate, fastest := s.goal.Rate, ladder[len(ladder)-1]
	switch {
	case rate.Period > 0:
	case s.goal.Burst > 0 && s.burst(fastest) > s.goal.Burst:
		return rate, 0, fmt.Errorf("no rate will do with a burst of %d: so much comes at the same instant that it takes %d", s.goal.Burst, s.burst(fastest))
	case s.goal.Burst > 0:
		rate = ladder[sort.Search(len(ladder), func(i int) bool {
			return s.burst(ladder[i]) <= s.goal.Burst && refill(ladder[i], s.rec.span()) >= 1
		})]
	default:
		rate = ladder[s.tightest()]
	}
	if s.burst(rate) > bucket.MaxUnits {
		return rate, 0, fmt.Errorf("at %v this traffic needs a burst of over %d", rate, bucket.MaxUnits)
	}
	return rate, max(s.burst(rate), s.goal.Burst), nil
}

// tightest returns the place in the ladder at which most is least.
//
// It is a branch and bound. A slower rate never needs less burst, so between two
// rates that were tried none can beat the faster one's burst with the slowest
// refill. The most promising such gap is halved until none promises anything.
func (s *search) tightest() int {
	best, least := len(ladder)-1, math.Inf(1)
	for tried := []int{-1, len(ladder)}; ; {
		gap, bound := 0, least
		for i := 1; i < len(tried); i++ {
			slow, fast, burst := tried[i-1]+1, tried[i], bucket.Units(1)
			if slow == fast || fast < len(ladder) && !s.shown(ladder[fast]) {
				continue
			}
			if fast < len(ladder) {
				burst = s.burst(ladder[fast])
			}
			if most := s.most(ladder[slow], burst); most < bound {
				gap, bound = i, most
			}
		}
		if gap == 0 {
			return best
		}
		middle := (tried[gap-1] + tried[gap]) / 2
		tried = slices.Insert(tried, gap, middle)
		if rate := ladder[middle]; s.shown(rate) && s.most(rate, s.burst(rate)) < least {
			best, least = middle, s.most(rate, s.burst(rate))
		}
	}
}

// try decides the traffic, and returns how often each subject is denied. It fills
// in timeline, if there is one.
func (s *search) try(rate bucket.Rate, burst bucket.Units, timeline *traffic.Timeline) (Fit, []int) {
	fit, denials := Fit{Rate: Rate{rate}, Burst: burst}, make([]int, len(s.levels))
	fit.Most = bucket.Units(min(s.most(rate, fit.Burst), float64(bucket.MaxUnits)))
	step := new(traffic.Step)
	s.simulate(rate, func(r request, needed bucket.Units) bool {
		if timeline != nil {
			step = timeline.At(r.at.Time())
		}
		step.Requests++
		if needed <= burst {
			return true
		}
		denials[r.subject]++
		if denials[r.subject] == 1 {
			fit.SubjectsDenied++
		}
		fit.Denied++
		step.Denied++
		return false
	})
	return fit, denials
}

// tradeOff returns the fits at rates from a tenth of chosen to ten times it, but
// for those that are faster than the one before and need as much burst.
func (s *search) tradeOff(chosen Fit) (fits []Fit) {
	for _, factor := range []float64{0.1, 0.2, 0.5, 1, 2, 5, 10} {
		if factor == 1 {
			fits = append(fits, chosen)
			continue
		}
		wanted := factor * refill(chosen.Rate.Rate, time.Second)
		rate := ladder[sort.Search(len(ladder)-1, func(i int) bool { return refill(ladder[i], time.Second) >= 0.99*wanted })]
		last, slower := len(fits)-1, refill(rate, time.Second) < refill(chosen.Rate.Rate, time.Second)
		if rate == chosen.Rate.Rate || slower != (factor < 1) || s.burst(rate) > bucket.MaxUnits || last >= 0 && s.burst(rate) >= fits[last].Burst {
			continue
		}
		fit, _ := s.try(rate, s.burst(rate), nil)
		fits = append(fits, fit)
	}
	return fits
}
