package bucket

import (
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// Slot is a bucket's place in a Table, from zero to below its length. It is good
// until the next Delete.
type Slot int32

// Table holds buckets by key, each with a note M that must hold no pointer. Its
// zero value is empty.
//
// Buckets lie packed in one slice, found through a small open-addressed index.
// Unlike a map it is changed in place, can be walked in steps, and gives its
// memory back as it empties. The few buckets with a log, holds, credit or a past keep
// those aside, so that the garbage collector has nothing to scan in the rest.
type Table[M any] struct {
	rows []row[M]
	// index holds slot+1, or zero. It is a power of two long and under 3/4 full.
	index []int32
	// seed keeps callers, who choose the subjects, from choosing collisions.
	seed   uint64
	extras map[Key]*extras
	// rules has the params that the rows run by, each once: a table has few, and many rows.
	// numbers finds one's place. Those that no row has any more go at the next renumber.
	rules   []params
	numbers map[params]uint32
	// conducts are aside too. withConduct has a bit for each limit that has had one, so that
	// the other limits do not look.
	conducts    map[Key]Conduct
	withConduct uint64
}

type row[M any] struct {
	note M
	// rule is a place in rules plus one, or zero for no params.
	rule uint32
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

// Len returns how many buckets t has.
func (t *Table[M]) Len() int { return len(t.rows) }

// Key returns the key of the bucket in s.
func (t *Table[M]) Key(s Slot) Key { return t.rows[s].key }

// Note returns the note of the bucket in s. It is good until the next Insert.
func (t *Table[M]) Note(s Slot) *M { return &t.rows[s].note }

// Find returns the slot of k's bucket, if it has one.
func (t *Table[M]) Find(k Key) (Slot, bool) {
	if len(t.rows) == 0 {
		return 0, false
	}
	at := t.index[t.probe(k)]
	return Slot(at - 1), at != 0
}

// Insert adds a full bucket for k, which must have none.
func (t *Table[M]) Insert(k Key) Slot {
	n := len(t.rows)
	if n == cap(t.rows) || (n+1)*4 > len(t.index)*3 {
		t.resize()
	}
	t.rows = append(t.rows, row[M]{key: k})
	t.index[t.probe(k)] = int32(n + 1)
	return Slot(n)
}

// Load copies the bucket in s to b. The two share their slices.
func (t *Table[M]) Load(s Slot, b *Bucket) {
	r := &t.rows[s]
	*b = Bucket{}
	b.At, b.Used, b.Rest = r.at, r.used, r.rest
	if r.rule != 0 {
		rule := &t.rules[r.rule-1]
		b.Rate, b.Under = rule.rate, rule.Mark
	}
	if key := &t.rows[s].key; t.withConduct&bitOf(key) != 0 {
		b.Conduct = t.conducts[*key]
	}
	if len(t.extras) == 0 {
		return
	}
	if x := t.extras[t.rows[s].key]; x != nil {
		b.Log, b.Holds, b.Credits, b.Past = x.log, x.holds, x.credits, x.past
	}
}

// Store makes b the bucket in s.
func (t *Table[M]) Store(s Slot, b *Bucket) {
	r := &t.rows[s]
	r.at, r.used, r.rest = b.At, b.Used, b.Rest
	if r.rule == 0 || t.rules[r.rule-1] != b.params() {
		r.rule = t.number(b.params())
	}
	if b.Conduct.At != 0 || t.withConduct&bitOf(&r.key) != 0 {
		t.storeConduct(r.key, &b.Conduct)
	}
	if len(b.Log)+len(b.Holds)+len(b.Credits) == 0 && b.Past == nil {
		t.dropExtras(r.key)
		return
	}
	x := t.extras[r.key]
	if x == nil {
		x = new(extras)
		if t.extras == nil {
			t.extras = map[Key]*extras{}
		}
		t.extras[r.key] = x
	}
	*x = extras{log: b.Log, holds: b.Holds, credits: b.Credits, past: b.Past}
}

// number returns a row's rule for some params.
func (t *Table[M]) number(rule params) uint32 {
	// Most tables have a rule or two, which are quicker to compare than to look up.
	if i := slices.Index(t.rules[:min(len(t.rules), fewRules)], rule); i >= 0 {
		return uint32(i + 1)
	}
	if n, ok := t.numbers[rule]; ok {
		return n
	}
	if len(t.rules) > 2*len(t.rows)+fewRules {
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

const fewRules = 4

// renumber drops the params that no row has. Callers can bring ever new rates.
func (t *Table[M]) renumber() {
	old := t.rules
	t.rules, t.numbers = nil, nil
	for i := range t.rows {
		if r := &t.rows[i]; r.rule != 0 {
			r.rule = t.number(old[r.rule-1])
		}
	}
}

func bitOf(k *Key) uint64 { return 1 << (k.Limit % 64) }

func (t *Table[M]) storeConduct(k Key, c *Conduct) {
	if c.At == 0 {
		delete(t.conducts, k)
		return
	}
	if t.conducts == nil {
		t.conducts = map[Key]Conduct{}
	}
	t.conducts[k], t.withConduct = *c, t.withConduct|bitOf(&k)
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
	t.dropExtras(t.rows[s].key)
	if key := &t.rows[s].key; t.withConduct&bitOf(key) != 0 {
		delete(t.conducts, *key)
	}
	t.unindex(t.probe(t.rows[s].key))
	last := len(t.rows) - 1
	if int(s) != last {
		t.index[t.probe(t.rows[last].key)] = int32(s + 1)
		t.rows[s] = t.rows[last]
	}
	t.rows = t.rows[:last]
	switch {
	case last == 0:
		*t = Table[M]{}
	case last*3 < cap(t.rows) && cap(t.rows) > 4*minRows:
		t.resize()
		if t.conducts != nil { // A map never shrinks by itself.
			t.conducts = maps.Collect(maps.All(t.conducts))
		}
	}
}

func (t *Table[M]) dropExtras(k Key) {
	if len(t.extras) > 0 {
		delete(t.extras, k)
	}
}

const minRows = 8

// resize leaves room for an eighth more: with millions of buckets, slack costs
// more than copying does.
func (t *Table[M]) resize() {
	room := len(t.rows) + max(len(t.rows)/8, minRows)
	t.rows = append(make([]row[M], 0, room), t.rows...)
	size := 1 << bits.Len(uint(room*4/3))
	if size == len(t.index) {
		return
	}
	t.index, t.seed = make([]int32, size), rand.Uint64()
	for i := range t.rows {
		t.index[t.probe(t.rows[i].key)] = int32(i + 1)
	}
}

func (t *Table[M]) home(k Key) int {
	hi, lo := bits.Mul64(k.Subject.Lo^t.seed, (k.Subject.Hi^uint64(k.Limit)^0x9e3779b97f4a7c15)|1)
	return int(hi^lo) & (len(t.index) - 1)
}

// probe returns k's place in the index, or the free one where it would go.
func (t *Table[M]) probe(k Key) int {
	i := t.home(k)
	for t.index[i] != 0 && t.rows[t.index[i]-1].key != k {
		i = (i + 1) & (len(t.index) - 1)
	}
	return i
}

// unindex frees a place, and moves back the keys that had probed past it.
func (t *Table[M]) unindex(gap int) {
	mask := len(t.index) - 1
	for i := (gap + 1) & mask; t.index[i] != 0; i = (i + 1) & mask {
		if home := t.home(t.rows[t.index[i]-1].key); (i-home)&mask >= (i-gap)&mask {
			t.index[gap], gap = t.index[i], i
		}
	}
	t.index[gap] = 0
}
