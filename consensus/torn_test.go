package consensus

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

// This pins an assumption that docs/promise.md states, for a log that is still in bbolt. That has two
// meta pages and writes them in turn, so losing the newer looks just like a crash in the last write.
func TestALostMetaPageCostsTheLastWriteAndNoMore(t *testing.T) {
	path := t.TempDir()
	dir, err := OpenDir(path, "test", nil, quiet)
	must(t, err)
	for index := range uint64(3) {
		must(t, dir.store.StoreLog(&raft.Log{Index: index + 1, Type: raft.LogNoop}))
	}
	must(t, dir.Close())

	file, err := os.ReadFile(filepath.Join(path, logFile))
	must(t, err)
	const transactionAt = 64 // within a meta page
	newer, older := file[:os.Getpagesize()], file[os.Getpagesize():2*os.Getpagesize()]
	if binary.NativeEndian.Uint64(newer[transactionAt:]) < binary.NativeEndian.Uint64(older[transactionAt:]) {
		newer = older
	}
	clear(newer)
	must(t, os.WriteFile(filepath.Join(path, logFile), file, 0o600))

	dir, err = OpenDir(path, "test", nil, quiet)
	must(t, err)
	defer dir.Close()
	if last, err := dir.store.LastIndex(); err != nil || last != 2 {
		t.Errorf("the log ends at %d: %v", last, err)
	}
}
