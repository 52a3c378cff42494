package bucket

import (
	"maps"
	"math/bits"
	"slices"
)

// Slot is a bucket's place in a Table, from zero to below its length. It is good
// until the next Delete.
type Slot int32

// Table holds buckets by key, each with a note M that must hold no pointer. Its
// zero value is empty.
//
// Buckets lie packed in pages, found through a small open-addressed index.
// Unlike a map it is changed in place, can be walked in steps, and gives its
// memory back as it empties. The few buckets with a log, holds, credit or a past keep
// those aside, so that the garbage collector has nothing to scan in the rest.
type Table[M any] struct {
	// pages have pageRows rows each, except for a first and only one, which starts small.
	// So a large table grows without copying a row, and leaves no garbage.
	pages [][]row[M]
	// peak is the most rows since the last Trim.
	rows, peak int
	index      index
	// rules has the params that the rows run by, each once: a table has few, and many rows.
	// numbers finds one's place. Those that no row has any more go at the next renumber.
	rules   []params
	numbers map[params]uint32

	extras   map[Key]*extras
	conducts map[Key]Conduct
	// fetched keeps the compiler from dropping the reads of Prefetch.
	fetched int64
}

const (
	// pageRows makes a page of the usual rows exactly one of the allocator's sizes.
	pageRows = 256
	minRows  = 8
)

// A row with a note of eight bytes is one cache line.
type row[M any] struct {
	note M
	// rule is a place in rules plus one, or zero for no params.
	rule uint32
	// These spare the other rows a look in the maps.
	hasExtras, hasConduct bool

	key  Key
	at   Instant
	used Units
	rest int64
}

type extras struct {
	log     []Entry
	holds   []Hold
	credits []Credit
	past    *Past
}

func (t *Table[M]) row(s Slot) *row[M] { return &t.pages[uint32(s)/pageRows][uint32(s)%pageRows] }

// Len returns how many buckets t has.
func (t *Table[M]) Len() int { return t.rows }

// Key returns the key of the bucket in s.
func (t *Table[M]) Key(s Slot) Key { return t.row(s).key }

// Note returns the note of the bucket in s. It is good until the next Insert.
func (t *Table[M]) Note(s Slot) *M { return &t.row(s).note }

// Plain reports whether the bucket in s has no log, holds, credit or past, so that a
// copy of it allocates nothing.
func (t *Table[M]) Plain(s Slot) bool { return !t.row(s).hasExtras }

// Find returns the slot of k's bucket, if it has one.
func (t *Table[M]) Find(k Key) (Slot, bool) {
	if t.rows == 0 {
		return 0, false
	}
	x := &t.index
	for i, tag := x.home(k); x.entries[i] != 0; i = x.after(i) {
		if s, tagged := x.read(i); tagged == tag && t.row(s).key == k {
			return s, true
		}
	}
	return 0, false
}

// Prefetch brings the buckets of a few keys into the processor's cache. In a large table a Find
// waits for memory twice. Here no read waits for the one before it, so those waits overlap.
func (t *Table[M]) Prefetch(keys []Key) {
	if len(t.pages) <= 1 {
		return
	}
	x := &t.index
	var fetched int64
	for _, k := range keys {
		i, _ := x.home(k)
		fetched += int64(x.entries[i])
	}
	for _, k := range keys {
		for i, tag := x.home(k); x.entries[i] != 0; i = x.after(i) {
			if s, tagged := x.read(i); tagged == tag {
				fetched += t.row(s).rest
				break
			}
		}
	}
	t.fetched = fetched
}

// Insert adds a full bucket for k, which must have none.
func (t *Table[M]) Insert(k Key) Slot {
	if t.rows == t.capacity() {
		t.grow()
	}
	if (t.rows+1)*4 > len(t.index.entries)*3 {
		t.reindex(max(2*len(t.index.entries), 2*minRows))
	}
	s := Slot(t.rows)
	t.rows++
	t.peak = max(t.peak, t.rows)
	*t.row(s) = row[M]{key: k}
	t.index.add(k, s)
	return s
}

func (t *Table[M]) capacity() int {
	if len(t.pages) == 1 {
		return len(t.pages[0])
	}
	return len(t.pages) * pageRows
}

func (t *Table[M]) grow() {
	switch {
	case t.rows == 0:
		t.pages = [][]row[M]{make([]row[M], minRows)}
	case t.rows < pageRows:
		t.resizeOnlyPage(2 * t.rows)
	default:
		t.pages = append(t.pages, make([]row[M], pageRows))
	}
}

func (t *Table[M]) resizeOnlyPage(size int) {
	page := make([]row[M], size)
	copy(page, t.pages[0][:t.rows])
	t.pages[0] = page
}

func (t *Table[M]) reindex(size int) {
	t.index = newIndex(size)
	for s := range Slot(t.rows) {
		t.index.add(t.row(s).key, s)
	}
}

// Load copies the bucket in s to b. The two share their slices.
func (t *Table[M]) Load(s Slot, b *Bucket) {
	r := t.row(s)
	*b = Bucket{}
	b.At, b.Used, b.Rest = r.at, r.used, r.rest
	if r.rule != 0 {
		rule := &t.rules[r.rule-1]
		b.Rate, b.Under = rule.rate, rule.Mark
	}
	if r.hasConduct {
		b.Conduct = t.conducts[r.key]
	}
	if r.hasExtras {
		x := t.extras[r.key]
		b.Log, b.Holds, b.Credits, b.Past = x.log, x.holds, x.credits, x.past
	}
}

// Store makes b the bucket in s.
func (t *Table[M]) Store(s Slot, b *Bucket) {
	r := t.row(s)
	r.at, r.used, r.rest = b.At, b.Used, b.Rest
	if r.rule == 0 || !t.rules[r.rule-1].of(&b.Level) {
		r.rule = t.number(&b.Level)
	}
	if b.Conduct.At == 0 {
		t.dropConduct(r)
	} else {
		t.storeConduct(r, &b.Conduct)
	}
	if len(b.Log)+len(b.Holds)+len(b.Credits) == 0 && b.Past == nil {
		t.dropExtras(r)
	} else {
		t.storeExtras(r, b)
	}
}

func (t *Table[M]) storeConduct(r *row[M], c *Conduct) {
	if t.conducts == nil {
		t.conducts = map[Key]Conduct{}
	}
	t.conducts[r.key], r.hasConduct = *c, true
}

func (t *Table[M]) dropConduct(r *row[M]) {
	if r.hasConduct {
		delete(t.conducts, r.key)
		r.hasConduct = false
	}
}

func (t *Table[M]) storeExtras(r *row[M], b *Bucket) {
	x := t.extras[r.key]
	if x == nil {
		x = new(extras)
		if t.extras == nil {
			t.extras = map[Key]*extras{}
		}
		t.extras[r.key], r.hasExtras = x, true
	}
	*x = extras{log: b.Log, holds: b.Holds, credits: b.Credits, past: b.Past}
}

func (t *Table[M]) dropExtras(r *row[M]) {
	if r.hasExtras {
		delete(t.extras, r.key)
		r.hasExtras = false
	}
}

// of reports whether t are the params of l, without the copy that l.params makes.
func (t *params) of(l *Level) bool { return t.rate == l.Rate && t.Mark == l.Under }

const (
	// fewRules are quicker to compare than to look up, and most tables have no more.
	fewRules = 4
	// spareRules may stay without a row, so that a table that empties and fills keeps its numbers.
	spareRules = 32
)

// number returns a row's rule for the params of a level.
func (t *Table[M]) number(l *Level) uint32 {
	for i := range min(len(t.rules), fewRules) {
		if t.rules[i].of(l) {
			return uint32(i + 1)
		}
	}
	rule := l.params()
	if n, ok := t.numbers[rule]; ok {
		return n
	}
	if len(t.rules) > 2*t.rows+spareRules {
		t.renumber()
	}
	t.rules = append(t.rules, rule)
	if len(t.rules) > fewRules {
		if t.numbers == nil {
			t.numbers = map[params]uint32{}
		}
		t.numbers[rule] = uint32(len(t.rules))
	}
	return uint32(len(t.rules))
}

// renumber drops the params that no row has. Callers can bring ever new rates.
func (t *Table[M]) renumber() {
	old := t.rules
	t.rules, t.numbers = nil, nil
	for s := range Slot(t.rows) {
		if r := t.row(s); r.rule != 0 {
			rule := &old[r.rule-1]
			r.rule = t.number(&Level{Rate: rule.rate, Under: rule.Mark})
		}
	}
}

// Put makes b the bucket of k, whether or not it had one.
func (t *Table[M]) Put(k Key, b *Bucket) Slot {
	s, ok := t.Find(k)
	if !ok {
		s = t.Insert(k)
	}
	t.Store(s, b)
	return s
}

// Delete drops the bucket in s and moves the last one there. So a walk from the
// last slot down to the first may delete as it goes.
func (t *Table[M]) Delete(s Slot) {
	r := t.row(s)
	t.dropExtras(r)
	t.dropConduct(r)
	t.index.remove(r.key, s, t.Key)
	t.rows--
	if last := Slot(t.rows); s != last {
		*r = *t.row(last)
		t.index.move(r.key, last, s)
	}
	t.shrink()
}

// shrink gives back what t has clearly outgrown. It keeps the first page and an index for
// that until a Trim, so that buckets which come and go allocate nothing.
func (t *Table[M]) shrink() {
	if last := len(t.pages) - 1; last > 0 && t.rows+pageRows/2 <= last*pageRows {
		t.pages = slices.Delete(t.pages, last, last+1)
	}
	if size := len(t.index.entries); size > 2*pageRows && t.rows*8 < size {
		t.compact(size / 2)
	}
}

// Trim gives back all of an empty table, and the room that a small one has not needed since the
// last Trim.
func (t *Table[M]) Trim() {
	peak := t.peak
	t.peak = t.rows
	// This is the least power of two that is over twice the peak.
	switch room := max(2<<bits.Len(uint(peak)), minRows); {
	case t.rows == 0:
		*t = Table[M]{}
	case len(t.pages) == 1 && room < len(t.pages[0]):
		t.resizeOnlyPage(room)
		t.compact(2 * room)
	}
}

// compact gives t an index of some size, and fits what is beside its rows to them.
func (t *Table[M]) compact(indexSize int) {
	t.reindex(indexSize)
	// A map never shrinks by itself.
	t.extras, t.conducts = maps.Collect(maps.All(t.extras)), maps.Collect(maps.All(t.conducts))
	if len(t.rules) > 2*t.rows+spareRules {
		t.renumber()
	}
}
