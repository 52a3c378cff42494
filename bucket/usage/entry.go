package usage

import (
	"iter"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// Kind is what an entry says. The values are stored.
type Kind uint8

// The kinds.
const (
	// Counted adds its Counts. Its sender sees to it that the log takes it once.
	Counted Kind = iota
	// Held says that Hold sets Used aside until Deadline.
	Held
	// Amended settles Hold at Used, which may be bucket.AsHeld, or extends it to a Deadline. Repeated,
	// or asked for after the hold had run out, it does nothing.
	Amended
	// Charged is Counted for a Charge that no bucket keeps a receipt of. Repeated, it does nothing.
	Charged
	// Doubted takes Used off again, if the owner that a check was Sent to may have counted it.
	Doubted

	kinds
)

// Entry is one addition to a subject's usage.
type Entry struct {
	Kind Kind
	Key  bucket.Key
	At   bucket.Instant
	// Values may be empty, if an earlier entry had them.
	Values Values
	Terms  Terms
	Counts
	// Refused is as in [Window], or zero.
	Refused bucket.Units

	Hold     bucket.HoldID
	Deadline bucket.Instant
	Charge   bucket.ChargeID
	Sent     Position
}

// Position is a place in a region's log, and a partition's epoch there.
type Position struct{ Index, Epoch uint64 }

// Terms are what usage needs to know of a rule.
type Terms struct {
	// Period is zero unless the rule has a fixed window.
	Period   time.Duration
	StartsOn int
	Capacity bucket.Units
	Variant  bucket.VariantID
	// WindowEnd is set for a window that is followed, and is not the billing window.
	WindowEnd bucket.Instant
}

// minWindow is the shortest window whose use is followed. Each takes an entry of its own.
const minWindow = bucket.MinNotifyPeriod

// termsOf returns the terms of r at a time, but for the WindowEnd.
func termsOf(r *bucket.Rule, now bucket.Instant) Terms {
	t := Terms{StartsOn: r.StartsOn, Capacity: r.Capacity, Variant: r.VariantID}
	if r.Limit.Algorithm == bucket.FixedWindow && r.Rate.Period >= minWindow {
		t.Period, t.Capacity = r.Rate.Period, r.ScheduledCapacity(now)
	}
	return t
}

func termsAt(r *bucket.Rule, now bucket.Instant) Terms {
	t := termsOf(r, now)
	if t.Period != 0 && !billable(t.Period) {
		t.WindowEnd = r.WindowEnd(now)
	}
	return t
}

// billable reports whether windows of a period start and end with days.
func billable(period time.Duration) bool {
	return period == bucket.Month || period == bucket.Year || period > 0 && period%bucket.Day == 0
}

// usualBytes is room for most entries, beside their values.
const usualBytes = 72

func (e *Entry) append(to []byte) []byte {
	to = slices.Grow(to, usualBytes+len(e.Values)) // Most batches have one, and should take one allocation.
	to = wire.Bytes(wire.Int(wire.Key(wire.Int(to, e.Kind), e.Key), e.At), e.Values)
	t := &e.Terms
	to = wire.Int(wire.Int(wire.Int(wire.Int(wire.Int(to, t.Period), t.StartsOn), t.Capacity), t.Variant), t.WindowEnd)
	to = wire.Int(wire.Int(wire.Int(wire.Int(to, e.Used), e.FromCredit), e.Denied), e.Refused)
	switch e.Kind {
	case Counted:
		to = wire.Int(to, e.Unconfirmed)
	case Held, Amended:
		to = wire.Int(wire.Hash(to, e.Hold), e.Deadline)
	case Charged:
		to = wire.Hash(to, e.Charge)
	case Doubted:
		to = wire.Int(wire.Int(to, e.Sent.Index), e.Sent.Epoch)
	}
	return to
}

// read leaves Values empty, and returns them, since most are known already and need no copy.
func (e *Entry) read(r *wire.Reader) (values []byte) {
	*e = Entry{Kind: Kind(r.Below(int(kinds))), Key: r.Key(), At: r.Instant()}
	values = r.Bytes()
	e.Terms = Terms{Period: r.Duration(), StartsOn: r.Below(32), Capacity: r.Units(), Variant: bucket.VariantID(r.Int()), WindowEnd: r.Instant()}
	e.Used, e.FromCredit, e.Denied, e.Refused = r.Units(), r.Units(), r.Int(), r.Units()
	switch e.Kind {
	case Counted:
		e.Unconfirmed = r.Units()
	case Held, Amended:
		e.Hold, e.Deadline = bucket.HoldID(r.Hash()), r.Instant()
	case Charged:
		e.Charge = bucket.ChargeID(r.Hash())
	case Doubted:
		e.Sent = Position{Index: uint64(r.Int()), Epoch: uint64(r.Int())}
	}
	if e.At < 0 || e.Terms.Period < 0 || e.Terms.Period > bucket.MaxPeriod {
		r.Fail()
	}
	return values
}

// Entries are encoded entries of one partition.
type Entries []byte

// Check returns an error if es is malformed.
func (es Entries) Check() error {
	r := wire.Read(es)
	for e := (Entry{}); r.More(); {
		e.read(&r)
	}
	return r.End()
}

// Split returns the first entries, up to the one that reaches a size, and the rest.
func (es Entries) Split(size int) (head, rest Entries) {
	if len(es) <= size {
		return es, nil
	}
	for e, values := range es.all() {
		if len(head) >= size {
			break
		}
		e.Values = Values(values)
		head = e.append(head)
	}
	return head, es[len(head):]
}

// all yields each entry with its values. Both last only until the next.
func (es Entries) all() iter.Seq2[*Entry, []byte] {
	return func(yield func(*Entry, []byte) bool) {
		var e Entry
		for r := wire.Read(es); r.More(); {
			if values := e.read(&r); r.Failed() || !yield(&e, values) {
				return
			}
		}
	}
}
