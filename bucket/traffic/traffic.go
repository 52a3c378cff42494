// Package traffic reads recorded requests: common and combined access logs, JSON
// Lines, and CSV with a header, each plain or in gzip.
//
// It streams. Several files are merged by time, so they may come in any order and
// may overlap; within one, a line earlier than a line above it counts as made at
// that later time. A line that cannot be read is skipped and counted.
package traffic

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	// MaxLineBytes is the longest line that is read, which is the API's largest body.
	MaxLineBytes = 1 << 20
	// MaxFiles is how many files are merged. All are open at once.
	MaxFiles = 4096
)

// File is one input. Its name is for messages.
type File struct {
	Name string
	io.Reader
}

// Options say how to read records: rows of CSV, and JSON that is not a check.
type Options struct {
	// For has the policies that the traffic is for. A column is read if it has the
	// name of an attribute or a unit of theirs.
	For []*policy.Policy
	// Columns name what is called otherwise. With any, a line of JSON is a record.
	Columns []Column
	// Zone is that of a record's time that has none. Nil is UTC.
	Zone *time.Location
	// Dates says how to read 01/02/2027.
	Dates DateOrder
	// Enrich, if set, may add attributes to each request.
	Enrich func(*bucket.Check)
}

// Request is one line that could be read.
type Request struct {
	// File is the name of the file, in which Line counts from 1.
	File string
	Line int
	// Time is when the request counts as made, in UTC: its own time, or a later
	// one from a line above it.
	Time  time.Time
	Check bucket.Check
}

// Reader reads files once, as one stream.
type Reader struct {
	options Options
	files   []File
}

// NewReader returns a reader of up to MaxFiles files.
func NewReader(options Options, files ...File) *Reader { return &Reader{options, files} }

// Each visits every request in the order of time, and fails if there is none.
//
// visit may not keep its argument. If it returns a *bucket.InputError the line is
// skipped, and any other error ends the reading.
func (r *Reader) Each(visit func(*Request) error) (*Stats, error) {
	stats := &Stats{Skips: []Skip{}, Files: make([]FileStats, len(r.files))}
	records := newRecords(&r.options)
	var open byTime
	var heads []hash.Hash64
	for i, file := range r.files {
		stats.Files[i].Name = file.Name
		s, err := newStream(file, records, stats, &stats.Files[i])
		if err != nil {
			return nil, err
		}
		heads = append(heads, s.lines.head)
		if s.next() {
			s.first, open = s.stamp, append(open, s)
		} else if err := s.err(); err != nil {
			return nil, err
		}
	}
	for heap.Init(&open); len(open) > 0; {
		s := open[0]
		s.request.Time = s.stamp.UTC()
		if s.stamp.Before(stats.Until) {
			s.request.Time = stats.Until
		}
		if r.options.Enrich != nil {
			r.options.Enrich(&s.request.Check)
		}
		if err := visit(&s.request); err == nil {
			stats.count(s)
		} else if _, refused := errors.AsType[*bucket.InputError](err); refused {
			stats.skip(s, err)
		} else {
			return nil, err
		}
		if s.next() {
			heap.Fix(&open, 0)
			continue
		}
		heap.Pop(&open)
		if s.err() != nil {
			return nil, s.err()
		}
	}
	stats.findCopies(heads)
	stats.Missing = records.missing()
	return stats, stats.usable()
}

// byTime is a heap of streams, with the earliest next request first.
type byTime []*stream

func (h byTime) Len() int      { return len(h) }
func (h byTime) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *byTime) Push(s any)   { *h = append(*h, s.(*stream)) }

// Less breaks a tie by the files themselves, so that the order in which they are
// given changes nothing, and a rotated log ends before its successor starts.
func (h byTime) Less(i, j int) bool {
	a, b := h[i], h[j]
	return cmp.Or(a.stamp.Compare(b.stamp), a.first.Compare(b.first), strings.Compare(a.request.File, b.request.File)) < 0
}

func (h *byTime) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	*h = (*h)[:last]
	return s
}

// place returns a line's place as editors understand it: access.log:12.
func place(file string, line int) string {
	if file == "" {
		return fmt.Sprint("line ", line)
	}
	return fmt.Sprint(file, ":", line)
}
