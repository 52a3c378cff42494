package adapt_test

import (
	"encoding/csv"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
)

type point struct {
	at    time.Time
	value float64
}

// misses adds up one method's errors.
type misses struct{ absolute, squared, n float64 }

func (m *misses) add(miss float64) {
	m.absolute, m.squared, m.n = m.absolute+math.Abs(miss), m.squared+miss*miss, m.n+1
}
func (m misses) mae() float64  { return m.absolute / m.n }
func (m misses) rmse() float64 { return math.Sqrt(m.squared / m.n) }

// score forecasts each point before it learns it. It judges every method on the same
// points: those that have one a step, a day and a week before.
func score(t *testing.T, series []point, step time.Duration, confidence float64) (own misses, naive map[time.Duration]*misses, held float64) {
	f, seen := adapt.NewForecaster(step), map[time.Time]float64{}
	naive = map[time.Duration]*misses{step: {}, bucket.Day: {}, bucket.Week: {}}
	for _, p := range series {
		judged := true
		for lag := range naive {
			_, ok := seen[p.at.Add(-lag)]
			judged = judged && ok
		}
		if judged {
			forecast, _ := f.Forecast(p.at, confidence)
			own.add(p.value - forecast.Expected)
			if forecast.Low <= p.value && p.value <= forecast.High {
				held++
			}
			for lag, m := range naive {
				m.add(p.value - seen[p.at.Add(-lag)])
			}
		}
		f.Learn(p.at, p.value)
		seen[p.at] = p.value
	}
	held /= own.n
	t.Logf("%.0f points: MAE %.1f, RMSE %.1f; the %g interval holds %.1f%%", own.n, own.mae(), own.rmse(), confidence, 100*held)
	for _, lag := range []time.Duration{step, bucket.Day, bucket.Week} {
		t.Logf("same as %s before: MAE %.1f, RMSE %.1f", lag, naive[lag].mae(), naive[lag].rmse())
	}
	return own, naive, held
}

func expectSkill(t *testing.T, series []point, step time.Duration) {
	t.Helper()
	own, naive, held := score(t, series, step, 0.95)
	for lag, m := range naive {
		if !(own.mae() < m.mae() && own.rmse() < m.rmse()) {
			t.Errorf("it does not beat the same as %s before", lag)
		}
	}
	if held < 0.92 || held > 0.98 {
		t.Errorf("its 95%% interval holds %.1f%%", 100*held)
	}
}

// made returns three weeks in half hours, with noise of which a part lingers.
func made(shape func(at time.Time, days float64) float64, noise, lingers float64) (series []point) {
	random, drift := rand.New(rand.NewPCG(1, 2)), 0.0
	for i := range 21 * 48 {
		at := start.Time().Add(time.Duration(i) * 30 * time.Minute)
		drift = lingers*drift + noise*random.NormFloat64()
		series = append(series, point{at, shape(at, float64(i)/48) * math.Exp(drift)})
	}
	return series
}

func daily(_ time.Time, days float64) float64 { return 1000 * (1.2 + math.Sin(2*math.Pi*days)) }

func TestItForecastsSeriesOfKnownShape(t *testing.T) {
	for name, series := range map[string][]point{
		"noise":  made(func(time.Time, float64) float64 { return 50 }, 0.5, 0),
		"growth": made(func(_ time.Time, days float64) float64 { return 1000 * math.Exp(days/5) }, 0.05, 0),
		"daily":  made(daily, 0.05, 0.7),
		"weekly": made(func(at time.Time, days float64) float64 {
			if day := at.Weekday(); day == time.Saturday || day == time.Sunday {
				days += 0.25
			}
			return daily(at, days)
		}, 0.03, 0.7),
	} {
		t.Run(name, func(t *testing.T) { expectSkill(t, series, 30*time.Minute) })
	}
}

func TestAnIntervalHoldsItsConfidence(t *testing.T) {
	for _, confidence := range []float64{0.5, 0.8, 0.99} {
		if _, _, held := score(t, made(daily, 0.1, 0), 30*time.Minute, confidence); math.Abs(held-confidence) > (1-confidence)/4+0.01 {
			t.Errorf("the %g interval holds %g", confidence, held)
		}
	}
}

func TestSeasonsFollowTheWallClock(t *testing.T) {
	rome, err := time.LoadLocation("Europe/Rome")
	if err != nil {
		t.Fatal(err)
	}
	// The clocks go forward on 28 March.
	f, at, peak := adapt.NewForecaster(time.Hour), start.Time().In(rome), time.Date(2027, 3, 29, 9, 0, 0, 0, rome)
	for ; at.Before(peak); at = at.Add(time.Hour) {
		if at.Hour() == 9 {
			f.Learn(at, 1000)
		} else {
			f.Learn(at, 100)
		}
	}
	if forecast, _ := f.Forecast(peak, 0.95); math.Abs(forecast.Expected-1000) > 100 {
		t.Errorf("the morning's peak is forecast at %.0f", forecast.Expected)
	}
}

// The figures in docs/adaptive.md are this test's log.
func TestItForecastsRealDemand(t *testing.T) {
	for name, step := range map[string]time.Duration{"load-balancer-requests.csv": 5 * time.Minute, "taxi-demand.csv": 30 * time.Minute} {
		t.Run(name, func(t *testing.T) { expectSkill(t, readSeries(t, "../../../shared/data/"+name), step) })
	}
}

func readSeries(t *testing.T, path string) (series []point) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("needs %s, from the Numenta Anomaly Benchmark", path)
	} else if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows[1:] {
		at, badTime := time.Parse(time.DateTime, row[0])
		value, badValue := strconv.ParseFloat(row[1], 64)
		if err := errors.Join(badTime, badValue); err != nil {
			t.Fatal(err)
		}
		series = append(series, point{at, value})
	}
	return series
}
