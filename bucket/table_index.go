package bucket

import (
	"math/bits"
	"math/rand/v2"
)

// index finds the slots of a Table's keys, by linear probing. It is a power of two long, and
// under 3/4 full.
//
// An entry is zero, or has its slot plus one in as many bits as number the entries. The other
// bits are a tag from the key's hash, so that a search seldom reads the row of another key,
// which in a large table would be a cache miss.
type index struct {
	entries []uint32
	// seed keeps callers, who choose the subjects, from choosing collisions.
	seed uint64
}

func newIndex(size int) index { return index{entries: make([]uint32, size), seed: rand.Uint64()} }

func (x *index) mask() uint32 { return uint32(len(x.entries) - 1) }

func (x *index) after(i uint32) uint32 { return (i + 1) & x.mask() }

// home returns where the search for k starts, and its tag.
func (x *index) home(k Key) (i, tag uint32) {
	hi, lo := bits.Mul64(k.Subject.Lo^x.seed, (k.Subject.Hi^uint64(k.Limit)^0x9e3779b97f4a7c15)|1)
	hash := uint32(hi ^ lo)
	return hash & x.mask(), hash &^ x.mask()
}

// read returns the parts of an entry that is in use.
func (x *index) read(i uint32) (s Slot, tag uint32) {
	return Slot(x.entries[i]&x.mask()) - 1, x.entries[i] &^ x.mask()
}

func entryOf(s Slot, tag uint32) uint32 { return tag | uint32(s+1) }

// seek returns the first place from i on that has the given entry. There must be one.
func (x *index) seek(i, entry uint32) uint32 {
	for x.entries[i] != entry {
		i = x.after(i)
	}
	return i
}

func (x *index) add(k Key, s Slot) {
	i, tag := x.home(k)
	x.entries[x.seek(i, 0)] = entryOf(s, tag)
}

func (x *index) move(k Key, from, to Slot) {
	i, tag := x.home(k)
	x.entries[x.seek(i, entryOf(from, tag))] = entryOf(to, tag)
}

// remove frees k's entry, and moves back those that had probed past it.
func (x *index) remove(k Key, s Slot, keyOf func(Slot) Key) {
	start, tag := x.home(k)
	gap := x.seek(start, entryOf(s, tag))
	for i := x.after(gap); x.entries[i] != 0; i = x.after(i) {
		other, _ := x.read(i)
		if home, _ := x.home(keyOf(other)); (i-home)&x.mask() >= (i-gap)&x.mask() {
			x.entries[gap], gap = x.entries[i], i
		}
	}
	x.entries[gap] = 0
}
