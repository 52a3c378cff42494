package consensus

import (
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/internal/files"
	"github.com/varco-limiter/varco/consensus/internal/raftlog"
	"github.com/varco-limiter/varco/consensus/state"
)

// logBallast commits a piece of an upload that nobody began, which changes nothing and takes its room
// in the log all the same.
func logBallast(t *testing.T, g *Group, size int) error {
	piece := &state.Upload{ID: "nobody's", Piece: 1, Data: make([]byte, base64.StdEncoding.DecodedLen(size))}
	result, err := g.Append(t.Context(), state.Command{Upload: piece}.Proposal())
	if err == nil && result.Index == 0 {
		t.Fatalf("the ballast did not reach the log: %s", result.Refusal)
	}
	return err
}

// A restore goes through the log in large pieces, which a snapshot then replaces.
func TestACommitAfterALargeRestoreWritesAsMuchAsBefore(t *testing.T) {
	t.Parallel()
	const commitBytes, pieces = 21 << 10, 12
	var logged atomic.Int64
	watched := func() *Dir {
		dir, err := OpenDir(t.TempDir(), "test", nil, quiet)
		must(t, err)
		t.Cleanup(func() { dir.Close() })
		dir.fs.Before = func(s files.Step) error {
			if counts(s) && strings.HasSuffix(s.Path, ".wal") && s.Bytes > 100 {
				logged.Add(s.Bytes)
			}
			return nil
		}
		return dir
	}
	store := func(dir *Dir, size int) uint64 {
		last, err := dir.store.LastIndex()
		must(t, err)
		must(t, dir.store.StoreLog(filler(last+1, size)))
		return last + 1
	}
	// commit returns the bytes of an append, and of the pages that bolt writes to note it as applied.
	commit := func(dir *Dir) int64 {
		before := dir.store.bolt.Stats()
		logged.Store(0)
		must(t, dir.noteApplied(state.Index(store(dir, commitBytes))))
		after := dir.store.bolt.Stats()
		return logged.Load() + after.TxStats.GetPageAlloc() - before.TxStats.GetPageAlloc()
	}
	restore := func(dir *Dir) {
		for range pieces {
			store(dir, 1<<20)
		}
		must(t, dir.store.DeleteRange(1, store(dir, 1)-1))
	}

	dir := watched()
	must(t, dir.moveLog(t.Context()))
	before := commit(dir)
	restore(dir)
	if after := commit(dir); after != before || before < commitBytes || before > commitBytes+3*int64(os.Getpagesize()) {
		t.Errorf("a commit of %d bytes wrote %d before, and %d after", commitBytes, before, after)
	}

	// Nor do the free pages of a restore at level 1 outlast the move.
	dir = watched()
	restore(dir)
	inBolt := commit(dir)
	must(t, dir.moveLog(t.Context()))
	if after := commit(dir); after != before {
		t.Errorf("after a move it wrote %d, want %d", after, before)
	}
	t.Logf("a commit of %d bytes writes %d, and in bolt after the restore %d", commitBytes, before, inBolt)
}

func TestCommitsGoOnWhileTheLogIsCutBehindASnapshot(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a move and for a snapshot")
	}
	t.Parallel()
	path := t.TempDir()
	g, stop := lead(t, path)
	defer stop()
	var stalled atomic.Bool
	resumed := make(chan struct{})
	resume := sync.OnceFunc(func() { close(resumed) })
	defer resume()
	g.dir.fs.Before = func(s files.Step) error {
		if s.Op == files.Remove && strings.HasSuffix(s.Path, ".wal") {
			stalled.Store(true)
			<-resumed
		}
		return nil
	}
	raise(t, g)
	commit := func(bytes int) {
		const size = 8 << 10
		for range bytes / size {
			must(t, logBallast(t, g, size))
		}
	}
	commit(minLogBytes)
	eventually(t, "the first segment's removal to begin", stalled.Load)
	commit(2 * raftlog.SegmentBytes)

	resume()
	eventually(t, "the segments to go", func() bool {
		left, _ := filepath.Glob(filepath.Join(path, segmentsDir, "*.wal"))
		return len(left) <= 8
	})
}

func TestNotingWhatWasAppliedSharesNoFileWithAppends(t *testing.T) {
	t.Parallel()
	dir := unmoved(t, t.TempDir())
	defer dir.Close()
	must(t, dir.moveLog(t.Context()))
	// This is a write to the stable store that lasts until the append is over.
	must(t, dir.store.change(func() error {
		before := dir.store.bolt.Stats()
		err := dir.store.StoreLog(filler(fillers+1, 100))
		if after := dir.store.bolt.Stats(); after.TxStats.GetWrite() != before.TxStats.GetWrite() {
			t.Error("the append wrote to bolt")
		}
		return err
	}))
}

func TestAnOldSnapshotIsFreedInStepsThatNobodyWaitsFor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere a file is freed all at once")
	}
	t.Parallel()
	const size = 3*files.ReleaseBytes + 1
	path := t.TempDir()
	dir, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	defer dir.Close()
	var steps atomic.Int64
	var written sync.Mutex
	dir.fs.Before = func(s files.Step) error {
		written.Lock()
		defer written.Unlock()
		if s.Op == files.Truncate {
			steps.Add(1)
		}
		return nil
	}
	// write returns the steps in which the snapshot before was freed. None can happen until it is written.
	var index uint64
	write := func() (id string, _ int64) {
		index++
		written.Lock()
		sink, err := dir.snapshots.Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{}, 1, nil)
		if err == nil {
			_, err = sink.Write(make([]byte, size))
		}
		if err == nil {
			err = sink.Close()
		}
		written.Unlock()
		must(t, err)
		dir.snapshots.releasing.Wait()
		return sink.ID(), steps.Swap(0)
	}
	write()
	id, took := write()
	if took != 3 {
		t.Errorf("it was freed in %d steps", took)
	}

	_, sending, err := dir.snapshots.Open(id)
	must(t, err)
	id, _ = write()
	sent, err := io.Copy(io.Discard, sending)
	if err != nil || sent != size {
		t.Errorf("a follower that was being sent it got %d bytes: %v", sent, err)
	}
	must(t, sending.Close())

	link := filepath.Join(path, "an operator's copy")
	must(t, os.Link(filepath.Join(path, snapshotsDir, id, stateFile), link))
	write()
	if info, err := os.Stat(link); err != nil || info.Size() != size {
		t.Errorf("a hard link to it was cut short: %v", err)
	}
}
