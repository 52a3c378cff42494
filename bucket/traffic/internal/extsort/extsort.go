// Package extsort sorts any number of records in bounded memory, by an external
// merge sort: each batch is sorted and written to a scratch file as a run, and the
// runs are merged at the end. Records that fit in one batch never reach a disk.
package extsort

import (
	"container/heap"
	"errors"
	"io"
	"slices"
	"unsafe"
)

// Key orders records, by its first number that differs.
type Key [4]int64

func (k *Key) compare(other *Key) int { return slices.Compare(k[:], other[:]) }

// Visit gets one record, whose data it may not keep. An error from it ends the visits.
type Visit func(key Key, data []byte) error

// A Sorter takes records, and gives them back once, in order. It must be closed.
type Sorter struct {
	// BatchBytes is how much is held before it is written out.
	BatchBytes int
	// MaxRuns is how many runs there may be, at least 2. Each needs buffers of some
	// 50 KiB in a merge, so at this number they are merged into one.
	MaxRuns int

	batch   []entry
	data    []byte
	scratch *scratch
}

// An entry is a record of the batch, with the place of its data.
type entry struct {
	key        Key
	start, end int32
}

// Add copies a record.
func (s *Sorter) Add(key Key, data []byte) error {
	s.batch = append(s.batch, entry{key, int32(len(s.data)), int32(len(s.data) + len(data))})
	s.data = append(s.data, data...)
	if s.held() < s.BatchBytes {
		return nil
	}
	return s.spill()
}

func (s *Sorter) held() int { return len(s.data) + len(s.batch)*int(unsafe.Sizeof(entry{})) }

// Each visits the records in the order of their keys.
func (s *Sorter) Each(visit Visit) error {
	if s.scratch == nil {
		return s.drain(visit)
	}
	err := s.spill()
	if err != nil {
		return err
	}
	s.batch, s.data = nil, nil // the visitor may need the memory
	return s.scratch.merge(visit)
}

// Close removes the scratch file.
func (s *Sorter) Close() { s.scratch.close() }

// drain visits the batch in order, and empties it.
func (s *Sorter) drain(visit Visit) error {
	slices.SortFunc(s.batch, func(a, b entry) int { return a.key.compare(&b.key) })
	for _, e := range s.batch {
		err := visit(e.key, s.data[e.start:e.end])
		if err != nil {
			return err
		}
	}
	s.batch, s.data = s.batch[:0], s.data[:0]
	return nil
}

// spill makes a run of the batch.
func (s *Sorter) spill() (err error) {
	if s.scratch == nil || len(s.scratch.runs) == s.MaxRuns {
		err = s.renewScratch()
	}
	if err != nil {
		return err
	}
	return s.scratch.addRun(s.drain)
}

// renewScratch starts a scratch file, whose first run is all that the last one had.
func (s *Sorter) renewScratch() (err error) {
	full := s.scratch
	defer full.close()
	s.scratch, err = newScratch()
	if err != nil || full == nil {
		return err
	}
	return s.scratch.addRun(full.merge)
}

func (f *scratch) merge(visit Visit) error {
	var open byKey
	for _, run := range f.runs {
		c := newCursor(run)
		switch err := c.next(); {
		case err == nil:
			open = append(open, c)
		case !errors.Is(err, io.EOF):
			return scratchError(err)
		}
	}
	heap.Init(&open)
	for len(open) > 0 {
		err := visit(open[0].key, open[0].data)
		if err != nil {
			return err
		}
		switch err := open[0].next(); {
		case err == nil:
			heap.Fix(&open, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&open)
		default:
			return scratchError(err)
		}
	}
	return nil
}

// byKey is a heap of runs, with the least next record first.
type byKey []*cursor

func (h byKey) Len() int           { return len(h) }
func (h byKey) Less(i, j int) bool { return h[i].key.compare(&h[j].key) < 0 }
func (h byKey) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byKey) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *byKey) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	*h = (*h)[:last]
	return c
}
