package consensus

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

var quiet = slog.New(slog.DiscardHandler)

// alone runs a group of one, without its background work.
func alone(t *testing.T, path string) (*Group, func(), error) { return aloneOn(t, path, nil) }

func aloneOn(t *testing.T, path string, disk Disk) (*Group, func(), error) {
	dir, err := OpenDir(path, "test", disk, quiet)
	if err != nil {
		return nil, nil, err
	}
	began := time.Now()
	g, err := Start(dir, Config{
		Logger: quiet, Fail: func(err error) { t.Error(err) }, Candidates: func() []Candidate { return nil }, RemoveAfter: time.Hour,
		Now: func() (bucket.Instant, time.Duration) { return bucket.At(time.Now()), time.Since(began) },
	})
	if err != nil {
		dir.Close()
		return nil, nil, err
	}
	return g, func() { must(t, g.Close()); must(t, dir.Close()) }, nil
}

func lead(t *testing.T, path string) (*Group, func()) { return leadOn(t, path, nil) }

func leadOn(t *testing.T, path string, disk Disk) (*Group, func()) {
	g, stop, err := aloneOn(t, path, disk)
	must(t, err)
	if !g.Joined() {
		must(t, g.Found([]state.MemberID{g.self}))
	}
	g.Run()
	eventually(t, "a leader", func() bool { return g.leads() != 0 && g.Machine().View().Cluster != "" })
	return g, stop
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

func setPolicy(t *testing.T, g *Group, source string) {
	_, err := g.Append(t.Context(), state.Command{Policy: &state.SetPolicy{Source: []byte(source), Over: g.Machine().View().Policies.Number}}.Proposal())
	must(t, err)
}

func TestAReplicaStartsWhereItWasWithoutALeader(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	g, stop := lead(t, path)
	setPolicy(t, g, `limits: [{name: kept, rate: 1/s}]`)
	first := g.dir.Process()
	stop()

	g, stop, err := alone(t, path)
	must(t, err)
	defer stop()
	if p := g.Machine().View().Policies.Current; p == nil || p.Named("kept") == nil {
		t.Error("the policy is not there at the start")
	}
	if second := g.dir.Process(); second.ID != first.ID || second.Incarnation != first.Incarnation+1 {
		t.Errorf("%v came after %v", second, first)
	}
}

func TestTheLogStaysBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for two snapshots")
	}
	t.Parallel()
	g, stop := lead(t, t.TempDir())
	defer stop()
	const size = 24 << 10
	for range 2 {
		for logged := 0; logged < minLogBytes; logged += size {
			must(t, logBallast(t, g, size))
		}
		eventually(t, "the log to be cut", func() bool { return g.fsm.logged.Load() < minLogBytes })
		first, _ := g.dir.store.FirstIndex()
		if kept := g.raft.LastIndex() - first; kept > trailingEntries+100 {
			t.Fatalf("the log keeps %d entries", kept)
		}
	}
}

func TestASnapshotIsMissedBesideAnEmptyLog(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	g, stop := lead(t, path)
	stop()
	// A node that crashed in its first second has noted nothing.
	dir, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	must(t, errors.Join(dir.store.SetUint64(appliedKey, 0), dir.Close()))

	_, err = Recover(path, g.Machine().View().At, quiet)
	must(t, err)
	must(t, os.RemoveAll(filepath.Join(path, snapshotsDir)))
	if _, err := OpenDir(path, "test", nil, quiet); err == nil || !strings.Contains(err.Error(), "the snapshot that raft.db follows is missing") {
		t.Error(err)
	}
}

func TestALockedDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	dir, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	defer dir.Close()
	if _, err := OpenDir(path, "test", nil, quiet); err == nil || !strings.Contains(err.Error(), "locked by another process") {
		t.Error(err)
	}
}

func TestRecoveryMakesANewClusterWithTheOldState(t *testing.T) {
	t.Parallel()
	t.Run("at level 1", func(t *testing.T) { recoverAfter(t, func(*testing.T, *Group) {}) })
	t.Run("at level 2", func(t *testing.T) { recoverAfter(t, raise) })
}

func recoverAfter(t *testing.T, prepare func(*testing.T, *Group)) {
	t.Parallel()
	path := t.TempDir()
	g, stop := lead(t, path)
	prepare(t, g)
	setPolicy(t, g, `limits: [{name: kept, rate: 1/s}]`)
	before := g.Machine().View()
	stop()

	_, err := Recover(path, bucket.At(time.Now()), quiet)
	must(t, err)
	g, stop = lead(t, path)
	defer stop()
	if v := g.Machine().View(); v.Cluster == before.Cluster || !bytes.Equal(v.Key, before.Key) || v.Policies.Current.Named("kept") == nil {
		t.Errorf("%+v came of %+v", v.Founding, before.Founding)
	}
	setPolicy(t, g, `limits: [{name: next, rate: 1/s}]`)
	if g.Machine().View().Policies.Number != 2 {
		t.Error("the recovered region takes no change")
	}
}
