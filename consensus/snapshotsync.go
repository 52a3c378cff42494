package consensus

import (
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
)

// syncEveryBytes is about what a disk writes in the time of a few commits.
const syncEveryBytes = 4 << 20

// syncingStore is a snapshot store that syncs as it writes. Raft's own syncs once, at the end. The log's
// next write then waits behind the whole snapshot, and with millions of buckets that takes longer than a
// check may wait.
type syncingStore struct {
	raft.SnapshotStore
	dir string
}

func (t syncingStore) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, cIndex uint64, trans raft.Transport) (raft.SnapshotSink, error) {
	sink, err := t.SnapshotStore.Create(version, index, term, c, cIndex, trans)
	if err != nil {
		return nil, err
	}
	return &syncingSink{SnapshotSink: sink, path: filepath.Join(t.dir, snapshotsDir, sink.ID()+unfinishedSuffix, stateFile)}, nil
}

type syncingSink struct {
	raft.SnapshotSink
	// path is the sink's file. Raft has no way to sync it, so Write opens it a second time.
	path     string
	unsynced int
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
