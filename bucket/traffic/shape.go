package traffic

import (
	"math/bits"
	"time"
)

// MaxSubjects is how many subjects a replay or a calibration keeps count of, so
// that either ends with a message and not with the machine's memory.
const MaxSubjects = 20_000_000

// Timeline counts requests over time, in steps that widen to stay few.
type Timeline struct {
	// From is when the first step starts.
	From  time.Time     `json:"from"`
	Width time.Duration `json:"width_ns"`
	Steps []Step        `json:"steps"`
}

// Step is a stretch of a timeline.
type Step struct {
	Requests int `json:"requests"`
	Denied   int `json:"denied"`
	// Shadowed is how many were allowed that a shadow limit would have denied.
	Shadowed int `json:"shadowed"`
}

const maxSteps = 240

// At returns the step that has t, which is no earlier than any time before it.
func (l *Timeline) At(t time.Time) *Step {
	if l.Width == 0 {
		l.From, l.Width = t.Truncate(time.Second), time.Second
	}
	for t.Sub(l.From)/l.Width >= maxSteps {
		l.widen()
	}
	return l.at(t)
}

func (l *Timeline) at(t time.Time) *Step {
	i := int(t.Sub(l.From) / l.Width)
	for len(l.Steps) <= i {
		l.Steps = append(l.Steps, Step{})
	}
	return &l.Steps[i]
}

// widen moves to the next width that people count in, which is a multiple of the
// last: 1, 5, 10 and 30 seconds or minutes, 1, 3, 6 and 12 hours, then days.
func (l *Timeline) widen() {
	width := 2 * l.Width
	switch l.Width {
	case time.Second, time.Minute:
		width = 5 * l.Width
	case 10 * time.Second, 10 * time.Minute, time.Hour:
		width = 3 * l.Width
	}
	wide := Timeline{From: l.From.Truncate(width), Width: width}
	for i, s := range l.Steps {
		sum := wide.at(l.From.Add(time.Duration(i) * l.Width))
		*sum = Step{sum.Requests + s.Requests, sum.Denied + s.Denied, sum.Shadowed + s.Shadowed}
	}
	*l = wide
}

// Spread groups subjects by how many requests each made: 1, 2 to 3, 4 to 7 and so on.
type Spread []Band

// Band is the subjects that each made from Least to Most requests.
type Band struct {
	Least          int `json:"least"`
	Most           int `json:"most"`
	Subjects       int `json:"subjects"`
	SubjectsDenied int `json:"subjects_denied"`
	Requests       int `json:"requests"`
	Denied         int `json:"denied"`
}

// Add counts a subject, which made at least one request.
func (s *Spread) Add(requests, denied int) {
	i := bits.Len(uint(requests)) - 1
	for n := len(*s); n <= i; n++ {
		*s = append(*s, Band{Least: 1 << n, Most: 2<<n - 1})
	}
	b := &(*s)[i]
	b.Subjects++
	b.SubjectsDenied += min(denied, 1)
	b.Requests += requests
	b.Denied += denied
}
