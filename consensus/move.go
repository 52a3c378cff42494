package consensus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"

	"github.com/varco-limiter/varco/consensus/internal/files"
	"github.com/varco-limiter/varco/consensus/internal/raftlog"
	"github.com/varco-limiter/varco/consensus/state"
)

const (
	// nextLogFile becomes logFile at the end of a move.
	nextLogFile = logFile + ".new"
	// copyBytes is about how much of the log is copied in one append.
	copyBytes = 1 << 20
	// moveReserve is the room that a move must find before each step: what the step and a spare
	// segment take, and as much again for the appends that go on meanwhile.
	moveReserve = 4 * raftlog.SegmentBytes
	// An attempt may copy most of the log before it runs out of room, so after a failure the move
	// rests moveRestFactor times as long as it took, up to maxMoveRest.
	moveRestFactor = 100
	maxMoveRest    = time.Minute
)

// stableKeys is all that the stable store has beside the identity. The first three are Raft's.
var stableKeys = [][]byte{[]byte("CurrentTerm"), []byte("LastVoteTerm"), []byte("LastVoteCand"), appliedKey}

var errCutMeanwhile = errors.New("entries were deleted while the log was copied")

// moveLog moves the entries into segments, once no member can go back to the first release. It
// returns how long to leave it before the next call.
func (g *Group) moveLog() (rest time.Duration) {
	if g.Machine().View().Level() < state.Level2 || g.dir.store.layout() == entriesInSegments {
		return 0
	}
	began := time.Now()
	err := g.dir.moveLog(g.ctx)
	if err == nil {
		g.dir.moveFault.Store(nil)
		g.Logger.Info("moved the log into segments")
		return 0
	}
	if g.ctx.Err() == nil {
		g.dir.moveFault.Store(&err)
	}
	return min(moveRestFactor*time.Since(began), maxMoveRest)
}

// A move takes a directory from entriesInBolt to entriesInSegments while Raft goes on using it.
//
// It copies the entries into segments, and the stable store into a new bolt file whose identity
// has the new layout. One rename then puts that file in the place of the old. Until the rename the
// old file has everything and nothing reads the copies, so after a crash the move starts again.
// Only the last entries, the stable store and the rename hold Raft up.
//
// The old file is replaced rather than emptied because bolt never shrinks, and writes its list
// of free pages with every change.
type move struct {
	from *storage
	fs   *files.System

	segments *raftlog.Log
	bolt     *raftbolt.BoltStore
	// copied is the last index that was copied, and deletions the storage's count before the first.
	copied    uint64
	deletions int64
}

func (d *Dir) moveLog(ctx context.Context) error {
	err := d.store.beforeWrite()
	if err != nil {
		return err
	}
	// The move starts by removing the directory, whose name earlier releases left to the operator.
	err = raftlog.CheckRemovable(filepath.Join(d.path, segmentsDir))
	if err != nil {
		return err
	}
	// This keeps the old file's blocks from being freed all at once.
	oldFile, err := os.OpenFile(filepath.Join(d.path, logFile), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	m := &move{from: d.store.storage, fs: d.fs, deletions: d.store.deletions.Load()}
	oldBolt := m.from.bolt
	err = m.begin(d)
	for behind := true; behind && err == nil; {
		behind, err = m.copySome()
		err = errors.Join(err, ctx.Err(), m.checkRoom())
	}
	if err == nil {
		err = m.commit()
	}
	if err != nil {
		return errors.Join(err, oldFile.Close(), m.discard())
	}

	// The move is done, whatever becomes of the old file. But until the rename is on disk a
	// crash could bring that file back, so it must stay whole.
	_ = oldBolt.Close()
	if m.from.finishMove() != nil {
		_ = oldFile.Close()
		return nil
	}
	_ = d.fs.Release(oldFile)
	return nil
}

func (m *move) path(name string) string { return filepath.Join(m.from.dir, name) }

// checkRoom stops the move before it fills the disk, which would fail Raft's appends.
func (m *move) checkRoom() error {
	free, err := m.fs.Free(m.from.dir)
	if err == nil && free < moveReserve {
		return fmt.Errorf("the disk has no room for a copy of the log and %d MiB more", moveReserve>>20)
	}
	return err
}

// discard removes the copies of this attempt, or of one that crashed.
func (m *move) discard() (err error) {
	if m.segments != nil {
		err = m.segments.Close()
	}
	if m.bolt != nil {
		err = errors.Join(err, m.bolt.Close())
	}
	return errors.Join(err, m.fs.Remove(m.path(segmentsDir)), m.fs.Remove(m.path(nextLogFile)))
}

func (m *move) begin(d *Dir) error {
	err := m.discard()
	if err != nil {
		return err
	}
	err = m.checkRoom()
	if err != nil {
		return err
	}
	m.segments, err = raftlog.Create(m.path(segmentsDir), m.fs, d.store.log)
	if err != nil {
		return err
	}
	err = m.fs.Do(files.Step{Op: files.Create, Path: m.path(nextLogFile)}, func() (err error) {
		m.bolt, err = openBolt(m.path(nextLogFile))
		return err
	})
	if err != nil {
		return err
	}
	id := d.identity
	id.Layout = entriesInSegments
	stored, err := json.Marshal(id)
	if err != nil {
		return err
	}
	return m.set(identityKey, stored)
}

func (m *move) set(key, value []byte) error {
	return m.fs.Do(files.Step{Op: files.Write, Path: m.path(nextLogFile)}, func() error { return m.bolt.Set(key, value) })
}

// copySome copies the next entries, and reports whether there are more.
func (m *move) copySome() (behind bool, _ error) {
	old := m.from.bolt
	first, err := old.FirstIndex()
	if err != nil {
		return false, err
	}
	last, err := old.LastIndex()
	if err != nil {
		return false, err
	}
	var batch []*raft.Log
	index := max(first, m.copied+1)
	for size := 0; index <= last && size < copyBytes; index++ {
		entry := new(raft.Log)
		err := old.GetLog(index, entry)
		if errors.Is(err, raft.ErrLogNotFound) {
			// A snapshot from the leader leaves a gap, and has all that came before it. The
			// segments drop that when they are given what follows.
			m.copied = m.endOfGap(index, last)
			return true, nil
		}
		if err != nil {
			return false, err
		}
		batch, size = append(batch, entry), size+len(entry.Data)+entryOverhead
	}
	m.copied = index - 1
	return m.copied < last, m.segments.StoreLogs(batch)
}

// endOfGap returns the last index of the gap that has from. It goes back from the log's last
// entry, since a gap can be far longer than the log.
func (m *move) endOfGap(from, last uint64) uint64 {
	for last > from && !errors.Is(m.from.bolt.GetLog(last, &raft.Log{}), raft.ErrLogNotFound) {
		last--
	}
	return last
}

// commit holds Raft up, completes the copies, and puts them in use.
func (m *move) commit() (err error) {
	s := m.from
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.deletions.Load() != m.deletions {
		return errCutMeanwhile
	}
	for behind := true; behind && err == nil; {
		behind, err = m.copySome()
	}
	if err == nil {
		err = m.copyStable()
	}
	if err == nil {
		// The new file is locked already, so the directory never is free.
		err = m.fs.Rename(m.path(nextLogFile), m.path(logFile))
	}
	if err != nil {
		return err
	}
	s.bolt, s.segments = m.bolt, m.segments

	// The rename cannot be taken back, and what is written from now on is lost unless it lasts.
	var synced atomic.Bool
	s.finishMove = func() error {
		if synced.Load() {
			return nil
		}
		err := m.fs.SyncDir(s.dir)
		if err == nil {
			synced.Store(true)
		}
		return err
	}
	return nil
}

func (m *move) copyStable() error {
	for _, key := range stableKeys {
		value, err := m.from.bolt.Get(key)
		if errors.Is(err, raftbolt.ErrKeyNotFound) {
			continue
		}
		if err == nil {
			err = m.set(key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
