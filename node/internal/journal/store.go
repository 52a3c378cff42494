package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// A minute may be large only while the journal is small. Seven days and an hour of small minutes then
// fit on top, so no flood, however long, takes the place of what came before it.
const (
	// MaxBytes is the most that a journal takes of its disk.
	MaxBytes = 256 << 20
	// roomyBytes is the size up to which a journal takes large minutes.
	roomyBytes       = 64 << 20
	largeMinuteBytes = 128 << 10
	smallMinuteBytes = 18 << 10
)

// The Raft log shares the disk, and comes first.
const (
	// writeAbove is the free space that the journal never writes into.
	writeAbove = 128 << 20
	// yieldBelow is the free space at which it deletes its oldest hours.
	yieldBelow = 32 << 20
)

const (
	hour Minute = 60
	// fileLayout names the file of an hour, in UTC.
	fileLayout = "2006-01-02T15.log"
	// maxFileBytes is more than an hour can come to, with a restart in every minute.
	maxFileBytes = 2 * int64(hour) * largeMinuteBytes
)

// A store is a directory with a file of blocks for each hour. One goroutine changes it.
type store struct {
	dir  string
	free func() (uint64, error)
	// bytes is the size of all files, as of the last tidying and the writes since.
	bytes atomic.Int64
	// yielded is the end of the last hour that was deleted before its time.
	yielded atomic.Int64
	// tidied is the minute of the last tidying.
	tidied Minute

	// mu keeps a reader from seeing half of a write.
	mu sync.RWMutex
	// last is the block that was last put. It is the end of its file, where a later version replaces it.
	last struct {
		id     uint64
		offset int64
	}
}

type hourFile struct {
	start Minute
	bytes int64
}

func (s *store) path(m Minute) string { return filepath.Join(s.dir, m.Time().Format(fileLayout)) }

// roomForMinute returns how many bytes a block may have.
func (s *store) roomForMinute() int {
	if s.bytes.Load() < roomyBytes {
		return largeMinuteBytes
	}
	return smallMinuteBytes
}

// put appends a block, or replaces the last with a later version. It does not sync, which would
// hold up the log's syncs.
func (s *store) put(b block) error {
	free, err := s.free()
	if err != nil {
		return err
	}
	if free < writeAbove {
		return fmt.Errorf("the disk has less than %d MiB free, which is left to the log", writeAbove>>20)
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	file, err := os.OpenFile(s.path(b.minute), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(s.writeLast(file, b), file.Close())
}

func (s *store) writeLast(file *os.File, b block) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if s.last.id != b.id || s.last.offset > size {
		s.last.id, s.last.offset = b.id, size
	}
	if _, err := file.WriteAt(b.data, s.last.offset); err != nil {
		return err
	}
	end := s.last.offset + int64(len(b.data))
	s.bytes.Add(end - size)
	if end < size {
		return file.Truncate(end)
	}
	return nil
}

// hours returns the files, oldest first.
func (s *store) hours() (all []hourFile, _ error) {
	listed, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range listed {
		start, notOurs := time.Parse(fileLayout, file.Name())
		if info, gone := file.Info(); notOurs == nil && gone == nil {
			all = append(all, hourFile{MinuteOf(start), info.Size()})
		}
	}
	return all, err
}

// read returns the blocks of an hour, and whether any of it is damaged.
func (s *store) read(start Minute) (_ []block, damaged bool) {
	file, err := os.Open(s.path(start))
	if err != nil {
		return nil, !errors.Is(err, fs.ErrNotExist) // It may have just been tidied away.
	}
	defer file.Close()
	s.mu.RLock()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	s.mu.RUnlock()
	blocks, damaged := blocksOf(data)
	return blocks, damaged || err != nil
}

// tidy deletes the hours that are too old. It deletes more, oldest first, while the disk is nearly
// full, or while restarts or a clock's jumps have taken the journal past its size.
func (s *store) tidy(now Minute) error {
	crowded := func() bool {
		free, err := s.free()
		return err == nil && free < yieldBelow || s.bytes.Load() > MaxBytes-largeMinuteBytes
	}
	if now == s.tidied && (s.bytes.Load() == 0 || !crowded()) {
		return nil
	}
	hours, err := s.hours()
	if err != nil {
		return err
	}
	var total int64
	for _, h := range hours {
		total += h.bytes
	}
	s.bytes.Store(total)
	for _, h := range hours {
		expired := h.start+hour <= now-Minute(Keep/time.Minute)
		if !expired && !crowded() {
			break
		}
		if err := os.Remove(s.path(h.start)); err != nil {
			return err
		}
		s.bytes.Add(-h.bytes)
		if !expired {
			s.yielded.Store(int64(h.start + hour))
		}
	}
	s.tidied = now
	return nil
}
