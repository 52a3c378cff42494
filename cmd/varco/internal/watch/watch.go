// Package watch follows a file that is edited, replaced or relinked.
//
// It polls the path. Notifications follow a file and not its name, so they miss
// a rename over it, a swapped symlink and many network file systems.
package watch

import (
	"context"
	"io"
	"os"
	"time"
)

const (
	interval = 250 * time.Millisecond
	// quietPolls is how often a changed file must look the same before it is
	// taken for complete: half of a policy can be a valid policy.
	quietPolls = 4
	// openPolls is how long a writer that has stalled is waited for. Some never close
	// their file, and a network file system may make any file look open.
	openPolls = int(30 * time.Second / interval)
)

// File is a path, and the version of it that was last read.
type File struct {
	path     string
	maxBytes int64
	// Each version is nil for a missing file.
	read, seen os.FileInfo
	quiet      int
}

// New returns a File that reads at most maxBytes of path.
func New(path string, maxBytes int64) *File { return &File{path: path, maxBytes: maxBytes} }

// Read returns the content now. It must not be called beside Watch.
func (f *File) Read() ([]byte, error) {
	f.read, _ = os.Stat(f.path)
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, f.maxBytes))
}

// Watch calls changed with each new version, or with why it cannot be read, until
// ctx ends.
func (f *File) Watch(ctx context.Context, changed func([]byte, error)) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			f.poll(changed)
		}
	}
}

func (f *File) poll(changed func([]byte, error)) {
	if now, _ := os.Stat(f.path); !same(now, f.seen) {
		f.seen, f.quiet = now, 0
		return
	}
	f.quiet++
	if f.quiet < quietPolls || same(f.seen, f.read) {
		return
	}
	if f.quiet < openPolls && f.seen != nil && f.seen.Mode().IsRegular() && hasWriter(f.path) {
		return
	}
	before := f.read
	content, err := f.Read()
	if now, _ := os.Stat(f.path); !same(now, f.seen) {
		f.read = before // a writer came back meanwhile
		return
	}
	changed(content, err)
}

func same(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}
