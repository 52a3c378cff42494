package state

import (
	"maps"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/internal/delta"
)

// Bases is what an owner remembers of the large records that it has sent for one partition, in one
// epoch, so that it can send the next ones as deltas. Its zero value remembers none.
//
// Invariants:
//
//  1. A bucket's base is the last record of it that was sent. A bucket without one is sent whole,
//     as each is at first in an epoch, and always at level 1.
//  2. The log takes a delta only after its base. The owner sees to that: the base's commit is known
//     to be in the log, or the delta's is [Commit.Following] it. When a commit's outcome is unknown,
//     the owner calls Forget for each of its buckets. Should it yet arrive, it comes before their
//     whole records or is refused.
//  3. The log takes a delta only while every replica has the base as it was sent: see [Basis].
//  4. A delta to its base gives the record exactly, since it comes from comparing the two.
type Bases struct {
	of map[bucket.Key]*base
}

type base struct {
	Basis
	// record shares nothing with the owner's bucket. It is nil once the replica is known to have it.
	record *bucket.Bucket
}

// usable reports whether a delta that is sent now would be in time, if its commit takes a term.
func (b *base) usable(v *View, p bucket.Partition) bool {
	return b.holds(v, p, v.At.Add(Term))
}

// Add puts a record in a part, as a delta if that is safe. The view and the shard are the owner's.
func (bs *Bases) Add(part *Part, r *Record, v *View, s *Shard) {
	if !isLarge(&r.Bucket) || v.Level() < Level2 || v.Policies.Known(r.Key.Limit) == nil {
		bs.Forget(r.Key)
		part.Records = AppendRecord(part.Records, r)
		return
	}
	last := bs.recall(r.Key, v, s)
	if last == nil {
		part.Records = AppendRecord(part.Records, r)
		bs.remember(r, v)
		return
	}
	if len(part.Deltas) == 0 || last.Until < part.Basis.Until {
		part.Basis = last.Basis
	}
	d := recordDelta{key: r.Key, folded: r.Folded, Delta: delta.Between(last.record, &r.Bucket)}
	part.Deltas = d.append(part.Deltas)
	d.Apply(last.record)
	last.Until = keptUntil(last.record)
}

// recall returns a bucket's base with its record, or nil if a delta cannot rest on it.
func (bs *Bases) recall(key bucket.Key, v *View, s *Shard) *base {
	last := bs.of[key]
	if last == nil || !last.usable(v, key.Subject.Partition()) {
		return nil
	}
	// If the replica is past v and no longer has the record as it was, the log refuses the delta.
	if last.record == nil {
		last.record = s.base(key)
	}
	if last.record == nil {
		return nil
	}
	return last
}

func (bs *Bases) remember(r *Record, v *View) {
	if bs.of == nil {
		bs.of = map[bucket.Key]*base{}
	}
	bs.of[r.Key] = &base{Basis: Basis{Revision: v.Policies.Number, Until: keptUntil(&r.Bucket)}, record: new(r.Bucket.Clone())}
}

// Forget makes a bucket's next record a whole one.
func (bs *Bases) Forget(key bucket.Key) {
	if len(bs.of) > 0 {
		delete(bs.of, key)
	}
}

// Trim frees memory. It drops the bases that are of no more use, and the records of those that the
// replica has too. inUse must report true of a bucket until the replica has applied its last record.
func (bs *Bases) Trim(v *View, inUse func(bucket.Key) bool) {
	maps.DeleteFunc(bs.of, func(key bucket.Key, b *base) bool { return !b.usable(v, key.Subject.Partition()) })
	if len(bs.of) == 0 {
		bs.of = nil // A map never shrinks by itself.
	}
	for key, b := range bs.of {
		if b.record != nil && !inUse(key) {
			b.record = nil
		}
	}
}
