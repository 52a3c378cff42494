package consensus

import (
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/state"
)

// entryOverhead is about what the log's store adds to each entry.
const entryOverhead = 256

// fsm fits a state.Machine to Raft.
type fsm struct {
	machine *state.Machine
	store   *store
	// fail is told when the replica can no longer follow the log.
	fail func(error)
	log  *slog.Logger
	// unmatched keeps a busy bucket from filling the output with the same error.
	unmatched sync.Once
	// logged is the bytes of log since the last snapshot.
	logged atomic.Int64
}

type applied struct {
	result state.Result
	err    error
}

func (f *fsm) Apply(entry *raft.Log) any {
	f.logged.Add(int64(len(entry.Data)) + entryOverhead)
	result, err := f.machine.Apply(state.Index(entry.Index), entry.Data)
	if err != nil {
		f.fail(err)
	}
	if result.Refusal == state.Unmatched {
		// The replica goes on. If the defect is the owner's, all of them would stop here, at every start.
		f.unmatched.Do(func() {
			f.log.Error("a delta did not fit its record, which is a defect; unless every node says so, "+
				"this one's replica is out of date: stop it, move its data directory away, and start it again", "entry", entry.Index)
		})
	}
	return applied{result, err}
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	taken, err := f.machine.Snapshot()
	return snapshot{taken, f.store}, err
}

func (f *fsm) Restore(from io.ReadCloser) error {
	err := f.machine.Restore(from)
	if errors.Is(err, state.ErrNewerFormat) {
		f.fail(err)
	}
	return err
}

type snapshot struct {
	*state.Snapshot
	store *store
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	err := s.store.beforeWrite()
	if err == nil {
		err = s.Write(sink)
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
