package consensus

import (
	"bytes"
	"io"
	"testing"

	"github.com/hashicorp/raft"
)

// syncingSink opens the file of Raft's sink by a name that Raft keeps private. This fails if a new version
// of Raft changes that name. The tests in inspect_test.go do the same for the layout that snapshotfile.go
// reads.
func TestALargeSnapshotIsSyncedAsItIsWritten(t *testing.T) {
	dir := t.TempDir()
	files, err := raft.NewFileSnapshotStore(dir, 1, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	store := &syncingStore{SnapshotStore: files, dir: dir}
	sink, err := store.Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	part := bytes.Repeat([]byte("x"), syncEveryBytes/2)
	for range 3 {
		if _, err := sink.Write(part); err != nil {
			t.Fatal(err)
		}
	}
	if got := sink.(*syncingSink).unsynced; got != len(part) {
		t.Errorf("%d bytes are not synced, want %d", got, len(part))
	}
	if err := sink.Close(); err != nil {
		t.Fatal(err)
	}
	if list, err := store.List(); err != nil || len(list) != 1 || list[0].Size != int64(3*len(part)) {
		t.Errorf("got %+v, %v", list, err)
	}
}
