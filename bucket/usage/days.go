package usage

import (
	"cmp"
	"iter"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// days is one subject's counts by day, oldest first, packed.
//
// A day that follows the one before it, and has only Used, is one varint: twice that number. Any other
// is twice that number plus one, then a byte of flags, then whichever of the days skipped, FromCredit,
// Unconfirmed and Denied are not zero. So most days take two to five bytes.
type days struct {
	// The bytes are those of the pages, and then recent. One slice would grow through the allocator's
	// sizes, and leave a quarter of the heap in holes.
	pages  []*[pageBytes]byte
	recent []byte
	// unit divides each day's Used, which is stored in units of it. Money comes in multiples of its prices.
	unit        bucket.Units
	first, last bucket.Date
	// tail is where in recent the last day starts. Nearly every change is to that day.
	tail int32
}

const pageBytes = 256

type day struct {
	date bucket.Date
	Counts
}

// maxDayBytes is the most that a day takes.
const maxDayBytes = 1 + 5*10

func appendDay(to []byte, skipped bucket.Date, c Counts) []byte {
	rest := [...]int64{int64(skipped), int64(c.FromCredit), int64(c.Unconfirmed), c.Denied}
	if rest == [len(rest)]int64{} {
		return wire.Int(to, 2*c.Used)
	}
	to = wire.Flags(wire.Int(to, 2*c.Used+1), rest[0] != 0, rest[1] != 0, rest[2] != 0, rest[3] != 0)
	for _, n := range rest {
		if n != 0 {
			to = wire.Int(to, n)
		}
	}
	return to
}

func readDay(r *wire.Reader) (skipped bucket.Date, c Counts) {
	head := r.Units()
	c.Used = head >> 1
	if head&1 == 0 {
		return 0, c
	}
	var has [4]bool
	var rest [4]int64
	r.Flags(&has[0], &has[1], &has[2], &has[3])
	for i := range rest {
		if has[i] {
			rest[i] = r.Int()
		}
	}
	c.FromCredit, c.Unconfirmed, c.Denied = bucket.Units(rest[1]), bucket.Units(rest[2]), rest[3]
	return bucket.Date(rest[0]), c
}

func (ds *days) empty() bool { return len(ds.recent) == 0 }

func (ds *days) appendPacked(to []byte) []byte {
	for _, page := range ds.pages {
		to = append(to, page[:]...)
	}
	return append(to, ds.recent...)
}

func (ds *days) all() iter.Seq[day] {
	return func(yield func(day) bool) {
		var room [16 * pageBytes]byte
		next := ds.first
		for r := wire.Read(ds.appendPacked(room[:0])); r.More(); next++ {
			skipped, c := readDay(&r)
			next += skipped
			c.Used *= ds.unit
			if !yield(day{next, c}) {
				return
			}
		}
	}
}

func (ds *days) add(date bucket.Date, c Counts) {
	if ds.empty() {
		ds.first, ds.last = date, date-1
	}
	at, skipped, total := len(ds.recent), date-ds.last-1, c
	if date == ds.last {
		r := wire.Read(ds.recent[ds.tail:])
		skipped, total = readDay(&r)
		total.Used *= ds.unit
		at, total = int(ds.tail), total.Plus(c)
	}
	if date >= ds.last && gcd(ds.unit, total.Used) == ds.unit {
		ds.putLast(at, skipped, total)
		ds.last = date
		return
	}
	list := slices.Collect(ds.all())
	i, found := slices.BinarySearchFunc(list, date, func(d day, date bucket.Date) int { return cmp.Compare(d.date, date) })
	if !found {
		list = slices.Insert(list, i, day{date: date})
	}
	list[i].Counts = list[i].Plus(c)
	ds.repack(list, ds.unit)
}

func gcd(a, b bucket.Units) bucket.Units {
	for a != 0 {
		a, b = b%a, a
	}
	return max(b, -b)
}

// putLast ends the days with one that starts at an offset in recent.
func (ds *days) putLast(at int, skipped bucket.Date, c Counts) {
	var room [maxDayBytes]byte
	c.Used /= max(ds.unit, 1)
	encoded := appendDay(room[:0], skipped, c)
	if size := at + len(encoded); size > cap(ds.recent) {
		// Append would double it, in every account. This grows to the allocator's next size.
		ds.recent = append(slices.Grow([]byte(nil), size), ds.recent[:at]...)
	}
	ds.recent, ds.tail = append(ds.recent[:at], encoded...), int32(at)
	if at >= pageBytes {
		ds.pages = append(ds.pages, new([pageBytes]byte(ds.recent)))
		ds.recent, ds.tail = slices.Delete(ds.recent, 0, pageBytes), ds.tail-pageBytes
	}
}

// repack replaces the days, with a unit that divides the given one. It only ever shrinks, so a subject
// is repacked for it just a few times.
func (ds *days) repack(list []day, unit bucket.Units) {
	for _, d := range list {
		unit = gcd(unit, d.Used)
	}
	*ds = days{recent: ds.recent[:0], unit: unit}
	for _, d := range list {
		ds.add(d.date, d.Counts)
	}
}

func (ds *days) dropBefore(date bucket.Date) {
	if !ds.empty() && ds.first < date {
		ds.repack(slices.DeleteFunc(slices.Collect(ds.all()), func(d day) bool { return d.date < date }), ds.unit)
	}
}
