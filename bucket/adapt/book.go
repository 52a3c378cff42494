package adapt

import "github.com/varco-limiter/varco/bucket"

// Book is a bucket.Book whose adaptive limits move. It sets their pace, so no two books
// that are in use may have the same limits.
type Book struct {
	*bucket.Book
	// Changed, if set, is told of each change.
	Changed func(*bucket.Limit, Change)

	limits []*metered
	now    bucket.Instant
}

type metered struct {
	*bucket.Limit
	tuner  *Tuner
	meters [bucket.Partitions]Meter
}

// NewBook returns a book of full buckets for a policy's limits, with nothing learnt.
func NewBook(limits []*bucket.Limit) *Book {
	b := &Book{Book: bucket.NewBook()}
	for _, l := range limits {
		if l.Tuning != nil {
			l.SetPace(nil)
			b.limits = append(b.limits, &metered{Limit: l})
		}
	}
	return b
}

// Decide answers a check. A time earlier than one before it counts as that one.
func (b *Book) Decide(draws []bucket.Draw, now bucket.Instant, d *bucket.Decision) {
	b.Metering(now, func() { b.Book.Decide(draws, now, d) })
}

// Metering brings the rates up to now, lets decide make one decision in the book, and counts its
// demand.
func (b *Book) Metering(now bucket.Instant, decide func()) {
	b.now = max(b.now, now)
	for _, l := range b.limits {
		b.catchUp(l)
	}
	decide()
	for _, l := range b.limits {
		cells := b.Cells()
		for i := range cells {
			if c := &cells[i]; c.Rule.Limit == l.Limit && Counts(c) {
				l.meters[c.Subject.Partition()].Add(c)
			}
		}
	}
}

// catchUp closes the steps that have ended.
func (b *Book) catchUp(l *metered) {
	if l.tuner == nil {
		l.tuner = NewTuner()
		l.tuner.Follow(l.Limit, b.now)
	}
	for t, m := l.tuner, l.tuner.Model; m.Next.Add(m.Every) <= b.now; {
		var census Census
		for p := range l.meters {
			l.meters[p].Collect(m.Next, &census)
		}
		t.Learn(l.Limit, m.Next, census.Demand(l.Tuning.Few))
		if c := t.Propose(l.Limit); c != nil {
			t.Move(*c, m.Next)
			l.SetPace(t.Pace)
			if b.Changed != nil {
				b.Changed(l.Limit, t.Changes[len(t.Changes)-1])
			}
		}
		if m.Silent > silentSteps {
			m.Next = StepOf(b.now, m.Every)
		}
	}
}
