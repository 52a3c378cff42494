package consensus

import (
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

// syncEveryBytes is about what a disk writes in the time of a few commits.
const syncEveryBytes = 4 << 20

// syncingStore is a snapshot store that syncs as it writes. Raft's own syncs once, at the end. The log's
// next write then waits behind the whole snapshot, and with millions of buckets that takes longer than a
// check may wait. For the same reason it frees the snapshot before a little at a time.
type syncingStore struct {
	raft.SnapshotStore
	dir string
	fs  *files.System
	// readers counts the snapshots that are open.
	readers   atomic.Int64
	releasing sync.WaitGroup
}

func (t *syncingStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	t.readers.Add(1)
	meta, file, err := t.SnapshotStore.Open(id)
	if err != nil {
		t.readers.Add(-1)
		return nil, nil, err
	}
	return meta, countedReader{file, sync.OnceFunc(func() { t.readers.Add(-1) })}, nil
}

type countedReader struct {
	io.ReadCloser
	closed func()
}

func (r countedReader) Close() error {
	defer r.closed()
	return r.ReadCloser.Close()
}

// hold opens the snapshots, so that removing one frees nothing until it is released. One that
// cannot be opened is merely freed all at once.
func (t *syncingStore) hold() (held []*os.File) {
	list, _ := t.List()
	for _, meta := range list {
		file, err := os.OpenFile(filepath.Join(t.dir, snapshotsDir, meta.ID, stateFile), os.O_WRONLY, 0)
		if err == nil {
			held = append(held, file)
		}
	}
	return held
}

// release frees those of the held snapshots that were removed, in the background: a follower
// closes a snapshot on the goroutine that appends.
func (t *syncingStore) release(held []*os.File) {
	for _, file := range held {
		t.releasing.Go(func() {
			if t.readers.Load() > 0 {
				file.Close() // It may be on its way to a follower, and must stay whole.
				return
			}
			_ = t.fs.Release(file) // Closing it frees the rest.
		})
	}
}

func (t *syncingStore) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, cIndex uint64, trans raft.Transport) (raft.SnapshotSink, error) {
	sink, err := t.SnapshotStore.Create(version, index, term, c, cIndex, trans)
	if err != nil {
		return nil, err
	}
	return &syncingSink{SnapshotSink: sink, store: t, path: filepath.Join(t.dir, snapshotsDir, sink.ID()+unfinishedSuffix, stateFile)}, nil
}

type syncingSink struct {
	raft.SnapshotSink
	store *syncingStore
	// path is the sink's file. Raft has no way to sync it, so Write opens it a second time.
	path     string
	unsynced int
}

// Close is where Raft's store removes the snapshot before this one.
func (t *syncingSink) Close() error {
	held := t.store.hold()
	defer t.store.release(held)
	return t.SnapshotSink.Close()
}

func (t *syncingSink) Write(p []byte) (int, error) {
	n, err := t.SnapshotSink.Write(p)
	t.unsynced += n
	if err != nil || t.unsynced < syncEveryBytes {
		return n, err
	}
	t.unsynced = 0
	file, err := os.OpenFile(t.path, os.O_WRONLY, 0)
	if err != nil {
		return n, err
	}
	defer file.Close()
	return n, file.Sync()
}
