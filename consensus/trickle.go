package consensus

import (
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
)

// trickleBytes is about what a disk writes in the time of a few commits.
const trickleBytes = 4 << 20

// trickling is a snapshot store that syncs as it writes. Raft's own syncs once, at the end,
// and the log's next write then waits behind the whole snapshot: with millions of buckets,
// for longer than a check does.
type trickling struct {
	raft.SnapshotStore
	dir string
}

func (t trickling) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, cIndex uint64, trans raft.Transport) (raft.SnapshotSink, error) {
	sink, err := t.SnapshotStore.Create(version, index, term, c, cIndex, trans)
	if err != nil {
		return nil, err
	}
	return &trickle{SnapshotSink: sink, path: filepath.Join(t.dir, snapshotsDir, sink.ID()+unfinishedSuffix, stateFile)}, nil
}

type trickle struct {
	raft.SnapshotSink
	// path is the sink's file, which it does not share.
	path     string
	unsynced int
}

func (t *trickle) Write(p []byte) (int, error) {
	n, err := t.SnapshotSink.Write(p)
	if t.unsynced += n; err != nil || t.unsynced < trickleBytes {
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
