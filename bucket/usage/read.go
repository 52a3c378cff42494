package usage

import (
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// Reading makes a page out of the books, one after another in the order of their partitions.
type Reading struct {
	query  Query
	now    bucket.Instant
	meters []*reader
	page   Page
}

// reader is a meter, with what a reading has worked out of it.
type reader struct {
	calendar
	oldest bucket.Date
	starts map[bucket.Date]time.Time
}

// Read starts a page. Every entry that the log took before now must be in the books by the time they are added.
func Read(q Query, meters Meters, now bucket.Instant) *Reading {
	r := &Reading{query: q, now: now, page: Page{Meters: meters.Named(q.Limit), FinalUntil: now.Add(-FinalAfter).Time()}}
	for _, m := range r.page.Meters {
		r.meters = append(r.meters, &reader{calendar: calendar{Meter: m}, oldest: m.oldest(now), starts: map[bucket.Date]time.Time{}})
	}
	return r
}

// Page returns what was read.
func (r *Reading) Page() Page { return r.page }

// Add reads the book of a partition.
func (r *Reading) Add(p bucket.Partition, b *Book) {
	after := r.query.After
	if after != nil && (r.page.Next != nil || p < after.Partition()) {
		return
	}
	expired := r.expired(b)
	if after == nil {
		r.addUnlisted(b, expired)
	}
	if r.page.Next != nil {
		return
	}
	for _, subject := range r.subjects(b) {
		from := len(r.page.Rows)
		for _, m := range r.meters {
			key := bucket.Key{Limit: m.ID, Subject: subject}
			if s := b.sheets[m.ID]; s != nil && s.accounts[subject] != nil {
				r.addAccount(m, subject, s.accounts[subject], expired[key])
			}
		}
		r.page.Rows = append(r.page.Rows[:from], merged(r.page.Rows[from:])...)
		if len(r.page.Rows) >= max(r.query.Size, 1) {
			r.page.Next = &subject
			return
		}
	}
}

// subjects returns those of a book that the query is for, in order.
func (r *Reading) subjects(b *Book) []bucket.Subject {
	found := map[bucket.Subject]bool{}
	for _, m := range r.meters {
		s := b.sheets[m.ID]
		if s == nil {
			continue
		}
		for subject, a := range s.accounts {
			if after := r.query.After; (after == nil || CompareSubjects(subject, *after) > 0) && a.values.has(r.query.Attributes) {
				found[subject] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(found), CompareSubjects)
}

// expired returns the holds that have run out, and that a book has yet to write into their days.
func (r *Reading) expired(b *Book) (of map[bucket.Key][]day) {
	for which, h := range b.holds {
		i := slices.IndexFunc(r.meters, func(m *reader) bool { return m.ID == which.key.Limit })
		if i >= 0 && h.lapses <= r.now {
			put(&of, which.key, append(of[which.key], day{r.meters[i].dayOf(h.lapses).date, Counts{Unconfirmed: h.units}}))
		}
	}
	return of
}

func (r *Reading) addUnlisted(b *Book, expired map[bucket.Key][]day) {
	for _, m := range r.meters {
		s := b.sheets[m.ID]
		if s == nil {
			continue
		}
		unlisted := slices.Collect(s.unlisted.all())
		for key, ds := range expired {
			if key.Limit == m.ID && s.accounts[key.Subject] == nil {
				unlisted = append(unlisted, ds...)
			}
		}
		for _, d := range unlisted {
			if d.date >= m.oldest && r.query.covers(d.date) {
				r.page.Unlisted = r.page.Unlisted.Plus(d.Counts)
			}
		}
	}
}

func (q *Query) covers(start bucket.Date) bool {
	return start >= q.From && (q.Until == 0 || start <= q.Until)
}

// addAccount adds a row for each day, which merged then adds up by span.
func (r *Reading) addAccount(m *reader, subject bucket.Subject, a *account, expired []day) {
	if a.days.last < r.query.From && expired == nil {
		return
	}
	row := Row{Subject: subject, Attributes: a.values.Attributes(), Currency: m.Currency}
	var start, end bucket.Date
	add := func(d day) {
		if d.date < r.query.From {
			return
		}
		if r.query.By == ByDay {
			start, end = d.date, d.date+1
		} else if d.date < start || d.date >= end {
			start, end = a.billingWindow(d.date)
		}
		if end > m.oldest && r.query.covers(start) {
			row.Start, row.End, row.Counts = m.start(start), m.start(end), d.Counts
			row.Final = isFinal(bucket.At(row.End), r.now)
			r.page.Rows = append(r.page.Rows, row)
		}
	}
	for d := range a.days.all() {
		add(d)
	}
	for _, d := range expired {
		add(d)
	}
}

func (m *reader) start(d bucket.Date) time.Time {
	t, ok := m.starts[d]
	if !ok {
		t = m.Start(d)
		m.starts[d] = t
	}
	return t
}

// merged puts one subject's rows in order, adds up those of one span, and drops those with nothing in them.
func merged(rows []Row) []Row {
	slices.SortFunc(rows, CompareRows)
	sums := rows[:0]
	for _, row := range rows {
		if last := len(sums) - 1; last >= 0 && CompareRows(sums[last], row) == 0 {
			sums[last].Counts = sums[last].Plus(row.Counts)
		} else {
			sums = append(sums, row)
		}
	}
	return slices.DeleteFunc(sums, func(row Row) bool { return row.Counts == Counts{} })
}
