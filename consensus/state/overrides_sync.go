package state

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// A sync changes many of one limit's overrides at once. One entry with them all would hold up the log,
// and every check that waits for it, so the rows come in pieces of a few partitions each.
//
//  1. No piece but the last changes an override, and that one makes the whole change or none of it.
//  2. The pieces so far are part of the state, snapshots included, so any leader can take the next.
//  3. Each piece works out its partitions' new overrides as it is applied. The last only swaps those
//     in, and works out again any partition that has changed meanwhile.
//  4. A sync is remembered after it has ended. A last piece that is sent again gets the same answer,
//     and the owners learn from it which buckets to put under another rule.

const (
	// MaxOpenSyncs is how many may be under way in a region at once.
	MaxOpenSyncs = 4
	// syncPatience is how long a sync that has stopped is kept. One that has ended is kept until
	// another begins that much later, or until maxEndedSyncs have followed it.
	syncPatience  = time.Minute
	maxEndedSyncs = 16
)

// The refusals of a sync.
const (
	Busy     Refusal = "busy"     // MaxOpenSyncs are under way
	Sweeping Refusal = "sweeping" // see SyncCounts.Sweeping
)

// SyncHead is what all the pieces of a sync say alike.
type SyncHead struct {
	ID    UploadID       `json:"id"`
	Limit bucket.LimitID `json:"limit"`
	// Prune removes the numbers of the subjects that have no row, and Force lets it remove any share of them.
	Prune bool `json:"prune,omitempty"`
	Force bool `json:"force,omitempty"`
}

// SyncPiece has the rows of some partitions, which follow those of the piece before. Repeated, it gets
// the same answer. One that is out of turn, or too late, is Stale.
type SyncPiece struct {
	SyncHead
	First bucket.Partition `json:"first"`
	// Rows has an entry for each partition from First on: see AppendSyncRow.
	Rows [][]byte `json:"rows"`
}

// Last reports whether p is the piece that makes the change.
func (p *SyncPiece) Last() bool { return int(p.First)+len(p.Rows) == bucket.Partitions }

func (p *SyncPiece) check() error {
	if int(p.First)+len(p.Rows) > bucket.Partitions {
		return wire.ErrMalformed
	}
	for i, rows := range p.Rows {
		if _, err := readSyncRows(rows, p.First+bucket.Partition(i)); err != nil {
			return err
		}
	}
	return nil
}

// overrideSync is a sync as far as it has come. One that a published view has is never written to.
type overrideSync struct {
	SyncHead
	// Began is the time by which it judges what has expired, and At that of its latest piece.
	Began bucket.Instant `json:"began"`
	At    bucket.Instant `json:"at"`
	Rows  [][]byte       `json:"rows,omitempty"`

	// Ended is the entry of its last piece, or zero. Rows have then made way for the rest.
	Ended   Index      `json:"ended,omitempty"`
	Refusal Refusal    `json:"refusal,omitempty"`
	Counts  SyncCounts `json:"counts,omitzero"`
	// Moved has, for each partition, the subjects whose numbers changed.
	Moved [][]byte `json:"moved,omitempty"`

	// prepared only saves time. A replica that began from a snapshot lacks some, and gets the same result.
	prepared map[bucket.Partition]*preparedPartition
}

// preparedPartition is what a sync makes of one partition's overrides, as those were since an entry.
type preparedPartition struct {
	since  Index
	counts SyncCounts
	// overrides is nil if none changes.
	overrides map[bucket.Key]*bucket.Override
	moved     []byte
	changes   changesByKind
}

func (s *overrideSync) prepare(o *overrides, p bucket.Partition) (*preparedPartition, error) {
	if ready := s.prepared[p]; ready != nil && ready.since == o.changed[p] {
		return ready, nil
	}
	rows, err := readSyncRows(s.Rows[p], p)
	if err != nil {
		return nil, err
	}
	changes, counts := diffOverrides(o.of[p], s.Limit, rows, s.Prune, s.Began)
	ready := &preparedPartition{since: o.changed[p], counts: counts}
	if len(changes) == 0 {
		return ready, nil
	}
	ready.overrides = make(map[bucket.Key]*bucket.Override, len(o.of[p])+counts.Added)
	maps.Copy(ready.overrides, o.of[p])
	for _, c := range changes {
		ready.overrides[bucket.Key{Limit: s.Limit, Subject: c.Subject}] = c.After
		ready.changes.add(c)
		if c.movesBucket() {
			ready.moved = appendSubject(ready.moved, c.Subject)
		}
	}
	maps.DeleteFunc(ready.overrides, func(_ bucket.Key, each *bucket.Override) bool { return each.At(s.Began) == nil })
	return ready, nil
}

func (o *overrides) syncWith(id UploadID) *overrideSync {
	if i := slices.IndexFunc(o.syncs, func(s *overrideSync) bool { return s.ID == id }); i >= 0 {
		return o.syncs[i]
	}
	return nil
}

// dropSyncs forgets some syncs, and reports how many of the others are under way.
func (v *View) dropSyncs(drop func(*overrideSync) bool) (open int) {
	if slices.ContainsFunc(v.overrides.syncs, drop) {
		next := *v.overrides
		next.syncs = slices.DeleteFunc(slices.Clone(next.syncs), drop)
		v.overrides = &next
	}
	for _, s := range v.overrides.syncs {
		if s.Ended == 0 {
			open++
		}
	}
	return open
}

func (v *View) dropStoppedSyncs() {
	v.dropSyncs(func(s *overrideSync) bool { return s.Ended == 0 && v.At.Sub(s.At) > syncPatience })
}

// makeRoomForSync reports whether another may begin.
func (v *View) makeRoomForSync() bool {
	open := v.dropSyncs(func(s *overrideSync) bool { return v.At.Sub(s.At) > syncPatience })
	if len(v.overrides.syncs)-open >= maxEndedSyncs {
		oldest := v.overrides.syncs[slices.IndexFunc(v.overrides.syncs, func(s *overrideSync) bool { return s.Ended != 0 })]
		v.dropSyncs(func(s *overrideSync) bool { return s == oldest })
	}
	return open < MaxOpenSyncs
}

func (v *View) takeSyncPiece(piece *SyncPiece) (Refusal, error) {
	sofar := v.overrides.syncWith(piece.ID)
	switch {
	case int(piece.First)+len(piece.Rows) > bucket.Partitions:
		return "", wire.ErrMalformed
	case sofar != nil && sofar.Ended != 0:
		return sofar.Refusal, nil
	case !v.Decides(piece.Limit):
		return Elsewhere, nil
	case v.Policies.InForce(piece.Limit) == nil:
		return NotFound, nil
	case !v.KeepsLayers(piece.Limit):
		return Early, nil
	case sofar == nil && piece.First == 0:
		if !v.makeRoomForSync() {
			return Busy, nil
		}
		sofar = &overrideSync{SyncHead: piece.SyncHead, Began: v.At}
	case sofar == nil, int(piece.First) > len(sofar.Rows):
		return Stale, nil
	case int(piece.First) < len(sofar.Rows):
		return "", nil
	}

	s := *sofar
	s.At, s.Rows, s.prepared = v.At, slices.Concat(s.Rows, piece.Rows), editable(s.prepared)
	from := piece.First
	if piece.Last() {
		from = 0
	}
	for p := from; int(p) < len(s.Rows); p++ {
		ready, err := s.prepare(v.overrides, p)
		if err != nil {
			return "", err
		}
		s.prepared[p] = ready
	}
	next := *v.overrides
	if piece.Last() {
		s.end(&next, v.Index)
	}
	others := slices.DeleteFunc(slices.Clone(next.syncs), func(other *overrideSync) bool { return other == sofar })
	next.syncs = append(others, &s)
	v.overrides = &next
	return s.Refusal, nil
}

// end swaps the prepared partitions into a draft of the overrides, unless that is refused.
func (s *overrideSync) end(o *overrides, entry Index) {
	prepared, count := s.prepared, o.count
	s.Ended, s.Rows, s.prepared = entry, nil, nil
	for p, ready := range prepared {
		s.Counts.add(ready.counts)
		if ready.overrides != nil {
			count += len(ready.overrides) - len(o.of[p])
		}
	}
	switch {
	case count > MaxOverrides:
		s.Refusal = Full
		return
	case s.Counts.Sweeping() && !s.Force:
		s.Refusal = Sweeping
		return
	}
	o.lastSynced = changesToAudit(prepared)
	o.count, s.Moved = count, make([][]byte, bucket.Partitions)
	for p, ready := range prepared {
		if ready.overrides != nil {
			o.of[p], o.changed[p], s.Moved[p] = ready.overrides, entry, ready.moved
		}
	}
}

// SyncCounts returns what a sync that has just ended did, or would have done had it not been refused.
func (v *View) SyncCounts(id UploadID) SyncCounts {
	if s := v.overrides.syncWith(id); s != nil {
		return s.Counts
	}
	return SyncCounts{}
}

// Synced yields the buckets of a partition whose numbers a sync changed after some entry, each with the
// time at which it did, oldest first.
func (v *View) Synced(p bucket.Partition, after Index) iter.Seq2[bucket.Key, bucket.Instant] {
	return func(yield func(bucket.Key, bucket.Instant) bool) {
		for _, s := range v.overrides.syncs {
			if s.Ended <= after || s.Moved == nil {
				continue
			}
			for r := wire.Read(s.Moved[p]); r.More(); {
				if !yield(bucket.Key{Limit: s.Limit, Subject: readSubject(&r)}, s.At) {
					return
				}
			}
		}
	}
}

func checkSyncs(syncs []*overrideSync) error {
	for _, s := range syncs {
		if s == nil || s.Moved != nil && len(s.Moved) != bucket.Partitions || (&SyncPiece{Rows: s.Rows}).check() != nil {
			return fmt.Errorf("%w: a sync of overrides is not whole", ErrDamaged)
		}
	}
	return nil
}
