package history

import (
	"slices"
	"time"
)

// The promises about warnings.
const (
	WarnsOnce    Promise = "a threshold makes one warning for each subject and window"
	WarnsTruly   Promise = "a warning has true use behind it"
	WarnsAtLeast Promise = "a subject that passes a threshold is warned"
)

const (
	// warnedWithin is how soon a warning is delivered once its use is on the bill.
	warnedWithin = 3 * time.Second
	// nearlyAll is the percentage from which a denial counts as having used everything.
	nearlyAll = 90
	// shortestWarned is the shortest window that has warnings.
	shortestWarned = time.Minute
	// windowsFollowed is how many windows of a subject are followed at a time.
	windowsFollowed = 2
)

// Warning is one delivery to a receiver that was always up. Deliveries may repeat, under one ID.
type Warning struct {
	ID, Limit, Subject      string
	Percent, Used, Capacity int64
	// Start and End are its window's, and At is when it came.
	Start, End, At time.Duration
}

// window is one of a calendar's. Its end belongs to the next.
type window struct {
	span
	calendar calendar
}

func (w *Warning) span() span { return span{w.Start, w.End} }

// warnings checks that each is true, and has one ID. It goes by all the calls, since a restore takes no
// warning back.
func (v *verifier) warnings() {
	type key struct{ limit, subject string }
	accounts := map[key]*account{}
	for _, calls := range v.byBucket() {
		if d := calls[0].draw; len(v.limit(d.Limit).Notify) > 0 {
			l := newLedger(v.timeline, calls, v.reservations)
			l.tenures = append(l.tenures, v.tenuresOf(l.limit, v.restoredOverrides(l.limit, calls))...)
			accounts[key{d.Limit, d.Subject}] = v.newAccount(l, calls)
		}
	}
	type occasion struct {
		key
		window  span
		percent int64
	}
	ids, occasions := map[occasion]string{}, map[string]occasion{}
	for _, w := range v.Warnings {
		about := occasion{key{w.Limit, w.Subject}, w.span(), w.Percent}
		a := accounts[about.key]
		if a == nil || !slices.Contains(a.limit.Notify, w.Percent) {
			v.broken(WarnsTruly, nil, w.At, "%+v, which has no such threshold or made no call", w)
			continue
		}
		// Without its home, a limit warns in each region.
		homeless := a.limit.Shared && v.happened("", span{-Forever, w.At}, Homeless)
		if id, known := ids[about]; known && id != w.ID && !homeless {
			v.broken(WarnsOnce, a.ledger, w.At, "%+v, after the same as %s", w, id)
		}
		if other, known := occasions[w.ID]; known && other != about {
			v.broken(WarnsOnce, a.ledger, w.At, "%+v, under the ID of %+v", w, other)
		}
		ids[about], occasions[w.ID] = w.ID, about
		v.warningIsTrue(a, &w)
	}
}

func (v *verifier) warningIsTrue(a *account, w *Warning) {
	so := span{w.Start, min(w.End, w.At)}.widened(2 * v.Skew)
	hasWindow := func(e tenure) bool { return e.warns() && e.calendar.window(v.Start, w.Start) == w.span() }
	used := a.used.where(func(p *posting) bool { return slices.ContainsFunc(p.met, hasWindow) }).peak(so)
	needed := w.Percent
	if needed <= 100 && a.denied.peak(so) > 0 {
		needed = min(needed, nearlyAll)
	}
	switch {
	case units(w.Used) > used:
		v.broken(WarnsTruly, a.ledger, w.At, "%+v, though it had used at most %v", *w, used)
	case 100*w.Used < needed*w.Capacity:
		v.broken(WarnsTruly, a.ledger, w.At, "%+v, which is short of its threshold", *w)
	case !slices.ContainsFunc(a.tenures, func(e tenure) bool { return hasWindow(e) && e.capacity == units(w.Capacity) && e.overlaps(so) }):
		v.broken(WarnsTruly, a.ledger, w.At, "%+v, though it had no such rule", *w)
	}
}

// warningsAreSent checks that, by the time of an export, each threshold that was surely passed has its warning.
func (v *verifier) warningsAreSent(a *account, e *Export) {
	since := e.Call - warnedWithin
	if _, troubled := v.trouble(span{since, e.Call}); troubled || len(a.limit.Notify) == 0 {
		return
	}
	begun := a.used.where(func(p *posting) bool { return p.from <= e.Return })
	windows := v.windowsOf(a, begun)
	if len(windows) > windowsFollowed || a.limit.Shared && v.happened("", span{-Forever, e.Return}, Homeless) {
		return
	}
	for _, w := range windows {
		posted := begun.where(func(p *posting) bool { return p.until <= since })
		used := posted.surelyIn(w, v.Skew) - a.lostBy(v.timeline, e.Return)
		for _, p := range begun {
			if p.overlaps(w.widened(2 * v.Skew)) {
				used += min(p.passing.least, 0)
			}
		}
		for _, percent := range a.limit.Notify {
			sent := slices.ContainsFunc(v.Warnings, func(got Warning) bool {
				return got.Limit == a.limit.Name && got.Subject == a.subject && got.span() == w.span && got.Percent == percent && got.At <= e.Return
			})
			if largest := a.largestIn(w); !sent && used > 0 && used >= largest/100*amount(percent) {
				v.broken(WarnsAtLeast, a.ledger, e.Return, "by %v it had used at least %v of %v in the window %v, and had no warning of %d%%",
					since, used, largest, w.span, percent)
			}
		}
	}
}

// warns reports whether use under e counts toward a window's thresholds.
func (e *tenure) warns() bool {
	return !e.unlimited && (e.calendar.period == Month || e.calendar.period >= shortestWarned)
}

// windowsOf returns the fixed windows, of a minute or more, that some of a's postings may fall in.
func (t *timeline) windowsOf(a *account, postings column) (all []window) {
	if a.limit.Algorithm != FixedWindow {
		return nil
	}
	for _, p := range postings {
		for _, c := range p.met.where((*tenure).warns).calendars() {
			for _, at := range []time.Duration{p.from - 2*t.Skew, p.until + 2*t.Skew} {
				if w := (window{c.window(t.Start, at), c}); !slices.Contains(all, w) {
					all = append(all, w)
				}
			}
		}
	}
	return all
}

// surelyIn returns the least use that was counted in w, leaving out what may have been taken off.
func (c column) surelyIn(w window, skew time.Duration) (sum amount) {
	for _, p := range c {
		s := p.widened(2 * skew)
		elsewhere := slices.ContainsFunc(p.met, func(e tenure) bool { return !e.warns() || e.blocked || e.calendar != w.calendar })
		if !elsewhere && w.from <= s.from && s.until < w.until {
			sum += max(p.least, 0)
		}
	}
	return sum
}

// largestIn returns the largest count that the subject may have met in w.
func (a *account) largestIn(w window) (most amount) {
	for _, e := range a.tenures.in(w.calendar) {
		if e.overlaps(w.span) {
			most = max(most, e.capacity)
		}
	}
	return most
}
