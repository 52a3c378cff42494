package raftlog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/raft-wal/types"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

// segment is one file of consecutive entries: a label, their records, and zeros.
type segment struct {
	fs   *files.System
	file *os.File
	seed seed
	// base is the index of the first record. It is set before the segment has readers.
	base uint64
	// dirty says that an append which failed, or was torn, may have left bytes after the last record.
	dirty bool

	mu sync.RWMutex
	// bounds has the offset of each record, and then that of the next.
	bounds []int64
}

// shortName names a file of the log as an operator sees it from the data directory.
func shortName(path string) string {
	return filepath.Join(filepath.Base(filepath.Dir(path)), filepath.Base(path))
}

func (s *segment) end() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.bounds[len(s.bounds)-1]
}

// LastIndex returns zero for a segment with no entries.
func (s *segment) LastIndex() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.bounds) == 1 {
		return 0
	}
	return s.base + uint64(len(s.bounds)) - 2
}

func (s *segment) GetLog(index uint64) (*types.PooledBuffer, error) {
	s.mu.RLock()
	bounds := s.bounds
	s.mu.RUnlock()
	if index < s.base || index-s.base >= uint64(len(bounds)-1) {
		return nil, types.ErrNotFound
	}
	from, to := bounds[index-s.base], bounds[index-s.base+1]
	record := make([]byte, to-from)
	_, err := s.file.ReadAt(record, from)
	if errors.Is(err, os.ErrClosed) {
		return nil, types.ErrNotFound // It has just been cut off.
	}
	if err != nil {
		return nil, err
	}
	entry, sound := s.seed.entry(record, index)
	if !sound {
		return nil, s.badEntry(index)
	}
	return &types.PooledBuffer{Bs: entry}, nil
}

func (s *segment) badEntry(index uint64) error {
	return fmt.Errorf("entry %d in %s is missing, or its checksum is wrong", index, shortName(s.file.Name()))
}

// Close leaves the file to its shelf: raft-wal calls this while it holds appends up.
func (s *segment) Close() error { return nil }

// write appends records, of which each ends at one of ends.
func (s *segment) write(records []byte, ends []int64) error {
	if s.dirty {
		err := s.scrub()
		if err != nil {
			return err
		}
	}
	err := s.fs.WriteAt(s.file, records, s.end())
	if err == nil {
		err = s.fs.SyncData(s.file)
	}
	s.dirty = err != nil
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bounds = append(s.bounds, ends...)
	return nil
}

// scrub puts zeros back after the last record. It writes only where something was written, so it
// needs no room.
func (s *segment) scrub() error {
	rest, err := s.readFrom(s.end())
	if err == nil {
		err = s.zero(s.end(), s.end()+int64(len(trimZeros(rest))))
	}
	if err == nil {
		err = s.fs.SyncData(s.file)
	}
	return err
}

// zero writes in small pieces. Linux caches a large write as one unit, and would then write all of
// that unit again for each append into it.
func (s *segment) zero(from, to int64) (err error) {
	for ; from < to && err == nil; from += int64(len(zeros)) {
		err = s.fs.WriteAt(s.file, zeros[:min(int64(len(zeros)), to-from)], from)
	}
	return err
}

func (s *segment) readFrom(offset int64) ([]byte, error) {
	info, err := s.file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, max(info.Size()-offset, 0))
	_, err = s.file.ReadAt(data, offset)
	return data, err
}

// read returns the whole file, once it has verified what a segment has even when it is empty.
func (s *segment) read(leastBytes int64) ([]byte, error) {
	data, err := s.readFrom(0)
	switch name := shortName(s.file.Name()); {
	case err != nil:
		return nil, err
	case int64(len(data)) < leastBytes:
		return nil, fmt.Errorf("%s is cut short: it has %d of its %d bytes", name, len(data), leastBytes)
	case !bytes.HasPrefix(data, s.seed.label()):
		return nil, fmt.Errorf("%s is not the segment that the manifest names", name)
	}
	return data, nil
}

// scan finds and verifies the records in the file's data, as far as an index. Whatever follows
// that was deleted. The tail has no such index, and is given zero.
func (s *segment) scan(data []byte, last uint64) error {
	index, offset := s.base, labelBytes
	for ; last == 0 || index <= last; index++ {
		entry, sound := s.seed.entry(data[offset:], index)
		if !sound {
			break
		}
		offset += int64(headerBytes + len(entry) + 1)
		s.bounds = append(s.bounds, offset)
	}
	if last != 0 {
		if index <= last {
			return s.badEntry(index)
		}
		return nil
	}
	rest := trimZeros(data[offset:])
	s.dirty = len(rest) > 0
	if s.dirty && !s.seed.torn(rest, offset, index) {
		return s.badEntry(index)
	}
	return nil
}
