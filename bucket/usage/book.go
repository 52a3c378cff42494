package usage

import (
	"cmp"
	"maps"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// MaxSubjects is how many subjects of one limit have rows in a region. What others use is only added up.
const MaxSubjects = 1_000_000

// subjectsPerPartition is what each book counts against, since no book may depend on another. Subjects
// fall at random, and with MaxSubjects of them this is over six standard deviations above the mean.
const subjectsPerPartition = 4096

// clockLead is how far ahead of the log an entry's time may be: twice what a member's clock may be off.
const clockLead = time.Second

// Book is the usage of one partition's subjects. Its zero value is empty.
type Book struct {
	sheets map[bucket.LimitID]*sheet
	// taken is the last batch of an owner's that is in the book.
	taken struct {
		epoch uint64
		batch BatchNumber
	}
	// changed is the last entry of the log that changed an account.
	changed uint64
	open
}

// sheet is one limit's part of a book.
type sheet struct {
	accounts map[bucket.Subject]*account
	// unlisted is the sum of the subjects that found no room.
	unlisted days
	calendar calendar
}

// Arrival is where and when the log took some entries.
type Arrival struct {
	Position
	At     bucket.Instant
	Meters Meters
}

// Empty reports whether b has no usage, and nothing that could change any.
func (b *Book) Empty() bool { return len(b.sheets) == 0 && b.isClear() }

// Changed returns the last entry of the log that changed a subject's usage.
func (b *Book) Changed() uint64 { return b.changed }

// Commit adds a batch of the partition's owner, unless it has that batch already.
func (b *Book) Commit(batch Batch, in *Arrival) {
	if b.taken.epoch == in.Epoch && batch.Number <= b.taken.batch {
		return
	}
	b.taken.epoch, b.taken.batch = in.Epoch, batch.Number
	b.add(batch.Entries, in, true)
}

// Report adds what a member counted without the owner.
func (b *Book) Report(es Entries, in *Arrival) { b.add(es, in, false) }

func (b *Book) add(es Entries, in *Arrival, fromOwner bool) {
	for e, values := range es.all() {
		s := b.sheet(e.Key.Limit, in.Meters)
		if s == nil {
			continue // A restore has taken the limit away.
		}
		e.At = min(e.At, in.At.Add(clockLead))
		if !b.admit(e, s, in) {
			continue
		}
		if fromOwner && e.Kind == Counted && e.Used > 0 {
			e.Used -= b.takeDoubts(e.Key, in.Epoch)
		}
		a := s.post(e, values, in)
		if a == nil {
			continue
		}
		a.changed, b.changed = in.Index, in.Index
		if fromOwner {
			a.counted = in.Index
		}
	}
}

func (b *Book) sheet(id bucket.LimitID, meters Meters) *sheet {
	m, s := meters[id], b.sheets[id]
	if m == nil {
		return nil
	}
	if s == nil {
		s = b.newSheet(id)
	}
	if s.calendar.Meter != m {
		s.calendar = calendar{Meter: m}
	}
	return s
}

func (b *Book) newSheet(id bucket.LimitID) *sheet {
	s := &sheet{accounts: map[bucket.Subject]*account{}}
	put(&b.sheets, id, s)
	return s
}

// put is an assignment to a map that may be nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// post adds an entry's counts to its day and its window. It returns the subject's account, or nil if
// there is no room for one.
func (s *sheet) post(e *Entry, values []byte, in *Arrival) *account {
	day := s.calendar.dayOf(e.At)
	if isFinal(day.end, in.At) {
		day = s.calendar.dayOf(in.At)
	}
	a := s.accounts[e.Key.Subject]
	if a == nil && (len(s.accounts) >= subjectsPerPartition || e.Key == e.Key.Overflow()) {
		s.unlisted.add(day.date, e.Counts)
		return nil
	}
	if a == nil {
		a = new(account)
		s.accounts[e.Key.Subject] = a
	}
	if a.values == "" {
		a.values = Values(values)
	}
	// Use says which plan a subject is on: a denial may be that of a variant that blocks. But away from a
	// limit's home there are only denials, and their windows must be the home's to be added to them.
	abroad := a.counted == 0 && e.Denied > 0 && e.Terms.Period != 0 && e.Terms.Capacity > 0
	if e.Used > 0 || abroad || len(a.cycles) == 0 {
		a.follow(e.Terms.cycle(), day.date)
	}
	a.days.add(day.date, e.Counts)
	if e.Terms.Period == 0 {
		return a // What an unlimited variant admits uses up none of the plan.
	}
	if w := a.window(e, day, &s.calendar); w != nil {
		w.Used, w.FromCredit = sum(w.Used, e.Used), sum(w.FromCredit, e.FromCredit)
		if e.Used > 0 || e.Refused > 0 {
			// A denial comes from another node than the use before it, and may reach the log first.
			w.Capacity, w.Variant, w.Refused = e.Terms.Capacity, e.Terms.Variant, cmp.Or(e.Refused, w.Refused)
		}
	}
	return a
}

// Tidy drops what is past its limit's keep, and ends the holds that can no longer be settled.
func (b *Book) Tidy(in *Arrival) {
	b.tidyOpen(in.At, in.Meters)
	maps.DeleteFunc(b.sheets, func(id bucket.LimitID, s *sheet) bool {
		m := in.Meters[id]
		if m == nil {
			return true
		}
		oldest := m.oldest(in.At)
		s.unlisted.dropBefore(oldest)
		maps.DeleteFunc(s.accounts, func(_ bucket.Subject, a *account) bool {
			a.dropBefore(oldest)
			return a.days.empty()
		})
		return len(s.accounts) == 0 && s.unlisted.empty()
	})
}

// Renumber fits the book of a backup into another log, as if the given entry had written it.
func (b *Book) Renumber(index uint64) {
	b.taken.epoch, b.taken.batch, b.doubts, b.changed = 0, 0, nil, index
	for _, s := range b.sheets {
		for _, a := range s.accounts {
			a.changed, a.counted = index, 0
		}
	}
}

// Since returns the subjects whose usage has changed after an entry of the log.
func (b *Book) Since(index uint64) (changed []Standing) {
	if b.changed <= index {
		return nil
	}
	for id, s := range b.sheets {
		for subject, a := range s.accounts {
			if a.changed > index {
				changed = append(changed, Standing{Key: bucket.Key{Limit: id, Subject: subject}, Values: a.values, Windows: a.windows})
			}
		}
	}
	return changed
}

// Census is how many subjects a limit has usage of.
type Census struct {
	Subjects int
	// Full says that a new subject may find no room.
	Full bool
}

// AddCensus adds b's subjects to a count by limit.
func (b *Book) AddCensus(to map[bucket.LimitID]Census) {
	for id, s := range b.sheets {
		to[id] = Census{Subjects: to[id].Subjects + len(s.accounts), Full: to[id].Full || len(s.accounts) >= subjectsPerPartition}
	}
}
