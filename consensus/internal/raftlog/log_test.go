package raftlog

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

// smallSegment holds a handful of the entries here.
const smallSegment = 8 << 10

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLog(t *testing.T, before func(files.Step) error) (l *Log, dir string) {
	dir = filepath.Join(t.TempDir(), "log")
	l, err := create(dir, smallSegment, &files.System{Before: before}, quiet)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l, dir
}

func entryOf(index uint64, size int) *raft.Log {
	return &raft.Log{Index: index, Term: 1, Data: bytes.Repeat([]byte{byte(index%200 + 1)}, size)}
}

// grow appends entries of a kilobyte, one at a time. In a bubble, the upkeep keeps up with it.
func grow(t *testing.T, l *Log, entries int) {
	t.Helper()
	for range entries {
		last, err := l.LastIndex()
		must(t, err)
		must(t, l.StoreLog(entryOf(last+1, 1000)))
		synctest.Wait()
	}
}

func wantEntries(t *testing.T, l *Log, first, last uint64) {
	t.Helper()
	gotFirst, _ := l.FirstIndex()
	gotLast, _ := l.LastIndex()
	if gotFirst != first || gotLast != last {
		t.Fatalf("the log has %d to %d, want %d to %d", gotFirst, gotLast, first, last)
	}
	for index := first - 1; index <= last+1; index++ {
		var entry raft.Log
		err := l.GetLog(index, &entry)
		if index < first || index > last {
			if !errors.Is(err, raft.ErrLogNotFound) {
				t.Fatalf("entry %d is not in the log, yet gives %v", index, err)
			}
			continue
		}
		if err != nil || entry.Index != index || !bytes.Equal(entry.Data, entryOf(index, len(entry.Data)).Data) {
			t.Fatalf("entry %d reads as %d: %v", index, entry.Index, err)
		}
	}
}

func segmentsIn(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*.wal"))
	must(t, err)
	return paths
}

func TestAnAppendIsOneWriteAndOneSync(t *testing.T) {
	var steps []files.Op
	l, dir := newLog(t, nil)
	l.shelf.stopUpkeep() // From here on, every step is the caller's.
	for index := range uint64(100) {
		l.shelf.fs.Before = nil
		must(t, l.shelf.tidy(t.Context()))
		steps, l.shelf.fs.Before = nil, func(s files.Step) error {
			steps = append(steps, s.Op)
			return nil
		}
		must(t, l.StoreLogs([]*raft.Log{entryOf(2*index+1, 500), entryOf(2*index+2, 500)}))
		if !slices.Equal(steps, []files.Op{files.Write, files.Sync}) {
			t.Fatalf("append %d took %v", index, steps)
		}
	}
	// So that sync has no new length to record either.
	paths := segmentsIn(t, dir)
	for _, path := range paths {
		info, err := os.Stat(path)
		must(t, err)
		if info.Size() != smallSegment {
			t.Errorf("%s grew to %d bytes", path, info.Size())
		}
	}
	if len(paths) < 10 {
		t.Errorf("the appends went to only %d segments", len(paths))
	}
}

func TestCuttingTheLogHoldsNoAppendUp(t *testing.T) {
	for _, slow := range []files.Op{files.Create, files.Rename, files.Remove} {
		t.Run(fmt.Sprint("a slow ", slow), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var stalling atomic.Bool
				var stalled atomic.Int64
				resume := make(chan struct{})
				l, dir := newLog(t, func(s files.Step) error {
					if s.Op == slow && stalling.Load() {
						stalled.Add(1)
						<-resume
					}
					return nil
				})
				grow(t, l, 70)
				large := len(segmentsIn(t, dir))

				// Should any of these calls wait for the step, it never returns.
				stalling.Store(true)
				must(t, l.DeleteRange(1, 65))
				grow(t, l, 20)
				wantEntries(t, l, 66, 90)
				if stalled.Load() != 1 {
					t.Fatalf("%d steps are stalled", stalled.Load())
				}

				close(resume)
				grow(t, l, 1)
				if left := len(segmentsIn(t, dir)); large < 10 || left > 6 {
					t.Errorf("%d of %d segments are left", left, large)
				}
			})
		})
	}
}

func TestASpareIsMadeBetweenRemovals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		allowed := make(chan struct{})
		l, _ := newLog(t, func(s files.Step) error {
			if s.Op == files.Remove {
				<-allowed
			}
			return nil
		})
		defer close(allowed)
		grow(t, l, 40)
		must(t, l.DeleteRange(1, 35))
		for l.shelf.manifest().Spare {
			grow(t, l, 1)
		}
		allowed <- struct{}{}
		synctest.Wait()
		if !l.shelf.manifest().Spare {
			t.Error("the next spare waits for all the garbage to go")
		}
	})
}

func TestDiskUseStaysFlat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, dir := newLog(t, nil)
		for round := range uint64(4) {
			grow(t, l, 30)
			must(t, l.DeleteRange(0, 30*round+25))
			synctest.Wait()
			if paths := segmentsIn(t, dir); len(paths) > 3 {
				t.Fatalf("in round %d, five entries take %d segments", round, len(paths))
			}
		}
	})
}

func TestWithoutRoomForASpareTheTailGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var full atomic.Bool
		l, dir := newLog(t, func(s files.Step) error {
			if s.Op == files.Create && full.Load() {
				return syscall.ENOSPC
			}
			return nil
		})
		synctest.Wait()
		full.Store(true)
		grow(t, l, 40)
		before := len(segmentsIn(t, dir))
		if !errors.Is(l.UpkeepFault(), syscall.ENOSPC) {
			t.Errorf("without room, the fault is %v", l.UpkeepFault())
		}

		full.Store(false)
		time.Sleep(retryAfter)
		grow(t, l, 2)
		wantEntries(t, l, 1, 42)
		must(t, l.UpkeepFault())
		if after := len(segmentsIn(t, dir)); before != 2 || after <= before {
			t.Errorf("there were %d segments without room, and are %d with it", before, after)
		}
	})
}

func TestEntriesAfterAGapReplaceTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newLog(t, nil)
		grow(t, l, 20)
		must(t, l.StoreLog(entryOf(100, 10)))
		wantEntries(t, l, 100, 100)
	})
}

func TestReadersGoOnBesideAppendsAndCuts(t *testing.T) {
	l, _ := newLog(t, nil)
	var readers sync.WaitGroup
	defer readers.Wait()
	var done atomic.Bool
	defer done.Store(true)
	readers.Go(func() {
		for !done.Load() {
			var entry raft.Log
			first, _ := l.FirstIndex()
			err := l.GetLog(first, &entry)
			if err == nil && entry.Index != first || err != nil && !errors.Is(err, raft.ErrLogNotFound) {
				t.Errorf("entry %d reads as %d: %v", first, entry.Index, err)
				return
			}
		}
	})
	for index := uint64(1); index <= 150; index++ {
		must(t, l.StoreLog(entryOf(index, 1000)))
		if index%10 == 0 {
			readers.Go(func() {
				err := l.DeleteRange(0, index-5)
				if err != nil {
					t.Error(err)
				}
			})
		}
	}
	done.Store(true)
	readers.Wait()
	wantEntries(t, l, 146, 150)
}
