package history

import (
	"cmp"
	"slices"
	"time"
)

// The promises about usage.
const (
	NeverOverbilled Promise = "a bill errs only toward the customer"
	BilledInFull    Promise = "a bill lacks no more than its faults explain"
	ColumnsAddUp    Promise = "a bill's other columns are what the calls explain"
	StaysFinal      Promise = "a row becomes final, and then never changes"
)

const (
	// unloggedFor is the longest stretch of a subject's use that a crash may lose, and so also how
	// soon use is on the bill when all is well.
	unloggedFor = 2 * time.Second
	// finalAfter is how long after its end a row becomes final.
	finalAfter = 5 * time.Minute
)

// Export is all the rows of one limit with Usage, as nodes that were in touch gave them.
type Export struct {
	Limit        string
	ByWindow     bool
	Call, Return time.Duration
	Rows         []Row
}

// Row is one subject's usage in a day or a billing window.
type Row struct {
	Subject    string
	Start, End time.Duration
	Columns
	Final bool
}

// Columns are the counts of a Row.
type Columns struct{ Used, FromCredit, Unconfirmed, Denied int64 }

// sumUntil adds up a subject's rows that end by a time.
func (e *Export) sumUntil(subject string, end time.Duration) (sum Columns) {
	for _, r := range e.Rows {
		if r.Subject == subject && r.End <= end {
			sum = Columns{sum.Used + r.Used, sum.FromCredit + r.FromCredit, sum.Unconfirmed + r.Unconfirmed, sum.Denied + r.Denied}
		}
	}
	return sum
}

// exportsIn returns the exports that lie within s.
func (h *History) exportsIn(s span) []Export {
	return slices.DeleteFunc(slices.Clone(h.Exports), func(e Export) bool { return e.Call < s.from || e.Return > s.until })
}

// bills checks each export against the calls on one bucket: in all, and up to the end of each row, so
// that use is on its own day.
func (v *verifier) bills(l *ledger, calls []drawing) {
	if !l.limit.Usage {
		return
	}
	a := v.newAccount(l, calls)
	for i := range v.Exports {
		e := &v.Exports[i]
		if e.Limit != l.limit.Name {
			continue
		}
		v.bill(a, e, Forever)
		for _, r := range e.Rows {
			if r.Subject == l.subject && r.End < e.Call && !v.regionsDiffer(e, r) {
				v.bill(a, e, r.End)
			}
		}
		v.warningsAreSent(a, e)
	}
}

// regionsDiffer reports whether another window of r's subject runs past r's end. Each region cuts its
// windows by the rules that it has seen the subject under.
func (h *History) regionsDiffer(e *Export, r Row) bool {
	return e.ByWindow && h.Regions != nil && slices.ContainsFunc(e.Rows, func(other Row) bool {
		return other.Subject == r.Subject && other.Start < r.End && r.End < other.End
	})
}

// bill checks the sum of the rows that end by a time.
func (v *verifier) bill(a *account, e *Export, end time.Duration) {
	got := e.sumUntil(a.subject, end)
	cut := span{min(e.Call, end-2*v.Skew), min(e.Return, end+2*v.Skew)}
	check := func(p Promise, column string, n int64, b bounds) {
		if units(n) < b.least || units(n) > b.most {
			v.broken(p, a.ledger, e.Return, "the export at %v has %d %s by %v, and the calls explain from %v to %v",
				e.Call, n, column, cut.from, b.least, b.most)
		}
	}
	used, unconfirmed := a.used.by(cut), a.unconfirmed.by(cut)
	used.least -= a.lostBy(v.timeline, cut.until)
	billed := got.Used
	if v.mayLoseBlocks(a.limit, cut.until) {
		billed, unconfirmed.most = got.Used+got.Unconfirmed, plenty
	}
	if units(got.Used) > used.most {
		check(NeverOverbilled, "used", got.Used, used)
	} else if units(billed) < used.least {
		check(BilledInFull, "used", billed, used)
	}
	check(ColumnsAddUp, "unconfirmed", got.Unconfirmed, unconfirmed)
	check(ColumnsAddUp, "denied", got.Denied, a.denied.by(cut))
	check(ColumnsAddUp, "from credit", got.FromCredit, v.creditSpent(a, cut))
}

// mayLoseBlocks reports whether a block may have gone unreturned by a time. Its checks are then
// unconfirmed, and so is the rest of it.
func (t *timeline) mayLoseBlocks(l *Limit, by time.Duration) bool {
	so := span{-Forever, by}
	_, troubled := t.trouble(so)
	// While a region's only node is down, a client has nobody to return one to.
	return l.Blocks && (troubled || t.fewestMembers(by) == 1 && t.happened("", so, Stop))
}

// creditSpent bounds what grants paid for: no more than was granted or used, and, where nothing else can
// explain it, all that owners admitted past a window's count.
func (v *verifier) creditSpent(a *account, cut span) (spent bounds) {
	so := span{-Forever, cut.until}
	spent.most = min(granted(a.grants, so), a.used.peak(so))
	if _, troubled := v.trouble(so); troubled || len(a.refunds) > 0 || v.happened("", so, Homeless) {
		return spent
	}
	checks := a.used.where(func(p *posting) bool { return p.op.Verb == Check && !p.op.Degraded && p.until < cut.from })
	for _, w := range v.windowsOf(a, checks) {
		spent.least = max(spent.least, checks.surelyIn(w, v.Skew)-a.largestIn(w))
	}
	return spent
}

// exports checks what needs no knowledge of the calls on any bucket.
func (v *verifier) exports() {
	type key struct{ limit, subject string }
	called := map[key]bool{}
	for _, o := range v.ops {
		for _, d := range o.Draws {
			called[key{d.Limit, d.Subject}] = true
		}
	}
	for i := range v.Exports {
		e := &v.Exports[i]
		for _, r := range e.Rows {
			l := &ledger{limit: v.limit(e.Limit), subject: r.Subject}
			if !called[key{e.Limit, r.Subject}] && r.Used > 0 {
				v.broken(NeverOverbilled, l, e.Return, "it made no call, and has the row %+v", r)
			}
			early, overdue := r.End > e.Return+2*v.Skew, r.End+finalAfter+v.Recovery+2*v.Skew < e.Call
			if r.Final && early || !r.Final && overdue {
				v.broken(StaysFinal, l, e.Return, "the export at %v has the row %+v", e.Call, r)
			}
			if r.Final {
				v.staysFinal(l, e, r.End)
			}
		}
	}
}

// staysFinal checks that later exports have the same rows of a subject, up to one that was final.
func (v *verifier) staysFinal(l *ledger, first *Export, end time.Duration) {
	closed := func(e *Export) []Row {
		rows := slices.DeleteFunc(slices.Clone(e.Rows), func(r Row) bool { return r.Subject != l.subject || r.End > end })
		slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End)) })
		return rows
	}
	for i := range v.Exports {
		later := &v.Exports[i]
		follows := later.Limit == first.Limit && later.ByWindow == first.ByWindow && later.Call > first.Return
		if follows && !slices.Equal(closed(first), closed(later)) {
			v.broken(StaysFinal, l, later.Return, "its rows were %+v at %v, and %+v at %v", closed(first), first.Call, closed(later), later.Call)
		}
	}
}
