package consensus

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/varco-limiter/varco/consensus/internal/files"
	"github.com/varco-limiter/varco/consensus/state"
)

// raise lifts a group of one to level 2, and waits for what that sets off.
func raise(t *testing.T, g *Group) {
	_, err := g.Append(t.Context(), state.Command{Raise: &state.Raise{To: state.Level2}}.Proposal())
	must(t, err)
	eventually(t, "the log to move", func() bool { return g.dir.store.layout() == entriesInSegments })
}

func filler(index uint64, size int) *raft.Log {
	return &raft.Log{Index: index, Term: 7, Type: raft.LogNoop, Data: bytes.Repeat([]byte{byte(index)}, size)}
}

// fillers is how many entries unmoved has. They take more than one append to copy.
const fillers = 5

// unmoved opens a new directory, with a vote and some entries in bolt.
func unmoved(t *testing.T, path string) *Dir {
	dir, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	must(t, dir.store.SetUint64([]byte("CurrentTerm"), 7))
	must(t, dir.store.Set([]byte("LastVoteCand"), []byte("somebody")))
	for index := range uint64(fillers) {
		must(t, dir.store.StoreLog(filler(index+1, copyBytes/4)))
	}
	return dir
}

func wantFillers(t *testing.T, log raft.LogStore, stable raft.StableStore, first, last uint64) {
	t.Helper()
	for index := first; index <= last; index++ {
		var entry raft.Log
		err := log.GetLog(index, &entry)
		if err != nil || entry.Term != 7 || len(entry.Data) == 0 || !bytes.Equal(entry.Data, filler(index, len(entry.Data)).Data) {
			t.Fatalf("entry %d of %d is not as it was stored: %v", index, last, err)
		}
	}
	term, _ := stable.GetUint64([]byte("CurrentTerm"))
	vote, _ := stable.Get([]byte("LastVoteCand"))
	if term != 7 || string(vote) != "somebody" {
		t.Fatalf("the term is %d, and the vote went to %q", term, vote)
	}
}

// counts reports whether a step is worth a run of its own, which most of those that zero a segment are not.
func counts(s files.Step) bool { return s.Op != files.Write || s.Bytes != 16<<10 }

func TestTheLogMovesOnlyAtLevel2AndWithoutARestart(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	g, stop := lead(t, path)
	setPolicy(t, g, `limits: [{name: before, rate: 1/s}]`)
	g.moveLog()
	_, err := os.Stat(filepath.Join(path, segmentsDir))
	if !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("at level 1 there are segments: %v", err)
	}

	raise(t, g)
	_, err = OpenDir(path, "test", nil, quiet)
	if err == nil || !strings.Contains(err.Error(), "locked by another process") {
		t.Errorf("after the move, a second start gives %v", err)
	}
	setPolicy(t, g, `limits: [{name: after, rate: 1/s}]`)
	first := g.dir.Process()
	stop()

	g, stop, err = alone(t, path)
	must(t, err)
	defer stop()
	if p := g.Machine().View().Policies; p.Number != 2 || p.Current.Named("after") == nil || g.self != first.ID {
		t.Errorf("%v starts as %v, with revision %d", first, g.dir.Process(), p.Number)
	}
}

// Earlier releases left the name free, and an operator may well have kept the node's output there.
func TestAMoveRemovesNobodyElsesFiles(t *testing.T) {
	t.Parallel()
	for _, name := range []string{segmentsDir, filepath.Join(segmentsDir, "varco.log"), filepath.Join(segmentsDir, "1.wal.gz")} {
		path := t.TempDir()
		dir, theirs := unmoved(t, path), filepath.Join(path, name)
		must(t, os.MkdirAll(filepath.Dir(theirs), 0o700))
		must(t, os.WriteFile(theirs, []byte("kept"), 0o600))

		err := dir.moveLog(t.Context())
		if err == nil || !strings.Contains(err.Error(), theirs) {
			t.Errorf("with %s in its way, the move gives %v", name, err)
		}
		text, _ := os.ReadFile(theirs)
		if string(text) != "kept" {
			t.Fatalf("%s is gone", name)
		}

		must(t, os.Remove(theirs))
		must(t, dir.moveLog(t.Context()))
		wantFillers(t, dir.store, dir.store, 1, fillers)
		must(t, dir.Close())
	}
}

// Raft keeps the names of its keys private. This fails if a new version has others.
func TestAMoveKeepsAllOfTheStableStore(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	_, stop := lead(t, path)
	stop()
	read := func() map[string]string {
		db, err := bbolt.Open(filepath.Join(path, logFile), 0, &bbolt.Options{ReadOnly: true})
		must(t, err)
		defer db.Close()
		all := map[string]string{}
		must(t, db.View(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte("conf")).ForEach(func(key, value []byte) error {
				all[string(key)] = string(value)
				return nil
			})
		}))
		delete(all, string(identityKey))
		return all
	}
	before := read()
	moveLog(t, path)
	if after := read(); len(before) != len(stableKeys) || !maps.Equal(before, after) {
		t.Errorf("%q became %q", before, after)
	}
}

// moveLog is an edit.
func moveLog(t *testing.T, path string) {
	dir, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	must(t, errors.Join(dir.moveLog(t.Context()), dir.Close()))
}

const childVariable = "VARCO_TEST_CHILD"

// child returns a command that runs the calling test again, with childVariable set.
func child(t *testing.T, setting string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env = append(os.Environ(), childVariable+"="+setting)
	return cmd
}

// moveUntilKilled prints each index that it has stored, while the log moves.
func moveUntilKilled(t *testing.T, path string, fatalStep int64) {
	dir, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	var steps atomic.Int64
	dir.fs.Before = func(s files.Step) error {
		if counts(s) && steps.Add(1) >= fatalStep {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		return nil
	}
	var moved atomic.Bool
	go func() { moved.Store(dir.moveLog(t.Context()) == nil) }()
	for index, more := uint64(fillers+1), 3; more > 0; index++ {
		must(t, dir.store.StoreLog(filler(index, 100)))
		fmt.Println(index)
		if moved.Load() {
			more--
		}
	}
	os.Exit(0)
}

func TestAMoveSurvivesAKillAtEveryStep(t *testing.T) {
	if step, path, isChild := strings.Cut(os.Getenv(childVariable), " "); isChild {
		fatalStep, err := strconv.ParseInt(step, 10, 64)
		must(t, err)
		moveUntilKilled(t, path, fatalStep)
	}
	if testing.Short() {
		t.Skip("it starts a process for each step")
	}
	t.Parallel()
	sound := t.TempDir()
	dir := unmoved(t, sound)
	must(t, dir.Close())

	left := map[layout]int{}
	for step, killed := 1, true; killed; step++ {
		path := filepath.Join(t.TempDir(), "data")
		must(t, os.CopyFS(path, os.DirFS(sound)))
		cmd := child(t, fmt.Sprint(step, " ", path))
		out, err := cmd.Output()
		killed = err != nil
		if killed && cmd.ProcessState.Exited() {
			t.Fatalf("step %d: %v: %s", step, err, out)
		}
		stored := uint64(fillers + bytes.Count(out, []byte("\n")))

		// The first release reads only this file. It must find all there, or a layout that it refuses.
		bolt, err := raftbolt.New(raftbolt.Options{Path: filepath.Join(path, logFile), BoltOptions: &bbolt.Options{ReadOnly: true}})
		must(t, err)
		id, err := identityOf(bolt)
		must(t, err)
		if id.Layout == entriesInBolt {
			wantFillers(t, bolt, bolt, 1, stored)
		}
		must(t, bolt.Close())
		left[id.Layout]++

		// This version goes on in either layout, and finishes the move.
		for range 2 {
			again, err := OpenDir(path, "test", nil, quiet)
			must(t, err)
			wantFillers(t, again.store, again.store, 1, stored)
			if again.Process().ID != dir.Process().ID {
				t.Fatalf("step %d: %v came back as %v", step, dir.Process(), again.Process())
			}
			stored, _ = again.store.LastIndex()
			stored++
			must(t, again.store.StoreLog(filler(stored, 100)))
			if again.store.layout() == entriesInBolt {
				must(t, again.moveLog(t.Context()))
			}
			must(t, again.Close())
		}
		must(t, os.RemoveAll(path))
	}
	if left[entriesInBolt] < 20 || left[entriesInSegments] < 2 {
		t.Errorf("the kills left these layouts: %v", left)
	}
	t.Log("the kills left these layouts:", left)
}

func TestAMoveThatFailsAtAnyStepLosesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves a log once for each step")
	}
	t.Parallel()
	for step, reached := int64(1), true; reached; step++ {
		path := t.TempDir()
		dir := unmoved(t, path)
		var steps atomic.Int64
		dir.fs.Before = func(s files.Step) error {
			if counts(s) && steps.Add(1) == step {
				return syscall.ENOSPC
			}
			return nil
		}
		err := dir.moveLog(t.Context())
		reached = steps.Swap(step) >= step
		must(t, dir.store.StoreLog(filler(fillers+1, 100)))
		if err != nil {
			// What it had copied would take up the room that the old log needs.
			_, gone := os.Stat(filepath.Join(path, segmentsDir))
			if !errors.Is(gone, fs.ErrNotExist) {
				t.Errorf("step %d failed, and left segments: %v", step, err)
			}
			must(t, dir.moveLog(t.Context()))
		}
		must(t, dir.Close())

		dir, err = OpenDir(path, "test", nil, quiet)
		must(t, err)
		wantFillers(t, dir.store.segments, dir.store, 1, fillers+1)
		must(t, errors.Join(dir.Close(), os.RemoveAll(path)))
	}
}

func TestNothingIsWrittenUntilTheRenameIsOnDisk(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	dir := unmoved(t, path)
	defer dir.Close()
	var failing atomic.Bool
	dir.fs.Before = func(s files.Step) error {
		if s.Op == files.Rename && s.Path == filepath.Join(path, logFile) {
			failing.Store(true)
		}
		if s.Op == files.Sync && s.Path == path && failing.Load() {
			return syscall.EIO
		}
		return nil
	}
	must(t, dir.moveLog(t.Context()))
	if dir.store.StoreLog(filler(fillers+1, 100)) == nil {
		t.Error("an entry went to segments that a loss of power would orphan")
	}
	failing.Store(false)
	must(t, dir.store.StoreLog(filler(fillers+1, 100)))
}

func TestEntriesThatAreReplacedDuringAMoveDoNotComeBack(t *testing.T) {
	t.Parallel()
	dir := unmoved(t, t.TempDir())
	defer dir.Close()
	var replaced atomic.Bool
	dir.fs.Before = func(s files.Step) error {
		if s.Bytes < copyBytes || replaced.Swap(true) {
			return nil
		}
		return errors.Join(dir.store.DeleteRange(2, fillers), dir.store.StoreLog(&raft.Log{Index: 2, Term: 8}))
	}
	if err := dir.moveLog(t.Context()); !errors.Is(err, errCutMeanwhile) {
		t.Fatalf("the first attempt gave %v", err)
	}
	must(t, dir.moveLog(t.Context()))
	var entry raft.Log
	must(t, dir.store.GetLog(2, &entry))
	if last, _ := dir.store.LastIndex(); last != 2 || entry.Term != 8 {
		t.Errorf("the log ends at %d, and entry 2 is of term %d", last, entry.Term)
	}
}

func TestAMoveKeepsWhatFollowsAGap(t *testing.T) {
	t.Parallel()
	dir := unmoved(t, t.TempDir())
	defer dir.Close()
	// The gap is as wide as if the member had been away for years.
	const next = 1 << 40
	must(t, dir.store.StoreLogs([]*raft.Log{filler(next, 100), filler(next+1, 100)}))
	must(t, dir.moveLog(t.Context()))
	wantFillers(t, dir.store, dir.store, next, next+1)
	if first, _ := dir.store.FirstIndex(); first != next {
		t.Errorf("the log starts at %d", first)
	}
}
