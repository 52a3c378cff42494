package state

import (
	"sync/atomic"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/internal/delta"
)

// From level 2 a commit may carry a large record as a delta: how it differs from the last record
// of its bucket, its base. Replicas put the record together at once, so shards, snapshots and other
// regions only ever have whole ones. This file has the replica's half, and bases.go the owner's.

const (
	// largeItems is how many holds, log entries, grants and receipts make a record large. With
	// fewer, a delta would save a few hundred bytes at most.
	largeItems = 16
	// baseKept is the longest that a record is kept for the sake of deltas alone.
	baseKept = bucket.Day
	// baseGrace is how long a large record outlasts its items, so that one whose items last
	// only a moment can still be a base.
	baseGrace = 2 * Term
)

func isLarge(b *bucket.Bucket) bool { return delta.Items(b) >= largeItems }

// keptUntil returns the region's time up to which no replica sweeps a large record. It goes by the
// record alone, so the owner and every replica work out the same.
func keptUntil(b *bucket.Bucket) bucket.Instant {
	return min(delta.LastExpiry(b), b.At.Add(baseKept)).Add(baseGrace)
}

// mayBeBase reports whether the log could yet take a delta to a record.
func (v *View) mayBeBase(b *bucket.Bucket) bool {
	return isLarge(b) && v.Level() >= Level2 && v.At <= keptUntil(b)
}

// Basis says for how long every replica is sure to have the bases of a part's deltas.
//
// Within an epoch, a record changes in only three ways besides its owner's commits:
//
//  1. A sweep drops it once it has refilled, each replica at its own moment. None does by Until.
//  2. A sweep drops it because its limit is no longer known. That takes another Revision.
//  3. The region stops deciding its limit, and copies or reports take its place. That makes
//     the partition turn (View.Turning) for the rest of the epoch.
//
// A commit that comes after any of these is refused whole. That goes by the view and not by the
// shard, which may be ahead of it or swept, so every replica refuses the same commits.
type Basis struct {
	Revision RevisionNumber
	Until    bucket.Instant
}

func (b Basis) holds(v *View, p bucket.Partition, at bucket.Instant) bool {
	return at <= b.Until && b.Revision == v.Policies.Number && !v.Turning[p]
}

// hasBases reports whether the basis of each of a commit's parts holds. It reads its own copy of r.
func (v *View) hasBases(at bucket.Instant, r wire.Reader) bool {
	for r.More() {
		if p := readPart(&r); len(p.Deltas) > 0 && !p.Basis.holds(v, p.Partition, at) {
			return false
		}
	}
	return true
}

// Unmatched answers a commit with a delta that did not fit its record, though its basis held.
// Only a defect can cause that. The rest of the commit counts, and its owner sends all of it again, whole.
const Unmatched Refusal = "unmatched"

// recordDelta is a Record that has a delta in place of its bucket.
type recordDelta struct {
	key    bucket.Key
	folded ReportID
	*delta.Delta
}

func (d recordDelta) append(to []byte) []byte {
	return d.Append(wire.Int(wire.Key(to, d.key), d.folded))
}

func readDelta(r *wire.Reader) recordDelta {
	return recordDelta{key: r.Key(), folded: ReportID(r.Int()), Delta: delta.Read(r)}
}

func checkDeltas(encoded []byte) error {
	r := wire.Read(encoded)
	for r.More() {
		readDelta(&r)
	}
	return r.End()
}

func (s *Shard) storeDeltas(in *intake, epoch Epoch, encoded []byte) error {
	r := wire.Read(encoded)
	for r.More() {
		d := readDelta(&r)
		if r.Failed() || !in.view.owns(d.key.Limit) {
			continue
		}
		record := Record{Key: d.key, Folded: d.folded}
		slot, found := s.records.Find(d.key)
		if found {
			s.records.Load(slot, &record.Bucket)
		}
		if !found || !d.Apply(&record.Bucket) {
			in.unmatched++
			continue
		}
		in.deltas++
		s.accept(in, epoch, &record)
	}
	return r.End()
}

// deltaCounts counts the deltas that a replica has met.
type deltaCounts struct{ applied, unmatched atomic.Uint64 }

// Deltas returns how many deltas this replica has applied, and how many did not fit: see Unmatched.
func (m *Machine) Deltas() (applied, unmatched uint64) {
	return m.deltas.applied.Load(), m.deltas.unmatched.Load()
}

// base returns a private copy of a record as it was written, without the losses since.
func (s *Shard) base(key bucket.Key) *bucket.Bucket {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot, ok := s.records.Find(key)
	if !ok {
		return nil
	}
	var b bucket.Bucket
	s.records.Load(slot, &b)
	return new(b.Clone())
}
