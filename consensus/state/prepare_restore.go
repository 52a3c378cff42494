package state

import (
	"bytes"
	"encoding/binary"
	"sync"
	"sync/atomic"
)

// The head of a backup has every revision that it keeps, and takes as long to load as all of them
// together. So the pieces that carry it are prepared too, and the last of them loads it.

// HeadBytes returns how many of a snapshot's bytes hold its head, given the first few.
func HeadBytes(start []byte) uint64 {
	const before = len(snapshotMagic) + 1
	if len(start) < before+blockHeader {
		return 0
	}
	return uint64(before+blockHeader) + binary.BigEndian.Uint64(start[before:])
}

// headAhead follows the start of one upload beside the log.
type headAhead struct {
	// preparing orders the pieces. Apply never takes it.
	preparing sync.Mutex
	soFar     atomic.Pointer[partialHead]
	// over is the last upload whose head the log has no more use for.
	over atomic.Pointer[UploadID]
}

type partialHead struct {
	id     UploadID
	pieces int
	data   []byte
	// head is set once data has all of it.
	head *snapshotHead
}

// follow ignores a piece that is repeated or out of turn.
func (h *headAhead) follow(piece *Upload) {
	h.preparing.Lock()
	defer h.preparing.Unlock()
	next := partialHead{id: piece.ID}
	if soFar := h.soFar.Load(); soFar != nil && soFar.id == piece.ID {
		next = *soFar
	}
	if piece.Piece != next.pieces || next.head != nil {
		return
	}
	next.pieces, next.data = next.pieces+1, append(next.data, piece.Data...)
	if size := HeadBytes(next.data); size > 0 && size <= uint64(len(next.data)) {
		next.data = next.data[:size]
		next.head, _ = readHead(bytes.NewReader(next.data)) // The entry will meet the same error.
	}
	h.soFar.Store(&next)
	// Checked after the store, so that either this or forget sees the other.
	if over := h.over.Load(); over != nil && *over == piece.ID {
		h.soFar.Store(nil)
	}
}

// forget drops what was prepared of an upload, and what is still being prepared.
func (h *headAhead) forget(id UploadID) {
	h.over.Store(&id)
	if soFar := h.soFar.Load(); soFar != nil && soFar.id == id {
		h.soFar.CompareAndSwap(soFar, nil)
	}
}

// head is readHead for the upload whose entry is being applied.
func (ps *preparations) head(data []byte) (*snapshotHead, error) {
	if ahead := ps.upload.soFar.Swap(nil); ahead != nil && ahead.head != nil && bytes.Equal(ahead.data, data) {
		return ahead.head, nil
	}
	head, err := readHead(bytes.NewReader(data))
	if err == nil {
		ps.late.Add(int64(len(head.Revisions)))
	}
	return head, err
}
