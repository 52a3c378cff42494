package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// restoreFeature takes in a backup, and puts it in the place of the region's state.
var restoreFeature = feature{
	local: []string{"Restored"},
	apply: func(m *Machine, v *View, c *Command) (Refusal, error) {
		switch {
		case c.Upload != nil:
			return m.takePiece(v, c.Upload), nil
		case c.Restore != nil:
			return m.restore(v, c.Restore)
		}
		return "", errNotMine
	},
	needs: func(c *Command) (Level, error) {
		if c.Upload != nil && c.Upload.Latest != 0 {
			return Level2, nil
		}
		return Level1, nil
	},
	afterRestore: func(v, _ *View) { v.Restored = v.Index },
}

// Restore puts a whole upload in the place of the region's state, in one entry. Propose it
// only once the last piece was accepted. Repeated or late, it finds no upload.
//
// Every partition keeps its owner, so none has two, and starts a new epoch. That makes the
// owner drop what it remembers, and the log refuse its records until it has.
type Restore struct {
	ID UploadID `json:"id"`
}

func (m *Machine) restore(v *View, r *Restore) (Refusal, error) {
	u := m.upload
	if u == nil || u.id != r.ID || !u.ended {
		return Stale, nil
	}
	if u.err != nil {
		return "", fmt.Errorf("the snapshot that the region restored: %w", u.err)
	}
	m.upload = nil

	saved := u.head.View
	replaced, taken := make([]contents, bucket.Partitions), v.takenFrom(u.head.Saver)
	for p := range bucket.Partition(bucket.Partitions) {
		c := &u.shards[p]
		c.dropReports(taken) // With new IDs, they would be taken again.
		last := c.renumber(saved, saved.Owners[p], v.Index)
		v.Owners[p].Epoch = max(v.Owners[p].Epoch, last) + 1
		m.edit(p, func(s *Shard) { replaced[p], s.contents = s.contents, *c })
	}
	old := *v
	v.replaceWith(saved)
	if v.Level() >= Level2 {
		v.At = max(v.At, saved.At) // Or its buckets would stand still until the clocks got there.
	}
	if u.head.Saver != fingerprint(v.Cluster) { // Its own backup has nothing that the region's trail has not had.
		m.trail.bring(u.head.Trail, v.At)
	}
	return "", m.keepLaterShared(v, &old, replaced)
}

// renumber fits a backup's shard into this cluster's log, as if the given entry had written it. If the
// backup still names an owner, that one had not logged its use, and is charged as lost. It returns the
// last epoch that the shard mentions.
func (c *contents) renumber(saved *View, o Ownership, entry Index) Epoch {
	// The shard was copied later than the view, and may have seen later owners.
	last := max(o.Epoch, c.lastWritten())
	for _, losses := range c.losses {
		last = max(last, losses[len(losses)-1].epoch)
	}
	if owner := saved.Member(o.Owner); owner != nil {
		for id, allowance := range saved.mostUnlogged(owner) {
			c.addLoss(id, loss{last, bucket.Loss{At: saved.At, Allowance: allowance}})
		}
	}
	// Under its old ID a report could seem later than those to come, and the record that
	// includes it would remove them uncounted.
	for key, reports := range c.reported {
		for i := range reports {
			reports[i].ID = firstReport(entry) + ReportID(key.Subject.Lo%reportsPerEntry)
		}
	}
	c.usage.Renumber(uint64(entry))
	c.index, c.journal = entry, journal{from: entry}
	return last
}

// UploadPatience is how long a replica keeps an upload that has stopped.
const UploadPatience = time.Minute

// ErrUploading puts a snapshot off while an upload is under way. No snapshot has a part of
// one, so a replica always gets all of an upload from the log.
var ErrUploading = errors.New("a restore is under way")

// Unsound refuses an upload that is not a whole snapshot.
const Unsound Refusal = "unsound"

// Postdated refuses an upload whose date is after its Latest.
const Postdated Refusal = "postdated"

// UploadID is random.
type UploadID string

// Upload carries one piece of a [Backup] to every replica, where it waits for a [Restore]
// and changes nothing. A first piece displaces any other upload. A repeated piece gets the
// same answer; one that is out of turn, or too late, is refused.
type Upload struct {
	ID UploadID `json:"id"`
	// Piece counts from zero.
	Piece int    `json:"piece"`
	Data  []byte `json:"data,omitempty"`
	Last  bool   `json:"last,omitempty"`
	// Latest, if set, is the latest date that the backup may have. It needs level 2.
	Latest bucket.Instant `json:"latest,omitempty"`
	// Abandon drops the upload.
	Abandon bool `json:"abandon,omitempty"`
	// InHead tells the proposer that the piece has some of the first HeadBytes, and so needs preparing.
	InHead bool `json:"-"`
}

// upload is a snapshot as far as it has come. It is decoded a block at a time, so that no
// one entry holds the log up.
type upload struct {
	id     UploadID
	pieces int
	ended  bool
	lastAt bucket.Instant

	// What follows may differ between versions, so no entry's effect depends on it.
	pending []byte
	head    *snapshotHead
	shards  []contents
	err     error
}

// Uploading reports whether Snapshot would return ErrUploading.
func (m *Machine) Uploading() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.upload != nil
}

func (m *Machine) expireUpload(now bucket.Instant) {
	if m.upload != nil && now.Sub(m.upload.lastAt) > UploadPatience {
		m.prepared.upload.forget(m.upload.id)
		m.upload = nil
	}
}

func (m *Machine) takePiece(v *View, piece *Upload) Refusal {
	u := m.upload
	if u == nil || u.id != piece.ID {
		if piece.Piece != 0 || piece.Abandon {
			return Stale
		}
		u = &upload{id: piece.ID}
		m.upload = u
	}
	switch {
	case piece.Abandon:
		m.upload = nil
		m.prepared.upload.forget(u.id)
		return ""
	case piece.Piece < u.pieces:
	case piece.Piece > u.pieces || u.ended:
		return Stale
	default:
		u.pieces, u.ended, u.lastAt = u.pieces+1, piece.Last, v.At
		if u.err == nil {
			u.err = u.decode(piece.Data, &m.prepared)
		}
		if u.head != nil || u.err != nil {
			m.prepared.upload.forget(u.id)
		}
	}
	switch {
	case errors.Is(u.err, ErrNewerFormat):
		return Unreadable
	case u.err != nil:
		return Unsound
	case u.head != nil && u.head.View.Level() > v.Level():
		return Early
	case u.head != nil && u.head.View.Region != v.Region && len(u.head.View.Homed) > 0:
		return Elsewhere // Its custodies are by another region's name.
	case u.head != nil && piece.Latest != 0 && u.head.View.At > piece.Latest:
		return Postdated
	}
	return ""
}

// decode takes in the blocks that data completes.
func (u *upload) decode(data []byte, prepared *preparations) error {
	u.pending = append(u.pending, data...)
	if u.head == nil {
		if end, whole := u.blockAfter(len(snapshotMagic) + 1); whole {
			head, err := prepared.head(u.pending[:end])
			if err != nil {
				return err
			}
			u.head, u.pending = head, u.pending[end:]
		}
	}
	for u.head != nil && len(u.shards) < bucket.Partitions {
		end, whole := u.blockAfter(0)
		if !whole {
			break
		}
		var c contents
		if err := c.decode(u.pending[blockHeader:end]); err != nil {
			return fmt.Errorf("%w: partition %d: %w", ErrDamaged, len(u.shards), err)
		}
		u.shards, u.pending = append(u.shards, c), u.pending[end:]
	}
	if u.ended && (len(u.shards) < bucket.Partitions || len(u.pending) > 0 || u.head.View.Policies.Current == nil) {
		return fmt.Errorf("%w: it is not a whole snapshot", ErrDamaged)
	}
	return nil
}

const blockHeader = 8

// blockAfter returns where the block that follows some pending bytes ends, if it has come.
func (u *upload) blockAfter(skip int) (end int, whole bool) {
	body := skip + blockHeader
	if len(u.pending) < body {
		return 0, false
	}
	size := binary.BigEndian.Uint64(u.pending[skip:])
	return body + int(size), size <= uint64(len(u.pending)-body)
}
