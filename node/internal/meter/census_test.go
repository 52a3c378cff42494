package meter

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

func gauge(l *bucket.Limit, subject uint64, remaining bucket.Units, reset time.Duration) Gauge {
	return Gauge{
		Key: bucket.Key{Subject: bucket.Subject{Lo: subject}}, Limit: l,
		Capacity: 1000, Standing: bucket.Standing{Remaining: remaining, Reset: reset},
	}
}

// running returns a census of the buckets as they are at some time after the start.
func running(t *testing.T, at func(time.Duration) []Gauge) *Census {
	start := time.Now()
	c := NewCensus(func(_ context.Context, visit func(*Gauge)) {
		for _, g := range at(time.Since(start)) {
			visit(&g)
		}
	})
	go c.Run(t.Context())
	return c
}

func TestCensusDividesBucketsByWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &bucket.Limit{Name: "l"}
		fills := running(t, func(time.Duration) (all []Gauge) {
			for i, remaining := range []bucket.Units{0, 99, 100, 499, 802, 5000} { // the last has credit
				all = append(all, gauge(l, uint64(i), remaining, 0))
			}
			return all
		}).Read()
		equal(t, "buckets", fills["l"].Buckets, [...]int{2, 1, 1, 0, 2})
		equal(t, "mean, in thousandths", int(1000*fills["l"].Mean()), 2500/6)
		equal(t, "mean of none", fills["other"].Mean(), 1)
	})
}

func TestCensusForeseesWhichRunLow(t *testing.T) {
	bucketed, windowed := &bucket.Limit{Name: "l"}, &bucket.Limit{Name: "l", Algorithm: bucket.FixedWindow}
	for name, tc := range map[string]struct {
		limit        *bucket.Limit
		perMinute    bucket.Units
		reset        time.Duration
		from, forHow time.Duration
	}{
		// From 800 it is at 400 after four minutes, and at 100 after seven.
		"steadily":                 {bucketed, 100, 0, 2*time.Minute + 15*time.Second, 5 * time.Minute},
		"too slowly":               {bucketed, 10, 0, 0, 0},
		"refilling":                {bucketed, -10, 0, 0, 0},
		"fast":                     {bucketed, 600, 0, 30 * time.Second, 45 * time.Second},
		"with the window's end in": {windowed, 100, time.Minute, 6*time.Minute + 15*time.Second, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			const step = 15 * time.Second
			c := running(t, func(d time.Duration) []Gauge {
				return []Gauge{gauge(tc.limit, 1, max(801-tc.perMinute*bucket.Units(d)/bucket.Units(time.Minute), 0), tc.reset)}
			})
			var from, forHow time.Duration
			for at := time.Duration(0); at < 10*time.Minute; at += step {
				if c.Read()["l"].RunningLow == 1 {
					forHow += step
					if from == 0 {
						from = at
					}
				}
				time.Sleep(step)
			}
			equal(t, name, [2]time.Duration{from, forHow}, [2]time.Duration{tc.from, tc.forHow})
		})
	}
}

func TestASlowCensusRestsAndKeepsNoReaderWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, taken := &bucket.Limit{Name: "l"}, 0
		c := running(t, func(time.Duration) []Gauge {
			time.Sleep(time.Second)
			taken++
			return []Gauge{gauge(l, 1, 0, 0)}
		})
		began := time.Now()
		equal(t, "limits, before the first has ended", len(c.Read()), 0)
		equal(t, "the wait", time.Since(began), censusPatience)
		for time.Since(began) < restFactor*time.Second {
			c.Read()
		}
		equal(t, "low", c.Read()["l"].Buckets[0], 1)
		equal(t, "censuses", taken, 1)
	})
}

func TestPacesAreBounded(t *testing.T) {
	l := &bucket.Limit{Name: "l"}
	c := NewCensus(func(_ context.Context, visit func(*Gauge)) {
		for i := range maxPaced + 100 {
			g := gauge(l, uint64(i), 500, 0)
			visit(&g)
		}
	})
	for range 2 {
		c.take(t.Context(), time.Now())
		equal(t, "followed", len(c.paces), maxPaced)
	}
}
