package adapt

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// StepOf returns the start of the step that t is in.
func StepOf(t bucket.Instant, every time.Duration) bucket.Instant {
	return t - t%bucket.Instant(every)
}

// sampleSize is how many of a partition's subjects a meter follows in a step. So a
// limit's demand is exact up to about 13,000 subjects, and a sample of that size beyond.
const sampleSize = 64

// Meter counts what the subjects of one partition ask of one limit. It keeps the step
// before the current one, for that to be collected. Its zero value is empty.
type Meter struct{ now, before sample }

// A sample has the subjects whose hash ends in as many zeros as it was halved. So the
// same ones are followed from step to step, and a heavy one is no likelier than another.
type sample struct {
	step     bucket.Instant
	halvings uint8
	asks     map[uint64]ask
}

type ask struct {
	units  bucket.Units
	denied bool
}

// Counts reports whether c, which was judged, is demand: it asks for something that
// the limit could give.
func Counts(c *bucket.Cell) bool {
	return !c.Rule.Bucketless() && c.Verdict.Reason != bucket.TooLarge && c.Verdict.Reason != bucket.Banned
}

// Add counts a cell of an adaptive limit, at its bucket's time. Being denied counts only
// where a higher rate could help.
func (m *Meter) Add(c *bucket.Cell) {
	denied := c.Verdict.Reason == bucket.Exhausted && !c.Verdict.Contended && c.Rule.Adaptive != nil
	m.add(c.Rule.Limit, c.Subject, ask{units: max(c.Need, c.Cost, 0), denied: denied}, c.Bucket.At)
}

// Spent counts the units of an adaptive limit that were admitted from a block.
func (m *Meter) Spent(l *bucket.Limit, subject bucket.Subject, units bucket.Units, at bucket.Instant) {
	m.add(l, subject, ask{units: units}, at)
}

func (m *Meter) add(l *bucket.Limit, subject bucket.Subject, more ask, at bucket.Instant) {
	if step := StepOf(at, l.Tuning.Every); step > m.now.step {
		clear(m.before.asks)
		m.now, m.before = sample{step: step, asks: m.before.asks}, m.now
	}
	s, id := &m.now, subject.Lo
	if !s.takes(id) {
		return
	}
	a, known := s.asks[id]
	for !known && len(s.asks) >= sampleSize {
		s.halvings++
		maps.DeleteFunc(s.asks, func(id uint64, _ ask) bool { return !s.takes(id) })
		if !s.takes(id) {
			return
		}
	}
	if s.asks == nil {
		s.asks = map[uint64]ask{}
	}
	s.asks[id] = ask{units: min(a.units+more.units, bucket.MaxUnits), denied: a.denied || more.denied}
}

func (s *sample) takes(id uint64) bool { return id&(1<<s.halvings-1) == 0 }

// Collect adds a step that has ended to a census.
func (m *Meter) Collect(step bucket.Instant, into *Census) {
	s := &m.now
	if s.step != step {
		s = &m.before
	}
	if s.step != step {
		return
	}
	weight := math.Ldexp(1, int(s.halvings))
	for _, a := range s.asks {
		size := Size(sizesPerDoubling * math.Log2(float64(a.units+1)))
		into.add(size, Cohort{Subjects: weight, Units: weight * float64(a.units)})
		into.Weight = max(into.Weight, weight)
		if a.denied {
			into.Denied += weight
		}
	}
}

// Size ranks subjects by what they asked for in a step.
type Size uint8

const sizesPerDoubling = 4

// Cohort is the subjects of one size.
type Cohort struct {
	Subjects float64 `json:"subjects"`
	Units    float64 `json:"units"`
}

// Census is how much how many subjects asked for in one step. It names none of them.
// Censuses of different partitions add up exactly, in any order.
type Census struct {
	Cohorts map[Size]Cohort `json:"cohorts,omitempty"`
	// Denied is how many subjects ran out.
	Denied float64 `json:"denied,omitempty"`
	// Weight is the most subjects that one of a sample stood for.
	Weight float64 `json:"weight,omitempty"`
}

func (c *Census) add(size Size, more Cohort) {
	if c.Cohorts == nil {
		c.Cohorts = map[Size]Cohort{}
	}
	had := c.Cohorts[size]
	c.Cohorts[size] = Cohort{Subjects: had.Subjects + more.Subjects, Units: had.Units + more.Units}
}

// Plus returns the sum of two censuses, and changes neither.
func (c Census) Plus(other Census) Census {
	sum := Census{Cohorts: maps.Clone(c.Cohorts), Denied: c.Denied + other.Denied, Weight: max(c.Weight, other.Weight)}
	for size, cohort := range other.Cohorts {
		sum.add(size, cohort)
	}
	return sum
}

// heavyShare is the part of all subjects that counts as heavy, if that is more than a few.
const heavyShare = 0.05

// Demand is one step of a limit.
type Demand struct {
	// Units is what was asked for, admitted or not, by all but the heavy subjects.
	Units float64 `json:"units"`
	// Core leaves out as many again. A flood pushes other subjects out of the heavy ones
	// and so adds to Units, but cannot take Core past what Units would have been.
	Core     float64 `json:"core"`
	Subjects float64 `json:"subjects"`
	// Heavy is how many were left out, and Denied how many of all ran out.
	Heavy  float64 `json:"heavy"`
	Denied float64 `json:"denied"`
	// Crowd says that more ran out than are heavy, even if a flood's few were among them.
	Crowd bool `json:"crowd,omitempty"`
}

// Demand leaves out the few heaviest subjects, however many each of them stands for.
func (c *Census) Demand(few int) Demand {
	d := Demand{Denied: c.Denied}
	for _, cohort := range c.Cohorts {
		d.Subjects += cohort.Subjects
	}
	flood := float64(few) * max(c.Weight, 1)
	d.Heavy = max(flood, math.Floor(d.Subjects*heavyShare))
	d.Crowd = d.Denied > d.Heavy+flood
	d.Units, d.Core = c.lightest(d.Subjects-d.Heavy), c.lightest(d.Subjects-2*d.Heavy)
	return d
}

// lightest returns what so many of the lightest subjects asked for.
func (c *Census) lightest(subjects float64) (units float64) {
	for _, size := range slices.Sorted(maps.Keys(c.Cohorts)) {
		if cohort := c.Cohorts[size]; subjects > 0 {
			units += cohort.Units * min(subjects/cohort.Subjects, 1)
			subjects -= cohort.Subjects
		}
	}
	return units
}
