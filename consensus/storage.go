package consensus

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/varco-limiter/varco/consensus/internal/files"
	"github.com/varco-limiter/varco/consensus/internal/raftlog"
)

// storage is the log and the stable store of a directory in either layout.
type storage struct {
	dir string
	// mu is held for writing only by the last step of a move to segments. Every call holds it for
	// reading, so in that layout an append and a write to the stable store never wait for each other.
	mu   sync.RWMutex
	bolt *raftbolt.BoltStore
	// segments is nil while the entries are in bolt.
	segments *raftlog.Log
	// deletions counts the calls of DeleteRange, any of which spoils a copy that is being made.
	deletions atomic.Int64
	// finishMove, if set, must succeed before anything more is written.
	finishMove func() error
}

// openStorage locks a directory, and opens its stores for writing.
func openStorage(dir string, fs *files.System, log *slog.Logger) (*storage, error) {
	bolt, err := openBolt(filepath.Join(dir, logFile))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", logFile, err)
	}
	return newStorage(dir, bolt, func(path string) (*raftlog.Log, error) {
		// A process that was killed as it moved the log may have left the new layout unsynced.
		err := fs.SyncDir(dir)
		if err != nil {
			return nil, err
		}
		return raftlog.Open(path, fs, log)
	})
}

func openBolt(path string) (*raftbolt.BoltStore, error) {
	return raftbolt.New(raftbolt.Options{
		Path:                    path,
		BoltOptions:             &bbolt.Options{Timeout: lockWait, FreelistType: bbolt.FreelistMapType},
		MsgpackUseNewTimeFormat: true,
	})
}

// newStorage opens the segments too, if bolt says that the entries are there. It closes bolt if it
// fails, or if damage makes bolt panic.
func newStorage(dir string, bolt *raftbolt.BoltStore, openSegments func(string) (*raftlog.Log, error)) (opened *storage, _ error) {
	defer func() {
		if opened == nil {
			bolt.Close()
		}
	}()
	s := &storage{dir: dir, bolt: bolt}
	id, err := identityOf(bolt)
	if err == nil && id.Layout == entriesInSegments {
		s.segments, err = openSegments(filepath.Join(dir, segmentsDir))
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *storage) layout() layout {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.segments == nil {
		return entriesInBolt
	}
	return entriesInSegments
}

func (s *storage) upkeepFault() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.segments == nil {
		return nil
	}
	return s.segments.UpkeepFault()
}

// entries returns where the entries are. The caller holds s.mu.
func (s *storage) entries() raft.LogStore {
	if s.segments == nil {
		return s.bolt
	}
	return s.segments
}

func (s *storage) change(f func() error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.finishMove != nil {
		err := s.finishMove()
		if err != nil {
			return err
		}
	}
	return f()
}

func (s *storage) FirstIndex() (uint64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.entries().FirstIndex()
}

func (s *storage) LastIndex() (uint64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.entries().LastIndex()
}

func (s *storage) GetLog(index uint64, entry *raft.Log) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.entries().GetLog(index, entry)
}

func (s *storage) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *storage) StoreLogs(entries []*raft.Log) error {
	return s.change(func() error { return s.entries().StoreLogs(entries) })
}

func (s *storage) DeleteRange(from, to uint64) error {
	return s.change(func() error {
		defer s.deletions.Add(1)
		return s.entries().DeleteRange(from, to)
	})
}

func (s *storage) Get(key []byte) ([]byte, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.bolt.Get(key)
}

func (s *storage) GetUint64(key []byte) (uint64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.bolt.GetUint64(key)
}

func (s *storage) Set(key, value []byte) error {
	return s.change(func() error { return s.bolt.Set(key, value) })
}

func (s *storage) SetUint64(key []byte, value uint64) error {
	return s.change(func() error { return s.bolt.SetUint64(key, value) })
}

// Close closes bolt last, since that unlocks the directory.
func (s *storage) Close() (err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.segments != nil {
		err = s.segments.Close()
	}
	return errors.Join(err, s.bolt.Close())
}
