package raftlog

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/internal/files"
)

// closedLog is a log that is not in use. It has a sealed segment, a tail and a spare.
type closedLog struct {
	dir, sealed, tail, spare string
	// The last append had the entries from lastAppend to last, at these offsets in the tail.
	lastAppend, last uint64
	bounds           []int64
	// sealedEnd is where the sealed segment's last record ends.
	sealedEnd int64
}

func writeLog(t *testing.T) (c closedLog) {
	c.dir = filepath.Join(t.TempDir(), "log")
	synctest.Test(t, func(t *testing.T) {
		l, err := create(c.dir, smallSegment, &files.System{}, quiet)
		must(t, err)
		synctest.Wait()
		grow(t, l, 9)
		must(t, l.StoreLogs([]*raft.Log{entryOf(10, 700), entryOf(11, 700)}))
		bounds := l.shelf.segment(1).bounds
		c.lastAppend, c.last, c.bounds, c.sealedEnd = 10, 11, bounds[len(bounds)-3:], l.shelf.segment(0).end()
		must(t, l.Close())
	})
	paths := segmentsIn(t, c.dir)
	if len(paths) != 3 {
		t.Fatalf("the log has %v", paths)
	}
	c.sealed, c.tail, c.spare = paths[0], paths[1], paths[2]
	return c
}

// openChanged opens the log while one file is changed, or missing if change returns nil.
func (c closedLog) openChanged(t *testing.T, path string, change func([]byte) []byte) error {
	t.Helper()
	sound, err := os.ReadFile(path)
	must(t, err)
	changed := change(slices.Clone(sound))
	defer overwrite(t, path, sound)
	overwrite(t, path, changed)
	if changed == nil {
		must(t, os.Remove(path))
	}
	l, refusal := OpenToRead(c.dir)
	if refusal == nil {
		must(t, l.Close())
	}
	return refusal
}

// overwrite is os.WriteFile without its truncation to nothing, which makes a file system write at once.
func overwrite(t *testing.T, path string, content []byte) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	must(t, err)
	_, err = file.Write(content)
	must(t, errors.Join(err, file.Truncate(int64(len(content))), file.Close()))
}

func TestDamageToAWholeFileIsRefused(t *testing.T) {
	c := writeLog(t)
	other, err := os.ReadFile(writeLog(t).tail)
	must(t, err)
	for name, change := range map[string]func([]byte) []byte{
		"missing":       func([]byte) []byte { return nil },
		"empty":         func([]byte) []byte { return []byte{} },
		"cut short":     func(data []byte) []byte { return data[:len(data)/3] },
		"zeroed":        func(data []byte) []byte { return make([]byte, len(data)) },
		"noise":         func(data []byte) []byte { return bytes.Repeat([]byte("x"), len(data)) },
		"another log's": func([]byte) []byte { return other },
	} {
		for _, path := range []string{c.sealed, c.tail, c.spare, filepath.Join(c.dir, manifestFile)} {
			err := c.openChanged(t, path, change)
			if err == nil || !strings.Contains(err.Error(), shortName(path)) {
				t.Errorf("%s is %s: %v", shortName(path), name, err)
			}
		}
	}
}

// The last append is no exception: a crash leaves zeros, and does not change bits.
func TestAFlippedBitIsRefusedAnywhere(t *testing.T) {
	c := writeLog(t)
	manifest := filepath.Join(c.dir, manifestFile)
	info, err := os.Stat(manifest)
	must(t, err)
	for path, end := range map[string]int64{c.sealed: c.sealedEnd, c.tail: c.bounds[2], manifest: info.Size()} {
		content, err := os.ReadFile(path)
		must(t, err)
		for at := range end {
			if at > 0 && content[at] != 0 && content[at] == content[at-1] && at%100 != 0 {
				continue // One byte within an entry's data is much like another.
			}
			err := c.openChanged(t, path, func(data []byte) []byte {
				data[at] ^= 1 << (at % 8)
				return data
			})
			if err == nil {
				t.Fatalf("byte %d of %s was changed unnoticed", at, shortName(path))
			}
		}
	}
}

func TestAHoleBeforeTheLastAppendIsNotTakenForATornWrite(t *testing.T) {
	c := writeLog(t)
	for path, end := range map[string]int64{c.sealed: c.sealedEnd, c.tail: c.bounds[0]} {
		for from := labelBytes; from < end; from += 100 {
			// Each hole ends with a sector, as a torn write's would, or right before the last append.
			for _, to := range []int64{min(end, (from/sectorBytes+2)*sectorBytes), end} {
				err := c.openChanged(t, path, func(data []byte) []byte {
					clear(data[from:to])
					return data
				})
				if err == nil {
					t.Fatalf("bytes %d to %d of %s were zeroed unnoticed", from, to, shortName(path))
				}
			}
		}
	}
}

// This pins an assumption that docs/promise.md states: zeros in the last append look just like a
// crash in the middle of it.
func TestATornAppendCostsThatAppendAndNoMore(t *testing.T) {
	c := writeLog(t)
	start, end := c.bounds[0], c.bounds[2]
	firstSector := start / sectorBytes
	sectors := (end-1)/sectorBytes - firstSector + 1
	for lost := 1; lost < 1<<sectors; lost++ {
		dir := filepath.Join(t.TempDir(), "log")
		must(t, os.CopyFS(dir, os.DirFS(c.dir)))
		data, err := os.ReadFile(c.tail)
		must(t, err)
		want := c.last - 1
		for i := range sectors {
			from := max(start, (firstSector+i)*sectorBytes)
			if lost&(1<<i) == 0 {
				continue
			}
			clear(data[from : (firstSector+i+1)*sectorBytes])
			if from < c.bounds[1] {
				want = c.lastAppend - 1
			}
		}
		must(t, os.WriteFile(filepath.Join(dir, filepath.Base(c.tail)), data, 0o600))

		// The entry that follows is shorter than what was torn, none of which may come back.
		l, err := Open(dir, &files.System{}, quiet)
		must(t, err)
		wantEntries(t, l, 1, want)
		must(t, l.StoreLog(entryOf(want+1, 10)))
		must(t, l.Close())
		l, err = OpenToRead(dir)
		must(t, err)
		wantEntries(t, l, 1, want+1)
		must(t, l.Close())
	}
}

func TestDamageAfterTheStartIsNotPassedOn(t *testing.T) {
	c := writeLog(t)
	l, err := OpenToRead(c.dir)
	must(t, err)
	defer l.Close()
	data, err := os.ReadFile(c.sealed)
	must(t, err)
	data[labelBytes+headerBytes+1] ^= 2 // This is the first entry's term.
	must(t, os.WriteFile(c.sealed, data, 0o600))
	err = l.GetLog(1, &raft.Log{})
	if err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Error(err)
	}
}
