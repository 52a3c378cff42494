package raftlog

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

// A hole has no blocks, so an append into it would fail on a full disk.
func TestANewLogsFirstSegmentHasNoHoles(t *testing.T) {
	var written atomic.Int64
	newLog(t, func(s files.Step) error {
		id, isSegment := segmentID(filepath.Base(s.Path))
		if s.Op == files.Write && isSegment && id == 0 {
			written.Add(s.Bytes)
		}
		return nil
	})
	if written.Load() < smallSegment {
		t.Errorf("%d of its %d bytes were written", written.Load(), smallSegment)
	}
}

const blockBytes = 4096

func blocksOf(bytes int64) int64 { return (bytes + blockBytes - 1) / blockBytes }

func blocksIn(dir string) (blocks int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil {
			blocks += blocksOf(info.Size())
		}
	}
	return blocks
}

func TestCuttingTheLogFreesADiskWithNoFreeBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var diskBlocks atomic.Int64
		l, dir := newLog(t, func(s files.Step) error {
			size := diskBlocks.Load()
			if size > 0 && s.Op == files.Write && blocksIn(filepath.Dir(s.Path))+blocksOf(s.Bytes) > size {
				return syscall.ENOSPC
			}
			return nil
		})
		grow(t, l, 40)
		before := len(segmentsIn(t, dir))

		diskBlocks.Store(blocksIn(dir))
		must(t, l.DeleteRange(1, 35))
		synctest.Wait()
		must(t, l.UpkeepFault())
		if after := len(segmentsIn(t, dir)); after >= before {
			t.Errorf("%d of %d segments are left", after, before)
		}
	})
}
