package state

import (
	"cmp"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// Record is a bucket's whole state, so the latest one is all that matters.
type Record struct {
	Key    bucket.Key
	Bucket bucket.Bucket
	// Folded is the last report that the state includes, if any.
	Folded ReportID
}

// AppendRecord encodes a record for [Commit.Add].
func AppendRecord(to []byte, r *Record) []byte {
	return wire.Bucket(wire.Int(wire.Key(to, r.Key), r.Folded), &r.Bucket)
}

func readRecord(r *wire.Reader) (record Record) {
	record.read(r)
	return record
}

func (record *Record) read(r *wire.Reader) {
	record.Key, record.Folded = r.Key(), ReportID(r.Int())
	r.BucketInto(&record.Bucket)
}

// intake is one commit on its way into the shards, and what has come of it.
type intake struct {
	view  *View
	index Index
	at    bucket.Instant
	// shared says that other regions copy some of its records.
	shared bool
	// deltas counts those that were applied, and unmatched those that did not fit.
	deltas, unmatched uint64
	// read has the records that are about to be stored, and keys their keys.
	read [prefetched]Record
	keys [prefetched]bucket.Key
}

// prefetched is about how many reads from memory a core can have under way.
const prefetched = 16

// store takes an owner's records.
func (s *Shard) store(in *intake, epoch Epoch, parts []Part) (err error) {
	s.change(in.index, func() {
		for i := 0; i < len(parts) && err == nil; i++ {
			err = cmp.Or(s.storeWhole(in, epoch, parts[i].Records), s.storeDeltas(in, epoch, parts[i].Deltas), s.storeUsage(in, epoch, parts[i].Usage))
		}
	})
	return err
}

func (s *Shard) storeWhole(in *intake, epoch Epoch, encoded []byte) error {
	r := wire.Read(encoded)
	for r.More() {
		n := in.readSome(&r)
		s.records.Prefetch(in.keys[:n])
		for i := range n {
			s.accept(in, epoch, &in.read[i])
		}
	}
	return r.End()
}

// readSome reads the next few records that are the region's own, and returns how many.
func (in *intake) readSome(r *wire.Reader) (n int) {
	for n < prefetched && r.More() {
		in.read[n].read(r)
		in.keys[n] = in.read[n].Key
		if !r.Failed() && in.view.owns(in.keys[n].Limit) {
			n++
		}
	}
	return n
}

func (s *Shard) accept(in *intake, epoch Epoch, record *Record) {
	s.putRecord(record.Key, &record.Bucket, epoch)
	if record.Folded != 0 {
		s.clearReports(record.Key, record.Folded)
	}
	if in.view.Homed[record.Key.Limit] != nil {
		s.journal.add(in.index, record.Key)
		in.shared = true
	}
}
