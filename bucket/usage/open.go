package usage

import (
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// maxOpen is how many holds a book keeps, and apart from them how many receipts and doubts. Past
	// it a hold is Unconfirmed at once, the older receipts go, and a doubt is taken off at once.
	maxOpen = 1 << 16
	// lateSettlement is how long after a hold ran out a settlement that was made in time can still arrive.
	lateSettlement = time.Hour
	// doubtKept is far longer than an owner can take to log a check.
	doubtKept = time.Minute
)

// open is what a book remembers so that each thing counts once.
type open struct {
	holds map[item[bucket.HoldID]]hold
	// receipts has when each expires.
	receipts map[item[bucket.ChargeID]]bucket.Instant
	doubts   map[bucket.Key]doubt
}

func (o *open) isClear() bool { return len(o.holds)+len(o.receipts)+len(o.doubts) == 0 }

type item[ID comparable] struct {
	key bucket.Key
	id  ID
}

type hold struct {
	units    bucket.Units
	deadline bucket.Instant
	// lapses is from when, and on which day, it is Unconfirmed. That is its deadline, unless the log took
	// it when that day was final.
	lapses bucket.Instant
}

func (s *sheet) newHold(units bucket.Units, deadline, now bucket.Instant) hold {
	h := hold{units: units, deadline: deadline, lapses: deadline}
	if isFinal(s.calendar.dayOf(deadline).end, now) {
		h.lapses = now
	}
	return h
}

// doubt is units that an owner may have counted, and has yet to log.
type doubt struct {
	units   bucket.Units
	epoch   uint64
	expires bucket.Instant
}

// admit leaves in an entry's Counts what it adds, and reports whether it is to be posted.
func (b *Book) admit(e *Entry, s *sheet, in *Arrival) bool {
	switch e.Kind {
	case Held:
		b.hold(e, s, in.At)
	case Amended:
		return b.amend(e, s, in.At)
	case Charged:
		return b.charge(e)
	case Doubted:
		return b.doubt(e, s, in.At)
	}
	return true
}

func (b *Book) hold(e *Entry, s *sheet, now bucket.Instant) {
	units := e.Used
	e.Used = 0
	if len(b.holds) >= maxOpen {
		e.Unconfirmed = units
		return
	}
	put(&b.holds, item[bucket.HoldID]{e.Key, e.Hold}, s.newHold(units, e.Deadline, now))
}

func (b *Book) amend(e *Entry, s *sheet, now bucket.Instant) (settles bool) {
	which := item[bucket.HoldID]{e.Key, e.Hold}
	h, ok := b.holds[which]
	if !ok || e.At >= h.deadline {
		return false
	}
	shown := isFinal(s.calendar.dayOf(h.lapses).end, now)
	if shown {
		s.expire(e.Key.Subject, h) // A final row has shown it as unconfirmed, and goes on doing so.
	}
	if e.Deadline != 0 && !shown {
		b.holds[which] = s.newHold(h.units, e.Deadline, now)
		return false
	}
	delete(b.holds, which)
	if e.Used == bucket.AsHeld {
		e.Used = h.units
	}
	return e.Deadline == 0
}

// expire writes a hold that ran out into its day. Until then a read adds it there, so no row changes.
func (s *sheet) expire(subject bucket.Subject, h hold) {
	to := &s.unlisted
	if a := s.accounts[subject]; a != nil {
		to = &a.days
	}
	to.add(s.calendar.dayOf(h.lapses).date, Counts{Unconfirmed: h.units})
}

func (b *Book) charge(e *Entry) (fresh bool) {
	which := item[bucket.ChargeID]{e.Key, e.Charge}
	if b.receipts[which] > e.At {
		return false
	}
	if len(b.receipts) >= maxOpen {
		// A charge is sent again soon or never, so the older half is the one to do without.
		b.dropReceipts(slices.Sorted(maps.Values(b.receipts))[maxOpen/2])
	}
	put(&b.receipts, which, e.At.Add(bucket.ChargeKept))
	return true
}

// dropReceipts drops those that expire by some time.
func (b *Book) dropReceipts(by bucket.Instant) {
	maps.DeleteFunc(b.receipts, func(_ item[bucket.ChargeID], expires bucket.Instant) bool { return expires <= by })
}

// doubt reports whether a check is to be taken off now. If no owner has logged anything of its subject
// since it was sent, the book does not have it, and it comes off only if that owner still logs something.
func (b *Book) doubt(e *Entry, s *sheet, now bucket.Instant) bool {
	a := s.accounts[e.Key.Subject]
	if a != nil && a.counted > e.Sent.Index || len(b.doubts) >= maxOpen {
		e.Used = -e.Used
		return true
	}
	d := b.doubts[e.Key]
	if d.epoch < e.Sent.Epoch {
		d = doubt{epoch: e.Sent.Epoch}
	}
	put(&b.doubts, e.Key, doubt{sum(d.units, e.Used), d.epoch, now.Add(doubtKept)})
	return false
}

// takeDoubts returns what comes off the use that an owner logs in an epoch. A later owner never saw
// those checks.
func (b *Book) takeDoubts(key bucket.Key, epoch uint64) bucket.Units {
	d := b.doubts[key]
	delete(b.doubts, key)
	if d.epoch < epoch {
		return 0
	}
	return d.units
}

func (b *Book) tidyOpen(now bucket.Instant, meters Meters) {
	late := lateSettlement
	if len(b.holds) > maxOpen/2 {
		late = 0 // Those that have run out must not keep out those that will be settled.
	}
	maps.DeleteFunc(b.holds, func(which item[bucket.HoldID], h hold) bool {
		s := b.sheet(which.key.Limit, meters)
		over := h.lapses.Add(late) <= now
		if s != nil && over {
			s.expire(which.key.Subject, h)
		}
		return s == nil || over
	})
	b.dropReceipts(now)
	maps.DeleteFunc(b.doubts, func(_ bucket.Key, d doubt) bool { return d.expires <= now })
}

// Deadline returns when a hold runs out, or zero if b does not have it.
func (b *Book) Deadline(key bucket.Key, id bucket.HoldID) bucket.Instant {
	return b.holds[item[bucket.HoldID]{key, id}].deadline
}
