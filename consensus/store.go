package consensus

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/hashicorp/raft"
)

// recoveredAfter is how long no write must fail for a fault to be over. A full disk still
// takes the writes that fit in what a file has already, between those that it refuses.
const recoveredAfter = 2 * time.Second

// store is the log and the stable store, able to live through a full disk.
type store struct {
	*storage
	disk  Disk
	log   *slog.Logger
	fault atomic.Pointer[fault]
	// cut says that the log's last entries were deleted, and have yet to be replaced.
	cut atomic.Bool
	// muted ends once nothing that Raft says can leave the process any more.
	muted context.Context
	mute  context.CancelFunc
}

// fault is the last write that failed.
type fault struct {
	err error
	at  time.Time
}

func newStore(held *storage, disk Disk, log *slog.Logger) *store {
	muted, mute := context.WithCancel(context.Background())
	return &store{storage: held, disk: disk, log: log, muted: muted, mute: mute}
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
	if err == nil {
		return nil
	}
	earlier := s.fault.Swap(&fault{err, time.Now()})
	if earlier == nil {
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

// StoreLogs is the only write whose success ends a fault. The others need no new room, so they work
// on a full disk too.
func (s *store) StoreLogs(entries []*raft.Log) error {
	write, replacing := s.write, s.cut.Swap(false)
	if replacing {
		// Raft deletes conflicting entries, and updates its idea of the last entry only once their
		// replacements are stored. If this write failed, it would refuse every later attempt.
		write = s.retryUntilWritten
	}
	err := write(func() error { return s.storage.StoreLogs(entries) })
	f := s.fault.Load()
	if err != nil || f == nil || time.Since(f.at) < recoveredAfter {
		return err
	}
	ended := s.fault.CompareAndSwap(f, nil)
	if ended {
		s.log.Info("the data directory takes writes again")
	}
	return nil
}

func (s *store) DeleteRange(from, to uint64) error {
	last, err := s.LastIndex()
	if err == nil {
		err = s.write(func() error { return s.storage.DeleteRange(from, to) })
	}
	if err == nil && to >= last {
		s.cut.Store(true)
	}
	return err
}

// Set and SetUint64 store Raft's term and vote. Raft panics if they fail, so they wait for the disk
// instead. They give up only when the group is closing, and no peer can hear of a vote that was not
// stored.
func (s *store) Set(key, value []byte) error {
	_ = s.retryUntilWritten(func() error { return s.storage.Set(key, value) })
	return nil
}

func (s *store) SetUint64(key []byte, value uint64) error {
	_ = s.retryUntilWritten(func() error { return s.storage.SetUint64(key, value) })
	return nil
}

// retryUntilWritten holds Raft up until a write is on disk, or the store is muted.
func (s *store) retryUntilWritten(f func() error) error {
	_, err := backoff.Retry(s.muted, func() (struct{}, error) { return struct{}{}, s.write(f) },
		backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(0))
	return err
}
