package consensus

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAMoveStopsBeforeItFillsTheDisk(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	dir := unmoved(t, path)
	defer dir.Close()
	for steps := range 2 { // It has no room to begin, and then none to go on.
		dir.fs.Room = func() uint64 {
			if steps--; steps < 0 {
				return moveReserve - 1
			}
			return moveReserve
		}
		if err := dir.moveLog(t.Context()); err == nil || !strings.Contains(err.Error(), "no room") {
			t.Fatalf("got %v, want it to find no room", err)
		}
		if _, err := os.Stat(filepath.Join(path, segmentsDir)); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("it left segments: %v", err)
		}
	}
	dir.fs.Room = nil
	must(t, dir.moveLog(t.Context()))
	wantFillers(t, dir.store.segments, dir.store, 1, fillers)
}
