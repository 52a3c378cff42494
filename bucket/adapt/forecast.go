package adapt

import (
	"math"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// The forecaster has no settings to fit to a series. It runs several simple models side
// by side, and believes each by how well it has done lately.
const (
	// minSlot is the finest that a season is kept.
	minSlot = 5 * time.Minute
	// seasonMemory is about how many days, or weeks, a season is the mean of.
	seasonMemory = 5
	// damping is how much of a trend is left after a step.
	damping = 0.8
	// lossMemory is about how many steps a model is judged on. Its weight falls with its
	// loss to the power of sharpness.
	lossMemory = 64
	sharpness  = 8
	// spreadMemory is about how many steps the size of an error is the mean of.
	spreadMemory = 16
	// An error counts as at most these many spreads, towards the spread and among the
	// kept ones. So the start of a surge does not widen the interval that should show it.
	spreadClip, errorClip = 4, 8
	// minSpread keeps a series that was constant from making any change look certain.
	minSpread = 0.005
	// keptErrors is enough for the highest confidence, and fewestErrors for a spread.
	keptErrors, fewestErrors = 1024, 12
)

// gains are the smoothers': from one that hardly moves to one that follows each step and
// its trend.
var gains = [...]struct{ level, trend float64 }{{0.01, 0}, {0.05, 0}, {0.2, 0}, {0.5, 0.1}, {1, 0}, {1, 0.5}}

// Each smoother runs on the series as it is, less its daily season, and less its weekly.
const seasonKinds = 3

// Forecaster learns a series online and forecasts its next step. It works on the
// logarithm, so seasons and errors are in proportion to the level.
type Forecaster struct {
	Steps     int                               `json:"steps"`
	Smoothers [seasonKinds][len(gains)]smoother `json:"smoothers"`
	Seasons   seasons                           `json:"seasons"`
	// Spread is the mean size of the recent errors. Errors has the last of them, oldest
	// first, each in spreads as of its time.
	Spread float64   `json:"spread"`
	Errors []float32 `json:"errors"`
	// sorted has the same, smallest first. It is made again if it is missing.
	sorted []float32
}

// A smoother is Holt's linear method with a damped trend.
type smoother struct {
	Level float64 `json:"level"`
	Trend float64 `json:"trend"`
	// Loss is its recent mean squared error.
	Loss float64 `json:"loss"`
}

func (s *smoother) next() float64 { return s.Level + damping*s.Trend }

// NewForecaster returns one that knows nothing, for steps of a length that divides a day.
func NewForecaster(step time.Duration) Forecaster {
	slot := max(step, minSlot)
	return Forecaster{Seasons: seasons{Slot: slot, Daily: newSeason(bucket.Day / slot), Weekly: newSeason(bucket.Week / slot)}}
}

func (f *Forecaster) clone() Forecaster {
	c := *f
	c.sorted = slices.Clone(f.sorted)
	c.Errors, c.Seasons.Daily, c.Seasons.Weekly = slices.Clone(f.Errors), f.Seasons.Daily.clone(), f.Seasons.Weekly.clone()
	return c
}

// Forecast is what a step is expected to be, with an interval around that.
type Forecast struct {
	Low      float64 `json:"low"`
	Expected float64 `json:"expected"`
	High     float64 `json:"high"`
}

// errorsFor is how many errors it takes to say what holds a share of them.
func errorsFor(confidence float64) int {
	return max(int(math.Ceil(confidence/(1-confidence)-1e-6)), fewestErrors)
}

// Forecast returns the next step, which starts at a time whose zone the seasons follow.
// The interval is the one that would have held that share of the recent steps, so it
// assumes no distribution. It reports false until there have been enough to tell.
func (f *Forecaster) Forecast(at time.Time, confidence float64) (Forecast, bool) {
	n := len(f.Errors)
	if n < errorsFor(confidence) {
		return Forecast{}, false
	}
	rank := min(int(math.Ceil(float64(n+1)*confidence)), n)
	middle, width := f.expect(f.Seasons.at(at)), float64(f.ranked()[rank-1])*f.Spread
	value := func(y float64) float64 { return min(max(math.Expm1(y), 0), math.MaxFloat32) }
	return Forecast{Low: value(middle - width), Expected: value(middle), High: value(middle + width)}, true
}

func (f *Forecaster) expect(seasonal [seasonKinds]float64) float64 {
	const leastLoss = 1e-9
	best := math.Inf(1)
	for kind := range f.Smoothers {
		for _, s := range f.Smoothers[kind] {
			best = min(best, s.Loss+leastLoss)
		}
	}
	var sum, weights float64
	for kind := range f.Smoothers {
		for _, s := range f.Smoothers[kind] {
			weight := math.Pow(best/(s.Loss+leastLoss), sharpness)
			sum, weights = sum+weight*(s.next()+seasonal[kind]), weights+weight
		}
	}
	return sum / weights
}

// Learn takes the value of the step that started at a time. Steps may be left out.
func (f *Forecaster) Learn(at time.Time, value float64) {
	y, seasonal := math.Log1p(value), f.Seasons.at(at)
	if f.Steps > 0 {
		f.noteError(math.Abs(y - f.expect(seasonal)))
	}
	f.Steps++
	for kind := range f.Smoothers {
		for i, gain := range gains {
			s := &f.Smoothers[kind][i]
			miss := y - seasonal[kind] - s.next()
			move := max(gain.level, 1/float64(f.Steps)) * miss
			s.Level = s.next() + move
			if f.Steps > 1 {
				s.Trend = damping*s.Trend + gain.trend*move
				s.Loss += (miss*miss - s.Loss) / float64(min(f.Steps-1, lossMemory))
			}
		}
	}
	f.Seasons.learn(at, y)
}

func (f *Forecaster) noteError(size float64) {
	if f.Steps > 1 {
		f.keep(float32(min(size/f.Spread, errorClip)))
	}
	if f.Steps > fewestErrors/2 {
		size = min(size, spreadClip*f.Spread)
	}
	f.Spread = max(f.Spread+(size-f.Spread)/float64(min(f.Steps, spreadMemory)), minSpread)
}

func (f *Forecaster) ranked() []float32 {
	if f.sorted == nil {
		f.sorted = slices.Sorted(slices.Values(f.Errors))
	}
	return f.sorted
}

func (f *Forecaster) keep(e float32) {
	sorted := f.ranked()
	if len(f.Errors) == keptErrors {
		oldest, _ := slices.BinarySearch(sorted, f.Errors[0])
		f.Errors, sorted = f.Errors[1:], slices.Delete(sorted, oldest, oldest+1)
	}
	place, _ := slices.BinarySearch(sorted, e)
	f.Errors, f.sorted = append(f.Errors, e), slices.Insert(sorted, place, e)
}

// seasons has how each slot of the day, and of the week, stands to the mean of a week.
type seasons struct {
	Slot   time.Duration `json:"slot_ns"`
	Daily  season        `json:"daily"`
	Weekly season        `json:"weekly"`
	Mean   float64       `json:"mean"`
	Slots  int           `json:"slots"`
	// Open is the slot that Count steps have added up to Sum in. It is learnt once it has
	// ended, so that it does not explain itself.
	Open  int64   `json:"open"`
	Sum   float64 `json:"sum"`
	Count int     `json:"count"`
}

type season struct {
	Offsets []float32 `json:"offsets"`
	Visits  []uint8   `json:"visits"`
}

func newSeason(slots time.Duration) season {
	return season{Offsets: make([]float32, slots), Visits: make([]uint8, slots)}
}

func (s season) clone() season { return season{slices.Clone(s.Offsets), slices.Clone(s.Visits)} }

func (s season) at(slot int64, unvisited float64) float64 {
	if i := slot % int64(len(s.Visits)); s.Visits[i] > 0 {
		return float64(s.Offsets[i])
	}
	return unvisited
}

func (s season) learn(slot int64, offset float64) {
	i := slot % int64(len(s.Visits))
	s.Visits[i] = min(s.Visits[i]+1, seasonMemory)
	s.Offsets[i] += (float32(offset) - s.Offsets[i]) / float32(s.Visits[i])
}

// slotOf counts on the wall clock, from a week before the epoch so that no zone is below zero.
func (s *seasons) slotOf(t time.Time) int64 {
	_, offset := t.Zone()
	return (t.Unix() + int64(offset) + int64(bucket.Week/time.Second)) / int64(s.Slot/time.Second)
}

func (s *seasons) at(t time.Time) [seasonKinds]float64 {
	slot := s.slotOf(t)
	daily := s.Daily.at(slot, 0)
	return [...]float64{0, daily, s.Weekly.at(slot, daily)}
}

func (s *seasons) learn(t time.Time, y float64) {
	if slot := s.slotOf(t); slot != s.Open {
		if s.Count > 0 {
			mean := s.Sum / float64(s.Count)
			s.Slots = min(s.Slots+1, len(s.Weekly.Visits))
			s.Mean += (mean - s.Mean) / float64(s.Slots)
			s.Daily.learn(s.Open, mean-s.Mean)
			s.Weekly.learn(s.Open, mean-s.Mean)
		}
		s.Open, s.Sum, s.Count = slot, 0, 0
	}
	s.Sum, s.Count = s.Sum+y, s.Count+1
}
