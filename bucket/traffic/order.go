package traffic

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/traffic/internal/extsort"
)

const (
	// batchBytes holds 30,000 to 100,000 requests, so a small log needs no scratch file.
	batchBytes = 8 << 20
	// maxRuns keeps the buffers of a merge near 25 MiB, and is first reached at 4 GiB.
	maxRuns = 512
)

// An order puts the requests of all files in the order of time. No window of time would
// do: in two logs that were joined, the last line of one may be due after the whole other.
type order struct {
	sorter extsort.Sorter
	// byName has the files' indexes by their names, and ranks each one's place in it.
	byName, ranks []int
	record        []byte
}

// A queued request is one that waits for its turn.
type queued struct {
	Request
	// file is the index of its file.
	file    int
	garbled bool
	// lateness is by how much it is earlier than a line above it.
	lateness time.Duration
}

func newOrder(files []File) *order {
	o := &order{sorter: extsort.Sorter{BatchBytes: batchBytes, MaxRuns: maxRuns}, ranks: make([]int, len(files))}
	for i := range files {
		o.byName = append(o.byName, i)
	}
	slices.SortStableFunc(o.byName, func(a, b int) int { return strings.Compare(files[a].Name, files[b].Name) })
	for rank, i := range o.byName {
		o.ranks[i] = rank
	}
	return o
}

// add takes a request of a file that starts at first. A tie is broken by the files
// themselves, so that the order in which they are given changes nothing, and a rotated
// log ends before its successor starts.
func (o *order) add(q *queued, first time.Time) error {
	o.record = q.append(o.record[:0])
	return o.sorter.Add(extsort.Key{q.Time.UnixNano(), first.UnixNano(), int64(o.ranks[q.file]), int64(q.Line)}, o.record)
}

// each visits the requests, which have no File. visit may not keep its argument.
func (o *order) each(visit func(*queued) error) error {
	var q queued
	return o.sorter.Each(func(key extsort.Key, record []byte) error {
		q.Time, q.file, q.Line = time.Unix(0, key[0]).UTC(), o.byName[key[2]], int(key[3])
		q.decode(record)
		return visit(&q)
	})
}

// append encodes what the key does not have.
func (q *queued) append(b []byte) []byte {
	number := func(n int64) { b = binary.AppendVarint(b, n) }
	text := func(s string) {
		number(int64(len(s)))
		b = append(b, s...)
	}
	if q.garbled {
		number(1)
	} else {
		number(0)
	}
	number(int64(q.lateness))
	number(int64(q.Duration))
	number(int64(q.Check.Cost))
	number(int64(q.Check.Wait))
	number(int64(len(q.Check.Attributes)))
	for _, a := range q.Check.Attributes {
		text(a.Name)
		text(a.Value)
	}
	number(int64(len(q.Check.Units)))
	for _, u := range q.Check.Units {
		text(u.Unit)
		number(int64(u.Units))
	}
	number(int64(len(q.Check.Rates)))
	for _, r := range q.Check.Rates {
		text(r.Limit)
		number(int64(r.Rate.Count))
		number(int64(r.Rate.Period))
		number(int64(r.Burst))
	}
	return b
}

// decode undoes append.
func (q *queued) decode(record []byte) {
	texts, at := string(record), 0 // one copy for all of them
	number := func() int64 {
		n, size := binary.Varint(record[at:])
		at += size
		return n
	}
	text := func() string {
		length := int(number())
		at += length
		return texts[at-length : at]
	}
	c := &q.Check
	empty(c)
	q.garbled = number() == 1
	q.lateness = time.Duration(number())
	q.Duration = time.Duration(number())
	c.Cost = bucket.Units(number())
	c.Wait = time.Duration(number())
	for range number() {
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: text(), Value: text()})
	}
	for range number() {
		c.Units = append(c.Units, bucket.Amount{Unit: text(), Units: bucket.Units(number())})
	}
	for range number() {
		limit, rate := text(), bucket.Rate{Count: bucket.Units(number()), Period: time.Duration(number())}
		c.Rates = append(c.Rates, bucket.CallerRate{Limit: limit, Rate: rate, Burst: bucket.Units(number())})
	}
}
