package state

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/warning"
)

// Marks is the set of warnings that have fired, and is empty if nil. It is never changed, only
// replaced. It is split by the first byte of an ID, so that a new set shares most of the old one.
type Marks [256]markRun

// A markRun is in order of hash.
type markRun []mark

type mark struct {
	// hash is half of an ID. The odds that two of a million marks share one are 1 in 37 million.
	hash  uint64
	until bucket.Instant
}

const markBytes = 16

func markOf(id warning.ID, until bucket.Instant) mark {
	return mark{hash: binary.BigEndian.Uint64(id[:]), until: until}
}

func (m mark) run() uint8 { return uint8(m.hash >> 56) }

func compareMarks(a, b mark) int { return cmp.Compare(a.hash, b.hash) }

// Has reports whether a warning has fired.
func (s *Marks) Has(id warning.ID) bool {
	if s == nil {
		return false
	}
	m := markOf(id, 0)
	_, found := slices.BinarySearchFunc(s[m.run()], m, compareMarks)
	return found
}

// Len returns how many warnings are marked.
func (s *Marks) Len() (n int) {
	if s == nil {
		return 0
	}
	for _, run := range s {
		n += len(run)
	}
	return n
}

func (s *Marks) with(fresh []mark) *Marks {
	var added Marks
	for _, m := range fresh {
		added[m.run()] = append(added[m.run()], m)
	}
	return s.merged(&added)
}

// merged returns the union of two sets. The runs of other may be in any order.
func (s *Marks) merged(other *Marks) *Marks {
	if other == nil {
		return s
	}
	var next Marks
	if s != nil {
		next = *s
	}
	for i, added := range other {
		if len(added) > 0 {
			next[i] = next[i].merged(added)
		}
	}
	return &next
}

func (r markRun) merged(added markRun) markRun {
	next := make(markRun, 0, len(r)+len(added))
	for _, m := range slices.SortedFunc(slices.Values(added), compareMarks) {
		at, found := slices.BinarySearchFunc(r, m, compareMarks)
		next, r = append(next, r[:at]...), r[at:]
		if !found {
			next = append(next, m)
		}
	}
	return append(next, r...)
}

// lasting returns s without the marks whose warnings can no longer fire.
func (s *Marks) lasting(now bucket.Instant) *Marks {
	if s == nil {
		return nil
	}
	next, lapsed := *s, func(m mark) bool { return m.until <= now }
	for i, run := range next {
		if slices.ContainsFunc(run, lapsed) {
			next[i] = slices.DeleteFunc(slices.Clone(run), lapsed)
		}
	}
	if next.Len() == 0 {
		return nil
	}
	return &next
}

// MarshalText packs r, since a snapshot may have a million marks.
func (r markRun) MarshalText() ([]byte, error) {
	packed := make([]byte, 0, len(r)*markBytes)
	for _, m := range r {
		packed = binary.BigEndian.AppendUint64(packed, m.hash)
		packed = binary.BigEndian.AppendUint64(packed, uint64(m.until))
	}
	return base64.StdEncoding.AppendEncode(nil, packed), nil
}

// UnmarshalText reads what MarshalText wrote.
func (r *markRun) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(packed)%markBytes != 0 {
		return fmt.Errorf("%w: the marks of its warnings", ErrDamaged)
	}
	for one := range slices.Chunk(packed, markBytes) {
		*r = append(*r, mark{hash: binary.BigEndian.Uint64(one), until: bucket.Instant(binary.BigEndian.Uint64(one[8:]))})
	}
	return nil
}
