package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// SyncRow is what a file gives one subject. It is set as a single override would be.
type SyncRow struct {
	Subject  bucket.Subject
	Override *bucket.Override
}

// AppendSyncRow encodes a row for a [SyncPiece].
func AppendSyncRow(to []byte, r SyncRow) []byte {
	o := r.Override
	to = wire.Rate(appendSubject(to, r.Subject), o.Rate)
	return wire.Bytes(wire.Int(wire.Flags(wire.Int(wire.Int(to, o.Capacity), o.StartsOn), o.Block), o.Expires), o.Note)
}

func appendSubject(to []byte, s bucket.Subject) []byte { return wire.Hash(wire.Hash(to, s.Hi), s.Lo) }

func readSubject(r *wire.Reader) bucket.Subject { return bucket.Subject{Hi: r.Hash(), Lo: r.Hash()} }

func readSyncRows(encoded []byte, p bucket.Partition) (rows []SyncRow, _ error) {
	r := wire.Read(encoded)
	for r.More() {
		subject := readSubject(&r)
		o := &bucket.Override{Rate: r.Rate(), Capacity: r.Units(), StartsOn: int(r.Int())}
		r.Flags(&o.Block)
		o.Expires, o.Note = r.Instant(), string(r.Bytes())
		if subject.Partition() != p {
			r.Fail()
		}
		rows = append(rows, SyncRow{subject, o})
	}
	return rows, r.End()
}

// SyncCounts says what a sync does. The first three add up to its rows.
type SyncCounts struct {
	Added     int `json:"added"`
	Changed   int `json:"changed"`
	Unchanged int `json:"unchanged"`
	Removed   int `json:"removed"`
	// Had is how many subjects had numbers of their own before.
	Had int `json:"had"`
}

func (c SyncCounts) String() string {
	return fmt.Sprintf("%d added, %d changed, %d removed, %d unchanged", c.Added, c.Changed, c.Removed, c.Unchanged)
}

func (c *SyncCounts) add(other SyncCounts) {
	c.Added += other.Added
	c.Changed += other.Changed
	c.Unchanged += other.Unchanged
	c.Removed += other.Removed
	c.Had += other.Had
}

// fewRemovals is how many a sync may always remove, so long as it leaves any.
const fewRemovals = 10

// Sweeping reports whether a sync removes so much that its file may be the wrong one, or cut short:
// all of the limit's overrides, or more than a few and more than half.
func (c SyncCounts) Sweeping() bool {
	return c.Removed > 0 && c.Removed == c.Had || c.Removed > fewRemovals && c.Removed > c.Had/2
}

// OverrideChange is what a sync does to one subject. Nil is no override.
type OverrideChange struct {
	Subject       bucket.Subject
	Before, After *bucket.Override
}

// PreviewSync returns what a sync would do to this view. The rows are by partition.
func (v *View) PreviewSync(limit bucket.LimitID, rows *[bucket.Partitions][]SyncRow, prune bool, now bucket.Instant) (changes []OverrideChange, counts SyncCounts) {
	for p := range rows {
		some, their := diffOverrides(v.overrides.of[p], limit, rows[p], prune, now)
		changes = append(changes, some...)
		counts.add(their)
	}
	return changes, counts
}

// diffOverrides compares one partition's overrides with its rows. The changes are in order of subject.
func diffOverrides(have map[bucket.Key]*bucket.Override, limit bucket.LimitID, rows []SyncRow, prune bool, now bucket.Instant) (changes []OverrideChange, counts SyncCounts) {
	named := make(map[bucket.Subject]bool, len(rows))
	for _, row := range rows {
		named[row.Subject] = true
		before := have[bucket.Key{Limit: limit, Subject: row.Subject}].At(now)
		after := before.With(row.Override)
		switch {
		case after.Equal(before):
			counts.Unchanged++
			continue
		case row.Override.Block && before.BlockAlone() != nil, row.Override.NumbersAlone() != nil && before.NumbersAlone() != nil:
			counts.Changed++
		default:
			counts.Added++
		}
		changes = append(changes, OverrideChange{row.Subject, before, after})
	}
	for key, o := range have {
		before := o.At(now)
		if key.Limit != limit || before.NumbersAlone() == nil {
			continue
		}
		counts.Had++
		if prune && !named[key.Subject] {
			counts.Removed++
			changes = append(changes, OverrideChange{key.Subject, before, before.BlockAlone()})
		}
	}
	slices.SortStableFunc(changes, func(a, b OverrideChange) int {
		return cmp.Or(cmp.Compare(a.Subject.Hi, b.Subject.Hi), cmp.Compare(a.Subject.Lo, b.Subject.Lo))
	})
	return changes, counts
}

// movesBucket reports whether the subject's bucket has another rule after c. A block or a note changes none.
func (c *OverrideChange) movesBucket() bool {
	numbers := func(o *bucket.Override) (n bucket.Override) {
		if own := o.NumbersAlone(); own != nil {
			n, n.Note = *own, ""
		}
		return n
	}
	return numbers(c.Before) != numbers(c.After)
}
