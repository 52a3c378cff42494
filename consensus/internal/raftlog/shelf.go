package raftlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft-wal/types"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

const (
	segmentName = "%016x.wal"
	// keptBufferBytes is the largest buffer that is kept from one append to the next.
	keptBufferBytes = 1 << 20
)

// shelf has the files of one log. It is raft-wal's SegmentFiler and MetaStore.
type shelf struct {
	dir string
	fs  *files.System
	// salt and segmentBytes are the manifest's, and never change.
	salt         uint32
	segmentBytes int64

	// saving is held while a segment is made or the manifest is written. It comes before mu.
	// No append takes it, unless the manifest is in doubt.
	saving sync.Mutex
	// inDoubt says that the manifest on disk may have a deletion that was reported to have failed.
	inDoubt atomic.Bool

	// mu guards the next fields, and is never held across a call to the disk.
	mu sync.Mutex
	// current is the log as it is now, and unsaved says that the manifest on disk is older.
	current  manifest
	unsaved  bool
	segments map[uint64]*segment
	// garbage has the segments that the manifest on disk no longer names.
	garbage []uint64
	// rotating lasts from the append that fills the tail until raft-wal, on a goroutine of its
	// own, has moved on to the spare. So does rotation.
	rotating bool
	rotation sync.WaitGroup

	// records and ends are the last append's.
	records []byte
	ends    []int64

	upkeep
}

func newShelf(dir string, m manifest, fs *files.System) *shelf {
	return &shelf{
		dir: dir, fs: fs, salt: m.Salt, segmentBytes: m.SegmentBytes, current: m,
		segments: map[uint64]*segment{}, upkeep: upkeep{wanted: make(chan struct{}, 1)},
	}
}

func (s *shelf) path(id uint64) string { return filepath.Join(s.dir, fmt.Sprintf(segmentName, id)) }

func (s *shelf) newSegment(id uint64, file *os.File) *segment {
	return &segment{fs: s.fs, file: file, seed: seed(s.salt + uint32(id)), bounds: []int64{labelBytes}}
}

func (s *shelf) segment(id uint64) *segment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.segments[id]
}

func (s *shelf) manifest() manifest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// tail is the segment that takes appends.
type tail struct {
	*segment
	shelf *shelf
}

func (t tail) Append(entries []types.LogEntry) error {
	s, start := t.shelf, t.end()
	s.records, s.ends = s.records[:0], s.ends[:0]
	for i, e := range entries {
		s.records = t.seed.appendRecord(s.records, e.Index, i, e.Data)
		s.ends = append(s.ends, start+int64(len(s.records)))
	}
	return t.write(s.records, s.ends)
}

// Sealed ends the tail once another append like the last would not fit. Without a spare the
// tail grows instead, so the change of segments needs no disk, and cannot fail.
func (t tail) Sealed() (bool, uint64, error) {
	s := t.shelf
	full := t.end()+int64(len(s.records)) > s.segmentBytes
	if cap(s.records) > keptBufferBytes {
		s.records = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rotating = full && s.current.Spare
	if s.rotating {
		s.rotation.Add(1)
	}
	return s.rotating, 0, nil
}

// CommitState takes a change to the list of segments. Two kinds may be lost in a crash, and so
// are saved in the background: a move to the spare, which a start finds by itself, and the
// deletion of the first entries. Any other deletes the last entries, and starts a new tail.
func (s *shelf) CommitState(state types.PersistentState) error {
	s.mu.Lock()
	canWait := s.rotating || state.NextSegmentID == s.current.NextID
	if canWait {
		s.current, s.unsaved = s.current.with(state), true
	}
	s.mu.Unlock()
	defer s.wake()
	if canWait {
		return nil
	}

	s.saving.Lock()
	defer s.saving.Unlock()
	before := s.manifest()
	if !before.Spare {
		fill := withHoles
		if before.NextID == 0 {
			fill = withZeros // Raft does not use a new log yet, so it is not waiting.
		}
		err := s.makeSegment(before.NextID, fill)
		if err != nil {
			return err
		}
	}
	after := before.with(state)
	err := s.save(after)
	s.inDoubt.Store(err != nil)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.unsaved = after, false
	return nil
}

// settle ends any doubt about the manifest. Entries that went to a tail which the manifest has
// cut would be lost at the next start.
func (s *shelf) settle() error {
	if !s.inDoubt.Load() {
		return nil
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	err := s.save(s.manifest())
	s.inDoubt.Store(err != nil)
	return err
}

// Create hands over the new tail, whose file was made before the manifest named it.
func (s *shelf) Create(info types.SegmentInfo) (types.SegmentWriter, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.segments[info.ID]
	next.base = info.BaseIndex
	if s.rotating {
		s.rotating = false
		s.rotation.Done()
	}
	return tail{next, s}, nil
}

// Load, Open and RecoverTail hand over what loadShelf has verified.
func (s *shelf) Load(string) (types.PersistentState, error) { return s.manifest().state(), nil }

func (s *shelf) Open(info types.SegmentInfo) (types.SegmentReader, error) {
	return s.segment(info.ID), nil
}

func (s *shelf) RecoverTail(info types.SegmentInfo) (types.SegmentWriter, error) {
	return tail{s.segment(info.ID), s}, nil
}

// List and Delete are how raft-wal would remove files. That is left to the upkeep.
func (s *shelf) List() (map[uint64]uint64, error) { return nil, nil }
func (s *shelf) Delete(_, _ uint64) error         { return nil }

// GetStable and SetStable are never called: Raft's term and vote are kept elsewhere.
func (s *shelf) GetStable([]byte) ([]byte, error) { return nil, errors.ErrUnsupported }
func (s *shelf) SetStable(_, _ []byte) error      { return errors.ErrUnsupported }

func (s *shelf) Close() (err error) {
	s.stopUpkeep()
	s.mu.Lock()
	open := s.segments
	s.segments = nil
	s.mu.Unlock()
	for _, segment := range open {
		err = errors.Join(err, segment.file.Close())
	}
	return err
}
