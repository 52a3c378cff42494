package journal

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// exactSubjects is how many subjects of one limit a table takes before it samples.
	exactSubjects = 512
	// halveEvery is how many it then takes before a new subject's chance halves again. So a flood
	// of a million a second takes about 500 more rows, and leaves the rest to other limits.
	halveEvery = 32

	tableRows = 4096
	// tableSlots keeps the index at most a quarter full, so most misses end at the first slot.
	slotBits   = 14
	tableSlots = 1 << slotBits
	// subjectRows leaves room for each limit's row of unnamed subjects.
	subjectRows = tableRows - 512
)

// A table counts the denials of one second. Rows are only added, so checks need no lock.
//
// Under a flood it samples and holds: a subject that has no row gets one by chance, and one that has
// a row is counted exactly from then on. Whoever is denied often is soon caught.
type table struct {
	view func() *state.View
	// seed is odd. It keeps a caller from choosing subjects that crowd one stretch of slots.
	seed uint64
	// slots has a tag from the hash in its upper half, and in its lower a row's index plus one.
	slots [tableSlots]atomic.Uint32
	used  atomic.Int32
	rows  [tableRows]row
}

// key is what the denials of one row have in common.
type key struct {
	limit     *bucket.Limit
	subject   Fingerprint
	capacity  bucket.Units
	variant   bucket.VariantID
	reason    bucket.Reason
	subreason bucket.Subreason
	degraded  bool
	waiting   bool
	indirect  bool
}

// is compares field by field. The == operator would call a function for every denial.
func (k *key) is(other *key) bool {
	return k.subject == other.subject && k.limit == other.limit && k.capacity == other.capacity && k.variant == other.variant &&
		k.reason == other.reason && k.subreason == other.subreason &&
		k.degraded == other.degraded && k.waiting == other.waiting && k.indirect == other.indirect
}

type row struct {
	key
	// These are as the first denial had them. Denied is the subject of the limit that denied.
	rule   *bucket.Rule
	view   *state.View
	denied bucket.Subject
	// count is of the denials that have yet to be folded. It is zero until the fields above are set.
	count atomic.Int64
	// named counts the limit's subjects that have a row. Only its row of unnamed subjects has it.
	named atomic.Int32
}

func newTable(view func() *state.View) *table { return &table{view: view, seed: rand.Uint64() | 1} }

func (t *table) isEmpty() bool { return t.used.Load() == 0 }

// count counts a denial for one subject.
func (t *table) count(k *key, cause *bucket.Outcome) {
	if r := t.find(k); r != nil {
		r.count.Add(1)
		return
	}

	restKey := key{limit: k.limit, subject: unnamed, indirect: k.indirect}
	rest := t.find(&restKey)
	if rest == nil {
		rest = t.add(&restKey, cause, 0, tableRows)
	}
	if rest == nil {
		return // Hundreds of limits deny at once, in a flood.
	}
	// A subject that is picked stands for all that were not, which so write nothing that processors share.
	weight := int64(1)
	if over := rest.named.Load() - exactSubjects; over >= 0 {
		weight <<= min(1+over/halveEvery, 32)
		if rand.Int64()&(weight-1) != 0 {
			return
		}
	}
	if r := t.add(k, cause, 1, subjectRows); r != nil {
		rest.named.Add(1)
		weight--
	}
	rest.count.Add(weight)
}

// place returns the first slot to look in for a key, and the key's tag.
func (t *table) place(k *key) (slot, tag uint32) {
	hash := (uint64(k.subject) ^ uint64(k.limit.ID) + uint64(k.capacity)) * t.seed
	return uint32(hash >> (64 - slotBits)), uint32(hash>>16) &^ 0xffff
}

func (t *table) find(k *key) *row {
	for slot, tag := t.place(k); ; slot++ {
		held := t.slots[slot%tableSlots].Load()
		if held == 0 {
			return nil
		}
		if r := &t.rows[(held-1)%tableRows]; held&^0xffff == tag && r.is(k) {
			return r
		}
	}
}

// add returns a new row, or nil if the table has so many. Two checks may both add a key: the minute
// sums their rows.
func (t *table) add(k *key, cause *bucket.Outcome, count int64, most int32) *row {
	if t.used.Load() >= most {
		return nil
	}
	number := t.used.Add(1)
	if number > tableRows {
		return nil
	}
	r := &t.rows[number-1]
	r.key, r.rule, r.view, r.denied = *k, cause.Rule, t.view(), cause.Subject
	r.count.Store(count)
	for slot, tag := t.place(k); ; slot++ {
		if t.slots[slot%tableSlots].CompareAndSwap(0, tag|uint32(number)) {
			return r
		}
	}
}

// drain yields the rows that have been counted in since the last call, in the order that they were added.
func (t *table) drain(yield func(*row, int64) bool) {
	for i := range min(t.used.Load(), tableRows) {
		if count := t.rows[i].count.Swap(0); count > 0 && !yield(&t.rows[i], count) {
			return
		}
	}
}
