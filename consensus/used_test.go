package consensus

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/state"
)

func TestAnySignOfUseKeepsADirectoryFromPassingForNew(t *testing.T) {
	t.Parallel()
	used := usedDirectory(t, entriesInSegments)
	for _, note := range []string{"cluster", "leases", "policy-file", nextLogFile} {
		must(t, os.WriteFile(filepath.Join(used, note), nil, 0o600))
	}
	for _, pattern := range signsOfUse {
		for _, emptyLog := range []bool{false, true} {
			path := t.TempDir()
			signs, _ := filepath.Glob(filepath.Join(used, pattern))
			if len(signs) == 0 {
				t.Fatalf("a used directory has no %s", pattern)
			}
			sign := filepath.Join(path, strings.TrimPrefix(signs[0], used))
			must(t, os.MkdirAll(filepath.Dir(sign), 0o700))
			must(t, os.Link(signs[0], sign))
			if emptyLog {
				must(t, os.WriteFile(filepath.Join(path, logFile), nil, 0o600))
			}
			wantRefused(t, path, "raft.db is missing or empty")
		}
	}

	for _, name := range []string{logFile, markFile} {
		must(t, os.Remove(filepath.Join(used, name)))
	}
	wantRefused(t, used, "raft.db is missing or empty", "returns every quota", "varco snapshot restore")

	path := t.TempDir()
	must(t, os.Mkdir(filepath.Join(path, snapshotsDir), 0o700))
	wantRefused(t, path, "though snapshots shows")
}

func wantRefused(t *testing.T, path string, phrases ...string) {
	t.Helper()
	before := hashes(t, path)
	dir, err := OpenDir(path, "test", nil, quiet)
	if err == nil {
		must(t, dir.Close())
		t.Fatalf("it opens with %v", before)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q in it", err, phrase)
		}
	}
	if !maps.Equal(hashes(t, path), before) {
		t.Error("the refusal changed the directory")
	}
}

func TestWhatAFirstStartOrAnOperatorLeftIsNoSignOfUse(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	// This is a first start, up to where it would store its identity.
	found, err := readDir(path, committedEntries, quiet)
	must(t, err)
	dir, err := takeDir(path, found, nil, quiet)
	must(t, err)
	must(t, dir.Close())
	for _, name := range []string{"lost+found", segmentsDir} {
		must(t, os.Mkdir(filepath.Join(path, name), 0o700))
	}
	must(t, os.WriteFile(filepath.Join(path, segmentsDir, "varco.log"), nil, 0o600))

	dir, err = OpenDir(path, "test", nil, quiet)
	must(t, err)
	must(t, dir.Close())
}

func TestALogThatEndsEarlyIsNotBlamedOnASnapshot(t *testing.T) {
	t.Parallel()
	path, older := t.TempDir(), t.TempDir()
	dir := unmoved(t, path)
	must(t, dir.moveLog(t.Context()))
	must(t, dir.Close())
	must(t, os.CopyFS(older, os.DirFS(filepath.Join(path, segmentsDir))))
	appendEntry(raft.LogNoop, nil, true)(t, path)

	must(t, os.RemoveAll(filepath.Join(path, segmentsDir)))
	must(t, os.CopyFS(filepath.Join(path, segmentsDir), os.DirFS(older)))
	wantRefused(t, path, "the log ends at entry 5, but had entry 6", "an older copy")
}

func TestAMoveIsAFaultOnlyWhileItFails(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for two attempts")
	}
	t.Parallel()
	path := t.TempDir()
	theirs := filepath.Join(path, segmentsDir)
	must(t, os.WriteFile(theirs, nil, 0o600))
	g, stop := lead(t, path)
	defer stop()
	must(t, g.dir.MoveFault())

	_, err := g.Append(t.Context(), state.Command{Raise: &state.Raise{To: state.Level2}}.Proposal())
	must(t, err)
	eventually(t, "the fault", func() bool { return g.dir.MoveFault() != nil })
	must(t, os.Remove(theirs))
	eventually(t, "its end", func() bool { return g.dir.MoveFault() == nil })
	if g.dir.store.layout() != entriesInSegments {
		t.Error("the fault ended without a move")
	}
}
