package consensus

import (
	"bytes"
	"io"
	"testing"

	"github.com/hashicorp/raft"
)

// It fails if Raft ever writes its snapshots under another name.
func TestALargeSnapshotTricklesToItsFile(t *testing.T) {
	dir := t.TempDir()
	files, err := raft.NewFileSnapshotStore(dir, 1, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	store := trickling{files, dir}
	sink, err := store.Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	part := bytes.Repeat([]byte("x"), trickleBytes/2)
	for range 3 {
		if _, err := sink.Write(part); err != nil {
			t.Fatal(err)
		}
	}
	if got := sink.(*trickle).unsynced; got != len(part) {
		t.Errorf("%d bytes are not synced, want %d", got, len(part))
	}
	if err := sink.Close(); err != nil {
		t.Fatal(err)
	}
	if list, err := store.List(); err != nil || len(list) != 1 || list[0].Size != int64(3*len(part)) {
		t.Errorf("got %+v, %v", list, err)
	}
}
