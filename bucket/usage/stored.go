package usage

import (
	"math"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// Append encodes b for a snapshot.
func (b *Book) Append(to []byte) []byte {
	to = wire.Int(wire.Int(wire.Int(to, b.taken.epoch), b.taken.batch), b.changed)
	to = wire.Int(to, len(b.sheets))
	for id, s := range b.sheets {
		to = wire.Int(s.unlisted.append(wire.Hash(to, id)), len(s.accounts))
		for subject, a := range s.accounts {
			to = a.append(wire.Hash(wire.Hash(to, subject.Hi), subject.Lo))
		}
	}
	to = wire.Int(to, len(b.holds))
	for which, h := range b.holds {
		to = wire.Int(wire.Int(wire.Int(wire.Hash(wire.Key(to, which.key), which.id), h.units), h.deadline), h.lapses)
	}
	to = wire.Int(to, len(b.receipts))
	for which, expires := range b.receipts {
		to = wire.Int(wire.Hash(wire.Key(to, which.key), which.id), expires)
	}
	to = wire.Int(to, len(b.doubts))
	for key, d := range b.doubts {
		to = wire.Int(wire.Int(wire.Int(wire.Key(to, key), d.units), d.epoch), d.expires)
	}
	return to
}

// ReadBook reads what Append wrote. It keeps none of r's bytes.
func ReadBook(r *wire.Reader) (b Book) {
	b.taken.epoch, b.taken.batch, b.changed = uint64(r.Int()), BatchNumber(r.Int()), uint64(r.Int())
	for range r.Len() {
		s := b.newSheet(bucket.LimitID(r.Hash()))
		s.unlisted = readDays(r)
		for range r.Len() {
			subject := bucket.Subject{Hi: r.Hash(), Lo: r.Hash()}
			s.accounts[subject] = readAccount(r)
		}
	}
	for range r.Len() {
		which := item[bucket.HoldID]{r.Key(), bucket.HoldID(r.Hash())}
		put(&b.holds, which, hold{r.Units(), r.Instant(), r.Instant()})
	}
	for range r.Len() {
		which := item[bucket.ChargeID]{r.Key(), bucket.ChargeID(r.Hash())}
		put(&b.receipts, which, r.Instant())
	}
	for range r.Len() {
		key := r.Key()
		put(&b.doubts, key, doubt{r.Units(), uint64(r.Int()), r.Instant()})
	}
	return b
}

func (a *account) append(to []byte) []byte {
	to = wire.Int(a.days.append(wire.Bytes(to, a.values)), len(a.cycles))
	for _, c := range a.cycles {
		to = wire.Int(wire.Int(wire.Int(to, c.period), c.from), c.startsOn)
	}
	for _, w := range a.windows {
		to = wire.Int(wire.Int(wire.Int(wire.Int(to, w.Start), w.End), w.Used), w.FromCredit)
		to = wire.Int(wire.Int(wire.Int(to, w.Capacity), w.Variant), w.Refused)
	}
	return wire.Int(wire.Int(to, a.changed), a.counted)
}

func readAccount(r *wire.Reader) *account {
	a := &account{values: Values(r.Bytes()), days: readDays(r)}
	for range r.Len() {
		a.cycles = append(a.cycles, cycle{period: r.Duration(), from: bucket.Date(r.Int()), startsOn: int32(r.Below(32))})
	}
	if len(a.cycles) == 0 || slices.ContainsFunc(a.cycles, func(c cycle) bool { return !billable(c.period) }) {
		r.Fail()
	}
	for i := range a.windows {
		a.windows[i] = Window{
			Start: r.Instant(), End: r.Instant(), Used: r.Units(), FromCredit: r.Units(),
			Capacity: r.Units(), Variant: bucket.VariantID(r.Int()), Refused: r.Units(),
		}
	}
	a.changed, a.counted = uint64(r.Int()), uint64(r.Int())
	return a
}

func (ds *days) append(to []byte) []byte {
	to = wire.Int(wire.Int(wire.Int(wire.Flags(to, ds.begun), ds.first), ds.last), ds.next)
	to = wire.Int(wire.Int(wire.Int(wire.Int(to, ds.latest.Used), ds.latest.FromCredit), ds.latest.Unconfirmed), ds.latest.Denied)
	for _, o := range ds.orders {
		to = wire.Int(to, o)
	}
	to = wire.Int(wire.Int(to, ds.unit), ds.packed.length)
	for p := ds.packed.play(); p.left > 0; {
		to = wire.Hash(to, p.read(64))
	}
	return to
}

func readDays(r *wire.Reader) (ds days) {
	r.Flags(&ds.begun)
	ds.first, ds.last, ds.next = bucket.Date(r.Int()), bucket.Date(r.Int()), bucket.Date(r.Int())
	ds.latest = Counts{Used: r.Units(), FromCredit: r.Units(), Unconfirmed: r.Units(), Denied: r.Int()}
	for i := range ds.orders {
		ds.orders[i] = order(r.Below(62))
	}
	ds.unit = r.Units()
	if ds.unit < 0 {
		r.Fail()
	}
	for left := r.Below(math.MaxInt32); left > 0 && !r.Failed(); left -= 64 {
		ds.packed.write(r.Hash(), min(left, 64))
	}
	return ds
}
