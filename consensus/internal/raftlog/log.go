// Package raftlog keeps Raft's log in a directory of segments, through hashicorp/raft-wal.
//
// An append is one write and one sync. All else happens beside the appends: filling the next
// segment with zeros, saving the manifest, and removing the segments that were cut off.
//
// raft-wal says which segment has which entries, and lets readers go on beside the writer. The
// files are this package's, given to it as its SegmentFiler and MetaStore, because in v0.4.0 its own:
//   - take damage anywhere in the last segment, or the loss of that file, for a torn write;
//   - take no more appends after a failed write, or after a crash between two segments;
//   - cannot read a segment after a restart, if its last entries were deleted;
//   - hold appends up while they commit metadata and remove files.
//
// These hold at every instant, so a crash needs no repair:
//  1. A segment takes entries only once the manifest on disk names it, as the tail or as the spare.
//  2. A segment is removed only once the manifest on disk no longer names it.
//  3. The tail has only zeros after its last entry, but for what one unfinished append left.
package raftlog

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

// SegmentBytes is the size of a new segment. A log wastes at most three of them: the spare, the
// rest of the tail, and the start of the first.
const SegmentBytes = 2 << 20

// Log is a raft.LogStore. Its user keeps other processes out of the directory.
//
// It is no raft.MonotonicLogStore, though it has no gaps. For one of those, Raft answers a
// snapshot from the leader by deleting every entry, even those after the snapshot, which this
// member may have acknowledged. Here only the entries before a gap go, once there is one.
type Log struct {
	wal   *wal.WAL
	shelf *shelf
	// mu orders appends and deletions. raft-wal lets a deletion in between an append that fills
	// a segment and the change to the next, and then seals the wrong one.
	mu sync.Mutex
}

// Create makes an empty log, in a directory that must not exist.
func Create(dir string, fs *files.System, log *slog.Logger) (*Log, error) {
	return create(dir, SegmentBytes, fs, log)
}

func create(dir string, segmentBytes int64, fs *files.System, log *slog.Logger) (*Log, error) {
	err := fs.Do(files.Step{Op: files.Create, Path: dir}, func() error { return os.Mkdir(dir, 0o700) })
	if err == nil {
		err = fs.SyncDir(filepath.Dir(dir))
	}
	if err != nil {
		return nil, err
	}
	l, err := open(newShelf(dir, manifest{Salt: rand.Uint32(), SegmentBytes: segmentBytes}, fs))
	if err != nil {
		return nil, err
	}
	l.shelf.startUpkeep(log)
	return l, nil
}

// Open verifies a log, and opens it for writing.
func Open(dir string, fs *files.System, log *slog.Logger) (*Log, error) {
	s, err := loadShelf(dir, os.O_RDWR, fs)
	if err != nil {
		return nil, err
	}
	l, err := open(s)
	if err != nil {
		return nil, err
	}
	err = s.adopt()
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	s.startUpkeep(log)
	return l, nil
}

// OpenToRead verifies a log, and changes nothing in it.
func OpenToRead(dir string) (*Log, error) {
	s, err := loadShelf(dir, os.O_RDONLY, &files.System{})
	if err != nil {
		return nil, err
	}
	return open(s)
}

func open(s *shelf) (*Log, error) {
	w, err := wal.Open(s.dir, wal.WithSegmentFiler(s), wal.WithMetaStore(s), wal.WithLogger(hclog.NewNullLogger()))
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &Log{wal: w, shelf: s}, nil
}

// FirstIndex returns the first entry's index, or zero if there is none.
func (l *Log) FirstIndex() (uint64, error) { return l.wal.FirstIndex() }

// LastIndex returns the last entry's index, or zero if there is none.
func (l *Log) LastIndex() (uint64, error) { return l.wal.LastIndex() }

// GetLog reads an entry, and verifies its checksum.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	first, err := l.wal.FirstIndex()
	if err != nil {
		return err
	}
	if index < first {
		return raft.ErrLogNotFound // raft-wal would still find one that was deleted from the tail.
	}
	return l.wal.GetLog(index, entry)
}

// StoreLog appends one entry.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends entries, and returns once they are on disk. After an error the log takes
// others in their place; until it has, a restart may find them.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.shelf.settle()
	if err != nil || len(entries) == 0 {
		return err
	}
	last, err := l.wal.LastIndex()
	if err == nil && last != 0 && entries[0].Index > last+1 {
		// Raft skips only what a snapshot has, so all before the gap is in that snapshot too.
		err = l.wal.DeleteRange(0, last)
	}
	if err != nil {
		return err
	}
	err = l.wal.StoreLogs(entries)
	l.shelf.rotation.Wait()
	return err
}

// DeleteRange deletes the first entries, the last, or all. Deleting only the first waits for no
// disk, so they may be back after a crash.
func (l *Log) DeleteRange(from, to uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wal.DeleteRange(from, to)
}

// UpkeepFault returns why the work in the background is failing, or nil. It is tried again each second.
func (l *Log) UpkeepFault() error {
	if err := l.shelf.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// Close finishes the work in the background, and closes the files.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.wal.Close(), l.shelf.Close())
}
