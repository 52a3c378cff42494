package journal

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// maxEntries is how many subjects a minute keeps, counting one for each way in which it was denied.
// It holds up to twice that between thinnings.
const maxEntries = 8192

// A minute is the denials of one minute, folded by subject and cause.
type minute struct {
	start Minute
	// id tells its block from those that an earlier process wrote in the same minute.
	id uint64
	// entries are in the order of their first denials.
	entries []entry
	index   map[entryKey]int
	// causes has one copy of each, so that entries can compare them by address.
	causes map[Cause]*Cause
	// version rises with each change, and saved is the one that the disk has.
	version, saved int
}

type entryKey struct {
	subject Fingerprint
	cause   *Cause
}

type entry struct {
	entryKey
	count int64
}

func newMinute(start Minute) *minute {
	return &minute{start: start, id: rand.Uint64(), index: map[entryKey]int{}, causes: map[Cause]*Cause{}}
}

// take moves a table's counts into m. The table may be nil.
func (m *minute) take(t *table) {
	if t == nil {
		return
	}
	// Spelling a cause is the dear part, and the rows of a flood share theirs.
	var last *row
	var cause *Cause
	for r, count := range t.drain {
		if last == nil || !r.sharesCause(last) {
			last, cause = r, m.intern(r.cause())
		}
		m.add(entryKey{r.subject, cause}, count)
	}
	if len(m.entries) > 2*maxEntries {
		m.thin()
	}
}

// sharesCause reports whether two rows are sure to have the same cause.
func (r *row) sharesCause(other *row) bool {
	k := r.key
	k.subject = other.subject
	return k == other.key && r.rule == other.rule && r.view == other.view &&
		r.subject != unnamed && other.subject != unnamed && r.override() == nil && other.override() == nil
}

func (m *minute) intern(c Cause) *Cause {
	if m.causes[c] == nil {
		m.causes[c] = new(c)
	}
	return m.causes[c]
}

func (m *minute) add(k entryKey, count int64) {
	m.version++
	if i, ok := m.index[k]; ok {
		m.entries[i].count += count
		return
	}
	m.index[k] = len(m.entries)
	m.entries = append(m.entries, entry{k, count})
}

// thin keeps the maxEntries that have the best claim, and counts the rest as unnamed.
func (m *minute) thin() {
	all, order := m.entries, m.byClaim()
	kept := make([]bool, len(all))
	for _, i := range order[:maxEntries] {
		kept[i] = true
	}
	m.entries = make([]entry, 0, len(all))
	clear(m.index)
	clear(m.causes)
	renamed := map[*Cause]*Cause{}
	for i, e := range all {
		if !kept[i] {
			m.add(entryKey{unnamed, m.intern(e.cause.withoutSubject())}, e.count)
			continue
		}
		if renamed[e.cause] == nil {
			renamed[e.cause] = m.intern(*e.cause)
		}
		m.add(entryKey{e.subject, renamed[e.cause]}, e.count)
	}
}

// withoutSubject returns what is kept of a denial whose subject is not.
func (c *Cause) withoutSubject() Cause { return Cause{Limit: c.Limit, Indirect: c.Indirect} }

// byClaim returns the indexes of the entries, from the best claim to a place to the worst.
//
// Limits take turns, so a flood under one costs another nothing. Within a limit, those that came
// first take turns with those that were denied most. So a flood displaces neither the subjects that
// were denied before it, nor those that stand out from it.
func (m *minute) byClaim() (order []int) {
	var queues [][]int
	queueOf := map[*Cause]int{}
	queueOfLimit := map[Cause]int{}
	for i, e := range m.entries {
		if e.subject == unnamed {
			order = append(order, i)
			continue
		}
		q, known := queueOf[e.cause]
		if !known {
			q, known = queueOfLimit[e.cause.withoutSubject()]
			if !known {
				q, queues = len(queues), append(queues, nil)
			}
			queueOf[e.cause], queueOfLimit[e.cause.withoutSubject()] = q, q
		}
		queues[q] = append(queues[q], i)
	}
	for _, byArrival := range slices.Clone(queues) {
		byCount := slices.Clone(byArrival)
		slices.SortFunc(byCount, func(a, b int) int { return cmp.Or(cmp.Compare(m.entries[b].count, m.entries[a].count), a-b) })
		queues = append(queues, byCount)
	}
	placed := make([]bool, len(m.entries))
	for turn := 0; len(queues) > 0; turn++ {
		for _, q := range queues {
			if i := q[turn]; !placed[i] {
				placed[i], order = true, append(order, i)
			}
		}
		queues = slices.DeleteFunc(queues, func(q []int) bool { return len(q) == turn+1 })
	}
	return order
}
