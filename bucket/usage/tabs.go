package usage

import (
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// LogEvery is how often all tabs go to the log.
	LogEvery = time.Second
	// maxUnlogged is the longest stretch of a subject's use that an owner answers without the log having it.
	maxUnlogged = 2 * time.Second
	// idleRounds is for how many rounds of MakeAllDue a tab is kept without use.
	idleRounds = 5
)

// Tabs is what a node has counted in one partition, and has yet to give to the log. Its zero value is empty.
type Tabs struct {
	open map[bucket.Key]*Tab
	// due has the tabs, and ready the entries, that the next batch takes.
	due   []*Tab
	ready Entries
	cut   BatchNumber
}

// Tab is one subject's.
type Tab struct {
	// entry is what was counted since the last one was made. More can go into it until a time.
	entry Entry
	until bucket.Instant
	// unlogged is the units that were answered, and are in no batch that is known to be committed.
	// The first of them came at since or later. uncut is those that are in no batch at all.
	unlogged, uncut bucket.Units
	since           bucket.Instant

	values Values
	// told says that the values went with an entry since the last MakeAllDue.
	told, due bool
	idle      uint8
}

// Find returns a subject's tab, or nil.
func (ts *Tabs) Find(key bucket.Key) *Tab { return ts.open[key] }

// Of returns a subject's tab, which it opens if there is none.
func (ts *Tabs) Of(key bucket.Key) *Tab {
	t := ts.open[key]
	if t == nil {
		t = &Tab{entry: Entry{Key: key}}
		put(&ts.open, key, t)
	}
	return t
}

// Len returns how many tabs are open.
func (ts *Tabs) Len() int { return len(ts.open) }

// Size returns how many bytes of entries are ready.
func (ts *Tabs) Size() int { return len(ts.ready) }

// Named reports whether t has its subject's values.
func (t *Tab) Named() bool { return t.values != "" }

// Name gives them to it.
func (t *Tab) Name(values []byte) { t.values, t.told = Values(values), false }

// Count adds to a tab what happened under a rule.
func (ts *Tabs) Count(t *Tab, r *bucket.Rule, now bucket.Instant, c Counts) {
	e, terms := &t.entry, termsOf(r, now)
	terms.WindowEnd = e.Terms.WindowEnd
	if now >= t.until || terms != e.Terms {
		ts.close(t)
		e.Terms, t.until = termsAt(r, now), r.Limit.DayEnd(now)
		if e.Terms.WindowEnd != 0 {
			t.until = min(t.until, e.Terms.WindowEnd)
		}
	}
	e.At, e.Counts, t.idle = now, e.Plus(c), 0
}

// Correct adds to a tab what belongs with its last count.
func (t *Tab) Correct(c Counts) { t.entry.Counts = t.entry.Plus(c) }

// Refuse notes the need of a check that was just counted as denied for lack of units.
func (t *Tab) Refuse(need bucket.Units) { t.entry.Refused = need }

// Note makes an entry of another kind than Counted ready. It fills in the subject and the terms.
func (ts *Tabs) Note(t *Tab, r *bucket.Rule, e Entry) {
	e.Key, e.Terms, e.Values, t.idle = t.entry.Key, termsAt(r, e.At), t.values, 0
	ts.ready = e.append(ts.ready)
}

// Amend notes a settlement or an extension.
func (ts *Tabs) Amend(t *Tab, r *bucket.Rule, a bucket.Amendment) {
	ts.Note(t, r, Entry{Kind: Amended, At: a.At, Hold: a.Hold, Deadline: a.Deadline, Counts: Counts{Used: a.Used}})
}

// close makes what a tab has counted ready.
func (ts *Tabs) close(t *Tab) {
	e := &t.entry
	if e.Counts == (Counts{}) {
		return
	}
	if !t.told {
		e.Values, t.told = t.values, true
	}
	ts.ready = e.append(ts.ready)
	e.Values, e.Counts, e.Refused = "", Counts{}, 0
}

// NeedsCommit reports whether n more units must be in the log before they are answered. So a crash
// loses no more than an allowance, nor than two seconds of use, and no refund.
func (t *Tab) NeedsCommit(n, allowance bucket.Units, now bucket.Instant) bool {
	return n < 0 || t.unlogged+n > allowance || t.unlogged > 0 && now.Sub(t.since) > maxUnlogged
}

// Answered notes that n units are answered before the log has them. It reports whether a commit should
// start, which it does from half an allowance, so that it is usually done before a check has to wait.
func (t *Tab) Answered(n, allowance bucket.Units, now bucket.Instant) (due bool) {
	if t.unlogged == 0 {
		t.since = now
	}
	t.unlogged += n
	t.uncut += n
	return 2*t.unlogged >= allowance
}

// MakeDue has the next batch take a tab.
func (ts *Tabs) MakeDue(t *Tab) {
	if !t.due {
		t.due, ts.due = true, append(ts.due, t)
	}
}

// MakeAllDue has the next batch take everything. It drops the tabs that are idle, sooner in a crowd.
func (ts *Tabs) MakeAllDue() {
	crowded := len(ts.open) > subjectsPerPartition
	maps.DeleteFunc(ts.open, func(_ bucket.Key, t *Tab) bool {
		t.told = false
		if t.entry.Counts != (Counts{}) || t.uncut > 0 {
			ts.MakeDue(t)
		}
		if t.due || t.unlogged > 0 {
			return false
		}
		t.idle++
		return crowded || t.idle > idleRounds
	})
	if len(ts.open) == 0 {
		ts.open, ts.due = nil, nil // A map keeps the room that a crowd took.
	}
}

// Due reports whether the next batch would have anything.
func (ts *Tabs) Due() bool { return len(ts.due) > 0 || len(ts.ready) > 0 }

// BatchNumber counts the batches of one Tabs from 1.
type BatchNumber uint64

// Batch is entries that an owner sends until it knows that the log has them, always after those before.
type Batch struct {
	Number  BatchNumber
	Entries Entries

	at     bucket.Instant
	covers []cover
}

type cover struct {
	tab   *Tab
	units bucket.Units
}

// Cut returns all that is due.
func (ts *Tabs) Cut(now bucket.Instant) Batch {
	ts.cut++
	b := Batch{Number: ts.cut, at: now}
	ts.ready = slices.Grow(ts.ready, len(ts.due)*usualBytes)
	for i, t := range ts.due {
		ts.close(t)
		if t.uncut > 0 {
			b.covers = append(slices.Grow(b.covers, len(ts.due)-i), cover{t, t.uncut})
		}
		t.uncut, t.due = 0, false
	}
	clear(ts.due)
	b.Entries, ts.ready, ts.due = ts.ready, nil, ts.due[:0]
	return b
}

// Logged notes that the log has b.
func (b *Batch) Logged() {
	for _, c := range b.covers {
		c.tab.unlogged -= c.units
		c.tab.since = b.at
	}
}
