package raftlog

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

// retryAfter is how long the upkeep rests after a failure, such as a full disk.
const retryAfter = time.Second

// upkeep is the goroutine that does a shelf's slow work, so that no append has to.
type upkeep struct {
	wanted  chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup
	// fault is how the last round ended.
	fault atomic.Pointer[error]
}

func (u *upkeep) wake() {
	select {
	case u.wanted <- struct{}{}:
	default:
	}
}

func (u *upkeep) stopUpkeep() {
	if u.stop != nil {
		u.stop()
		u.running.Wait()
	}
}

func (s *shelf) startUpkeep(log *slog.Logger) {
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.wake()
	s.running.Go(func() {
		var retry <-chan time.Time
		for ctx.Err() == nil {
			wanted := s.wanted
			if retry != nil {
				wanted = nil
			}
			select {
			case <-wanted:
			case <-retry:
			case <-ctx.Done():
			}
			err := s.tidy(ctx)
			s.fault.Store(&err)
			if err != nil && retry == nil {
				log.Warn("cannot prepare or remove a segment of the log; trying again", "error", err)
			}
			retry = nil
			if err != nil {
				retry = time.After(retryAfter)
			}
		}
	})
}

// tidy does all that is due. It sees to the spare between any two removals, since thousands of
// segments can be cut off at once. A failure there stops no removal, which may make the room.
func (s *shelf) tidy(ctx context.Context) error {
	failure := s.refresh(ctx)
	for {
		removed, err := s.removeOne()
		if err != nil || !removed {
			return errors.Join(failure, err)
		}
		if failure == nil {
			failure = s.refresh(ctx)
		}
	}
}

// refresh makes a spare if there is none and the log stays open, and saves the manifest if it
// has changed.
func (s *shelf) refresh(ctx context.Context) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	var noSpare error
	made := false
	if m := s.manifest(); !m.Spare && ctx.Err() == nil {
		noSpare = s.makeSegment(m.NextID, withZeros)
		made = noSpare == nil
	}

	s.mu.Lock()
	m, due := s.current, s.unsaved || made
	s.unsaved = false
	s.mu.Unlock()
	if !due {
		return noSpare
	}
	m.Spare = m.Spare || made
	err := s.save(m)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.unsaved = true
		return err
	}
	s.current.Spare = s.current.Spare || made
	return noSpare
}

// filling is what a new segment has after its label. Both read as zeros.
type filling bool

const (
	// withZeros has its blocks already, so the sync of an append has no metadata to write.
	withZeros filling = true
	// withHoles is quick to make, for when Raft is waiting.
	withHoles filling = false
)

// makeSegment makes an empty segment that survives a crash. The caller holds s.saving.
func (s *shelf) makeSegment(id uint64, fill filling) error {
	if s.segment(id) != nil {
		return nil // It was made for a manifest that failed, which may name it all the same.
	}
	file, err := s.fs.Create(s.path(id))
	if err != nil {
		return err
	}
	made := s.newSegment(id, file)
	if fill == withZeros {
		err = made.zero(0, s.segmentBytes)
	} else {
		err = file.Truncate(s.segmentBytes)
	}
	if err == nil {
		err = s.fs.WriteAt(file, made.seed.label(), 0)
	}
	if err == nil {
		err = s.fs.SyncData(file)
	}
	if err == nil {
		err = s.fs.SyncDir(s.dir)
	}
	if err != nil {
		return errors.Join(err, file.Close(), s.fs.Remove(file.Name()))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments[id] = made
	return nil
}

// save writes a manifest, and makes garbage of the segments that it has dropped. The caller
// holds s.saving.
func (s *shelf) save(m manifest) error {
	content, err := m.encode()
	if err == nil {
		err = s.fs.Replace(filepath.Join(s.dir, manifestFile), content)
	}
	if err != nil {
		return err
	}
	s.keepRoomForManifest(content)
	var dropped []*segment
	s.mu.Lock()
	for id, segment := range s.segments {
		if m.dropped(id) {
			delete(s.segments, id)
			s.garbage, dropped = append(s.garbage, id), append(dropped, segment)
		}
	}
	s.mu.Unlock()
	for _, segment := range dropped {
		_ = segment.file.Close() // Nothing in it is needed.
	}
	return nil
}

// keepRoomForManifest fills the file that the next manifest is first written to, and that nothing
// reads. No segment is removed until a manifest has dropped it, so a disk with no free block could
// otherwise not be relieved by cutting the log. A failure costs only that.
func (s *shelf) keepRoomForManifest(content []byte) {
	file, err := s.fs.Create(filepath.Join(s.dir, manifestFile+files.Unfinished))
	if err != nil {
		return
	}
	defer file.Close()
	_ = s.fs.WriteAt(file, content, 0)
}

// removeOne removes a segment of the garbage, and reports whether there was one.
func (s *shelf) removeOne() (bool, error) {
	s.mu.Lock()
	garbage := s.garbage
	s.mu.Unlock()
	if len(garbage) == 0 {
		return false, nil
	}
	err := s.fs.Remove(s.path(garbage[0]))
	if err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.garbage = s.garbage[1:]
	return true, nil
}
