package usage

import (
	"cmp"
	"iter"
	"slices"

	"github.com/varco-limiter/varco/bucket"
)

// days is one subject's counts by day. Nearly every change is to the last day, so that is kept as it is.
// The earlier ones are packed, oldest first.
//
// A day that follows the one before it, and has only a Used that is not negative, is a one and that number.
// Any other is a zero, and for each of its columns a flag, followed by a sign and a number unless that is zero.
type days struct {
	latest      Counts
	first, last bucket.Date
	// next is the day after the last that is packed.
	next bucket.Date
	// begun says that there is any day.
	begun  bool
	orders orders
	// unit divides each packed day's Used, which is stored in units of it. Money comes in multiples of its prices.
	unit   bucket.Units
	packed tape
}

type day struct {
	date bucket.Date
	Counts
}

// columns are a packed day: Used in units, FromCredit, Unconfirmed, Denied, and the days skipped before it.
type (
	columns [5]int64
	orders  [len(columns{})]order
)

func (t *tape) writeDay(c columns, o *orders) {
	plain := c == columns{max(c[0], 0)}
	t.writeFlag(plain)
	if plain {
		t.writeNumber(uint64(c[0]), &o[0])
		return
	}
	for i, n := range c {
		t.writeFlag(n != 0)
		if n != 0 {
			t.writeFlag(n < 0)
			t.writeNumber(uint64(max(n, -n)), &o[i])
		}
	}
}

func (p *player) readDay(o *orders) (c columns) {
	if plain := p.readFlag(); plain {
		return columns{int64(p.readNumber(&o[0]))}
	}
	for i := range c {
		if !p.readFlag() {
			continue
		}
		negative := p.readFlag()
		c[i] = int64(p.readNumber(&o[i]))
		if negative {
			c[i] = -c[i]
		}
	}
	return c
}

func (ds *days) empty() bool { return !ds.begun }

func (ds *days) all() iter.Seq[day] {
	return func(yield func(day) bool) {
		var o orders
		for p, date := ds.packed.play(), ds.first; p.left > 0; date++ {
			c := p.readDay(&o)
			date += bucket.Date(c[4])
			counts := Counts{Used: bucket.Units(c[0]) * ds.unit, FromCredit: bucket.Units(c[1]), Unconfirmed: bucket.Units(c[2]), Denied: c[3]}
			if !yield(day{date, counts}) {
				return
			}
		}
		if ds.begun {
			yield(day{ds.last, ds.latest})
		}
	}
}

func (ds *days) add(date bucket.Date, c Counts) {
	switch {
	case ds.empty():
		ds.begun, ds.first, ds.next, ds.last = true, date, date, date
	case date > ds.last && gcd(ds.unit, ds.latest.Used) == ds.unit:
		ds.packLatest()
		ds.last, ds.latest = date, Counts{}
	case date != ds.last:
		ds.insert(date, c)
		return
	}
	ds.latest = ds.latest.Plus(c)
}

func (ds *days) packLatest() {
	c := &ds.latest
	ds.packed.writeDay(columns{int64(c.Used / max(ds.unit, 1)), int64(c.FromCredit), int64(c.Unconfirmed), c.Denied, int64(ds.last - ds.next)}, &ds.orders)
	ds.next = ds.last + 1
}

// insert adds to any day, by packing all anew.
func (ds *days) insert(date bucket.Date, c Counts) {
	list := slices.Collect(ds.all())
	i, found := slices.BinarySearchFunc(list, date, func(d day, date bucket.Date) int { return cmp.Compare(d.date, date) })
	if !found {
		list = slices.Insert(list, i, day{date: date})
	}
	list[i].Counts = list[i].Plus(c)
	ds.repack(list)
}

// repack replaces the days. The unit only ever shrinks, so a subject is repacked for it just a few times.
func (ds *days) repack(list []day) {
	*ds = days{unit: ds.unit}
	for _, d := range list {
		ds.unit = gcd(ds.unit, d.Used)
	}
	for _, d := range list {
		ds.add(d.date, d.Counts)
	}
}

func gcd(a, b bucket.Units) bucket.Units {
	for a != 0 {
		a, b = b%a, a
	}
	return max(b, -b)
}

func (ds *days) dropBefore(date bucket.Date) {
	if !ds.empty() && ds.first < date {
		ds.repack(slices.DeleteFunc(slices.Collect(ds.all()), func(d day) bool { return d.date < date }))
	}
}
