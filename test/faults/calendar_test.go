package faults

import (
	"time"

	"github.com/varco-limiter/varco/test/history"
)

// date returns the true time of a midnight in the epoch's year.
func date(month time.Month, day int) time.Duration {
	return time.Date(epoch.Year(), month, day, 0, 0, 0, 0, time.UTC).Sub(epoch)
}

// byTheClocks returns what the wall clocks will show at a true time, unless they step again.
func (c *cluster) byTheClocks(t time.Duration) time.Time {
	return epoch.Add(t - time.Duration(c.behind.Load()))
}

// startNearAnEdge picks when the run begins. One in three crosses a midnight at which
// schedules change and some monthly windows end, often during its faults.
func (r *run) startNearAnEdge(d dice) {
	start := pick(d, 0, date(time.March, 20), date(time.March, 20)+12*time.Hour)
	if d.oneIn(3) {
		start = pick(d, date(time.March, 15), date(time.March, 31), date(time.April, 1)) - d.between(3*time.Second, 15*time.Second).Round(ms)
	}
	r.skipped.Store(int64(start))
}

// comeBackLater meddles with buckets that are used up, leaves them alone for days or weeks,
// and uses them up again. By then some billing days have passed, and others have not.
func (r *run) comeBackLater(d dice) {
	varied := r.varied()
	if len(varied) == 0 {
		return
	}
	if d.oneIn(2) {
		r.revisePolicy(d, pick(d, r.running()...))
	}
	for _, l := range varied {
		t := l.usual(d.IntN(l.subjects))
		r.override(d, t, pick(d, history.Override{Block: true}, l.drawOverride(d)), 0)
		r.deleteOverride(d, t)
	}
	time.Sleep(time.Second)

	over := r.event(history.Fault, "")
	for _, m := range r.all() {
		m.clock.correct() // a drift would add up to hours
	}
	r.leap(pick(d, date(time.April, 2), date(time.April, 2), date(time.April, 16), date(time.April, 30)) - r.now())
	over()
	time.Sleep(recovery + lag)
	r.awaitRest()
	r.exportAfter(0)
	r.useUp(d, varied)
	r.did(weeksLater)
}

// leap steps all wall clocks forward together, and the true time with them.
func (r *run) leap(by time.Duration) {
	r.note("step all clocks forward by %v", by)
	// No node may read its clocks between the two changes.
	all := r.all()
	for _, m := range all {
		m.clock.mu.Lock()
	}
	r.skipped.Add(int64(by))
	for _, m := range all {
		m.clock.elapsed -= by
		m.clock.since += by
		m.clock.mu.Unlock()
	}
}

// stepClocksForward takes a small step. A node that is cut off cannot tell it from a fault of
// its own clock, and keeps its leases to the old time, so the step counts as skew.
func (r *run) stepClocksForward(d dice, _ *process) {
	unlessBusy(r.stepping, func() {
		defer r.event(history.Fault, "")()
		by := pick(d, 300*ms, 700*ms, 2*time.Second)
		r.record(func(h *history.History) { h.Skew += by })
		r.leap(by)
		r.did(steppedForward)
	})
}

// stepClocksBack steps all wall clocks back together, and later sets them right. If it is
// the only fault, they stay behind for long enough that every answer must be exact.
func (r *run) stepClocksBack(d dice, _ *process) {
	if r.held.Load() {
		return // at the first feature level, buckets wait for the clocks to catch up
	}
	unlessBusy(r.stepping, func() {
		step := history.StepBack{From: r.now(), By: pick(d, 300*ms, 5*time.Second, 48*time.Hour, 48*time.Hour)}
		r.note("step all clocks back by %v", step.By)
		r.behind.Store(int64(step.By))
		time.Sleep(lasts(d))
		if r.mode == single {
			time.Sleep(recovery + 2*time.Second)
		}
		r.note("set all clocks right")
		r.behind.Store(0)
		step.Until = r.now()
		r.record(func(h *history.History) { h.StepsBack = append(h.StepsBack, step) })
		r.did(steppedBack)
	})
}
