package consensus

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
)

// soundAfter is how long no write must fail for a fault to be over. A full disk still
// takes the writes that reuse a page, between those that it refuses.
const soundAfter = 2 * time.Second

// store is the log and the stable store, able to live through a full disk.
type store struct {
	*raftbolt.BoltStore
	disk  Disk
	log   *slog.Logger
	fault atomic.Pointer[fault]
	// cut says that the log's last entries were deleted, and have yet to be replaced.
	cut atomic.Bool
	// muted is closed once nothing that Raft says can leave the process.
	muted chan struct{}
}

// fault is the last write that failed.
type fault struct {
	err error
	at  time.Time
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
	if err != nil && s.fault.Swap(&fault{err, time.Now()}) == nil {
		s.log.Error("cannot write to the data directory; admitting nothing that cannot be recorded", "error", err)
	}
	return err
}

func (s *store) lastFault() error {
	if f := s.fault.Load(); f != nil {
		return f.err
	}
	return nil
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs alone ends a fault, since only it needs new pages.
func (s *store) StoreLogs(entries []*raft.Log) error {
	write := s.write
	if s.cut.Swap(false) {
		// Raft believes until then that it has what it deleted, and would refuse every
		// later attempt to replace that.
		write = s.insist
	}
	err := write(func() error { return s.BoltStore.StoreLogs(entries) })
	if f := s.fault.Load(); err == nil && f != nil && time.Since(f.at) >= soundAfter && s.fault.CompareAndSwap(f, nil) {
		s.log.Info("the data directory takes writes again")
	}
	return err
}

func (s *store) DeleteRange(from, to uint64) error {
	last, err := s.LastIndex()
	if err == nil {
		err = s.write(func() error { return s.BoltStore.DeleteRange(from, to) })
	}
	if err == nil && to >= last {
		s.cut.Store(true)
	}
	return err
}

// Set and SetUint64 keep Raft's term and vote, and it panics when that fails. They give
// up only once muted, when nobody can hear of a vote that was not kept.
func (s *store) Set(key, value []byte) error {
	_ = s.insist(func() error { return s.BoltStore.Set(key, value) })
	return nil
}

func (s *store) SetUint64(key []byte, value uint64) error {
	_ = s.insist(func() error { return s.BoltStore.SetUint64(key, value) })
	return nil
}

// insist holds Raft up until a write is on disk, or the store is muted.
func (s *store) insist(f func() error) error {
	for {
		err := s.write(f)
		if err == nil {
			return nil
		}
		select {
		case <-s.muted:
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}
