package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

// UploadPatience is how long a replica keeps an upload that has stopped.
const UploadPatience = time.Minute

// ErrUploading puts a snapshot off while an upload is under way. No snapshot has a part of
// one, so a replica always gets all of an upload from the log.
var ErrUploading = errors.New("a restore is under way")

// Unsound refuses an upload that is not a whole snapshot.
const Unsound Refusal = "unsound"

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
	// Abandon drops the upload.
	Abandon bool `json:"abandon,omitempty"`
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
		return ""
	case piece.Piece < u.pieces:
	case piece.Piece > u.pieces || u.ended:
		return Stale
	default:
		u.pieces, u.ended, u.lastAt = u.pieces+1, piece.Last, v.At
		if u.err == nil {
			u.err = u.decode(piece.Data)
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
	}
	return ""
}

// decode takes in the blocks that data completes.
func (u *upload) decode(data []byte) error {
	u.pending = append(u.pending, data...)
	if u.head == nil {
		if end, whole := u.blockAfter(len(snapshotMagic) + 1); whole {
			head, err := readHead(bytes.NewReader(u.pending[:end]))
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
