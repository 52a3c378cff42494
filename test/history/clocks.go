package history

import (
	"slices"
	"time"
)

const (
	// slowdown is the part of its speed that the region's time gives up, so that wall
	// clocks which stepped back catch up with it.
	slowdown = 100
	// restartSlip is how far the region's time may slip when all of its nodes restart.
	restartSlip = 1500 * time.Millisecond
)

// StepBack is a time in which all wall clocks were behind the true one together. Both of its
// ends are faults. Clocks that step forward together need no record but a Fault: to the
// checker that is time passing.
type StepBack struct {
	// Until is when they were set right, or the end of the history.
	From, Until time.Duration
	By          time.Duration
}

// withStepsBack returns h with each step as two faults, and with a Skew that covers how far
// the region's time fell behind. That time never steps back: it goes on a little slower.
func (h *History) withStepsBack() *History {
	b := *h
	b.Events = slices.Clip(h.Events)
	t := newTimeline(h, Crash, Pause, Fault, Stop)
	var worst time.Duration
	for _, step := range h.StepsBack {
		b.Events = append(b.Events, Event{Kind: Fault, From: step.From}, Event{Kind: Fault, From: step.Until})
		worst = max(worst, min(step.By, t.slip(span{step.From, step.Until})))
	}
	b.Skew += worst
	b.misreadExpiries()
	return &b
}

// misreadExpiries marks the calls that a step overtook. An operator gives an expiry by the wall
// clocks, and the node that reads it may not yet know of the step, or already know.
func (h *History) misreadExpiries() {
	t := newTimeline(h, Crash, Pause, Fault, Divide)
	h.Ops = slices.Clone(h.Ops)
	for i := range h.Ops {
		o := &h.Ops[i]
		for _, step := range h.StepsBack {
			for _, at := range []time.Duration{step.From, step.Until} {
				if trouble, _ := t.trouble(span{at, at}); o.span().overlaps(span{at, trouble.until}) {
					o.misread = max(o.misread, step.By)
				}
			}
		}
	}
}

// expiry returns when what o grants or sets may run out.
func (t *timeline) expiry(o *Op) span {
	if o.Expires == 0 {
		return span{Forever, Forever}
	}
	return span{o.Expires, o.Expires}.widened(2*t.Skew + o.misread)
}

// slip returns the most that the region's time loses in s, while it does not follow the wall clocks.
func (t *timeline) slip(s span) time.Duration {
	slip := t.Lag + (s.until-s.from)/slowdown
	for _, trouble := range t.troubles {
		// It stands still while no node runs, and any of these may have been the last.
		if part := trouble.within(s); part.from <= part.until && t.happened("", trouble, Crash, Pause, Stop) {
			slip += part.until - trouble.from + restartSlip
		}
	}
	return slip
}
