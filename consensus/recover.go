package consensus

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// Recovery is what Recover found.
type Recovery struct {
	Region string
	Self   state.MemberID
	// Before is the region as this member last knew it.
	Before  *state.View
	Records int
}

// Recover makes a stopped member a whole region by itself, with all that its log
// has. Every partition is charged a loss. The cluster gets a new identity, so the
// old majority, should it come back, cannot mix with it.
func Recover(path string, now bucket.Instant, log *slog.Logger) (Recovery, error) {
	if _, err := os.Stat(filepath.Join(path, logFile)); err != nil {
		return Recovery{}, fmt.Errorf("%s is not the data directory of a node: %w", path, err)
	}
	// An entry that was never committed is as good as one that was: its records
	// only add use, and its term ends here.
	found, err := readDir(path, allEntries, log)
	if err != nil {
		return Recovery{}, err
	}
	machine, self := found.machine, found.identity.ID
	recovery := Recovery{Region: found.identity.Region, Self: self, Before: machine.View(), Records: machine.Records()}
	if recovery.Before.Cluster == "" {
		return Recovery{}, errors.New("this node never joined a region, so it has nothing to recover")
	}
	dir, err := takeDir(path, found, nil, log)
	if err != nil {
		return Recovery{}, err
	}
	defer dir.Close()
	machine.Secede(newID(), now)

	// Raft replays the snapshot and log once more. The machine skips all of that,
	// and its snapshot then replaces them.
	_, nowhere := raft.NewInmemTransport(raft.ServerAddress(self))
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(self), Address: raft.ServerAddress(self)}}}
	err = raft.RecoverCluster(raftConfig(self, log), seceded{&fsm{machine: machine, store: dir.store, fail: func(error) {}, log: log}},
		dir.store, dir.store, dir.snapshots, nowhere, alone)
	if err == nil {
		err = dir.noteApplied(machine.Applied())
	}
	if err != nil {
		return Recovery{}, fmt.Errorf("cannot recover %s: %w", path, err)
	}
	return recovery, nil
}

type seceded struct{ *fsm }

func (seceded) Restore(io.ReadCloser) error { return nil }
