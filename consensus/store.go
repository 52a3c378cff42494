package consensus

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
)

// store is the log and the stable store, able to live through a full disk.
type store struct {
	*raftbolt.BoltStore
	disk  Disk
	log   *slog.Logger
	fault atomic.Pointer[error]
	// muted is closed once nothing that Raft says can leave the process.
	muted chan struct{}
}

func newStore(bolt *raftbolt.BoltStore, disk Disk, log *slog.Logger) *store {
	return &store{BoltStore: bolt, disk: disk, log: log, muted: make(chan struct{})}
}

func (s *store) beforeWrite() error {
	if s.disk == nil {
		return nil
	}
	return s.disk.BeforeWrite()
}

func (s *store) write(f func() error) error {
	err := s.beforeWrite()
	if err == nil {
		err = f()
	}
	if err != nil && s.fault.Swap(&err) == nil {
		s.log.Error("cannot write to the data directory; admitting nothing that cannot be recorded", "error", err)
	}
	return err
}

func (s *store) lastFault() error {
	if fault := s.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs alone clears a fault: a full disk still takes a write that reuses a
// page.
func (s *store) StoreLogs(entries []*raft.Log) error {
	err := s.write(func() error { return s.BoltStore.StoreLogs(entries) })
	if err == nil && s.fault.Swap(nil) != nil {
		s.log.Info("the data directory takes writes again")
	}
	return err
}

func (s *store) DeleteRange(from, to uint64) error {
	return s.write(func() error { return s.BoltStore.DeleteRange(from, to) })
}

func (s *store) Set(key, value []byte) error {
	return s.insist(func() error { return s.BoltStore.Set(key, value) })
}

func (s *store) SetUint64(key []byte, value uint64) error {
	return s.insist(func() error { return s.BoltStore.SetUint64(key, value) })
}

// insist holds Raft up until its term or vote is on disk, because it panics when
// that fails. Once muted, nobody can hear of a vote that was not kept.
func (s *store) insist(f func() error) error {
	for s.write(f) != nil {
		select {
		case <-s.muted:
			return nil
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}
