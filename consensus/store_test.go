package consensus

import (
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

// fullDisk refuses so many writes, and takes the rest.
type fullDisk struct{ refusals int }

func (d *fullDisk) BeforeWrite() error {
	if d.refusals == 0 {
		return nil
	}
	d.refusals--
	return syscall.ENOSPC
}

func onDisk(t *testing.T, log *slog.Logger) (*Dir, *fullDisk) {
	disk := &fullDisk{}
	dir, err := OpenDir(t.TempDir(), "test", disk, log)
	must(t, err)
	t.Cleanup(func() { dir.Close() })
	return dir, disk
}

func TestADiskThatTakesSomeWritesIsOneFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		dir, disk := onDisk(t, slog.New(slog.NewTextHandler(&log, nil)))
		for i := range uint64(20) {
			disk.refusals = int(1 - i%2)
			if err := dir.store.StoreLog(&raft.Log{Index: i + 1}); dir.Fault() == nil {
				t.Fatalf("no fault after write %d: %v", i, err)
			}
			time.Sleep(recoveredAfter / 2 * 9 / 10)
		}
		time.Sleep(recoveredAfter)
		must(t, dir.store.StoreLog(&raft.Log{Index: 21}))
		must(t, dir.Fault())
		if strings.Count(log.String(), "\n") != 2 {
			t.Errorf("want one line for the start and one for the end, not:\n%s", &log)
		}
	})
}

func TestACutLogWaitsForItsNewEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, disk := onDisk(t, quiet)
		must(t, dir.store.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}, {Index: 3}}))
		must(t, dir.store.DeleteRange(3, 3))
		disk.refusals = 5
		must(t, dir.store.StoreLog(&raft.Log{Index: 3, Term: 2}))

		must(t, dir.store.DeleteRange(1, 1))
		disk.refusals = 1
		if dir.store.StoreLog(&raft.Log{Index: 4}) == nil {
			t.Error("a write after a compaction waited too")
		}
	})
}
