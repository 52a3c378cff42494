package usage

import (
	"cmp"
	"iter"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// days is one subject's counts by day, oldest first, packed without pointers.
//
// A day that follows the one before it, and has only Used, is one varint: twice that number. Any other
// is twice that number plus one, then a byte of flags, then whichever of the days skipped, FromCredit,
// Unconfirmed and Denied are not zero. So most days take two to five bytes.
type days struct {
	packed      []byte
	first, last bucket.Date
	// tail is where the last day starts. Nearly every change is to that day.
	tail int32
}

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

func (ds *days) empty() bool { return len(ds.packed) == 0 }

func (ds *days) all() iter.Seq[day] {
	return func(yield func(day) bool) {
		next := ds.first
		for r := wire.Read(ds.packed); r.More(); next++ {
			skipped, c := readDay(&r)
			next += skipped
			if !yield(day{next, c}) {
				return
			}
		}
	}
}

func (ds *days) add(date bucket.Date, c Counts) {
	switch {
	case ds.empty():
		ds.first, ds.last = date, date
		ds.putLast(0, 0, c)
	case date > ds.last:
		ds.putLast(len(ds.packed), date-ds.last-1, c)
		ds.last = date
	case date == ds.last:
		r := wire.Read(ds.packed[ds.tail:])
		skipped, had := readDay(&r)
		ds.putLast(int(ds.tail), skipped, had.Plus(c))
	default:
		list := slices.Collect(ds.all())
		i, found := slices.BinarySearchFunc(list, date, func(d day, date bucket.Date) int { return cmp.Compare(d.date, date) })
		if !found {
			list = slices.Insert(list, i, day{date: date})
		}
		list[i].Counts = list[i].Plus(c)
		ds.repack(list)
	}
}

// putLast ends the days with one that starts at an offset.
func (ds *days) putLast(at int, skipped bucket.Date, c Counts) {
	var room [maxDayBytes]byte
	encoded := appendDay(room[:0], skipped, c)
	if size := at + len(encoded); size > cap(ds.packed) {
		// Append would grow by a quarter or more, in every account. This grows to the allocator's next size.
		ds.packed = append(slices.Grow([]byte(nil), size), ds.packed[:at]...)
	}
	ds.packed, ds.tail = append(ds.packed[:at], encoded...), int32(at)
}

func (ds *days) repack(list []day) {
	*ds = days{packed: ds.packed[:0]}
	for _, d := range list {
		ds.add(d.date, d.Counts)
	}
}

func (ds *days) dropBefore(date bucket.Date) {
	if ds.empty() || ds.first >= date {
		return
	}
	ds.repack(slices.DeleteFunc(slices.Collect(ds.all()), func(d day) bool { return d.date < date }))
	if len(ds.packed) < cap(ds.packed)/2 {
		ds.packed = append([]byte(nil), ds.packed...)
	}
}
