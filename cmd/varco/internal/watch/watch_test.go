package watch

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// follower polls a file by hand, so that no test waits.
type follower struct {
	t    *testing.T
	path string
	file *File
}

func follow(t *testing.T, path string) follower {
	f := follower{t, path, New(path, 100)}
	if _, err := f.file.Read(); err != nil {
		t.Fatal(err)
	}
	f.expect(2 * quietPolls)
	return f
}

func (f follower) expect(polls int, want ...string) {
	f.t.Helper()
	var got []string
	for range polls {
		f.file.poll(func(content []byte, err error) {
			if err != nil {
				content = []byte("unreadable")
			}
			got = append(got, string(content))
		})
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) string {
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestHalfAFileIsNotRead(t *testing.T) {
	f := follow(t, write(t, filepath.Join(t.TempDir(), "f"), "old one"))
	for _, part := range []string{"", "n", "ne"} {
		write(t, f.path, part)
		f.expect(quietPolls)
	}
	write(t, f.path, "new")
	f.expect(3*quietPolls, "new")
}

func TestAReplacementWithTheSameSizeAndTime(t *testing.T) {
	f := follow(t, write(t, filepath.Join(t.TempDir(), "f"), "old"))
	old, err := os.Stat(f.path)
	check(t, err)
	next := write(t, f.path+".tmp", "new")
	check(t, os.Chtimes(next, old.ModTime(), old.ModTime()))
	check(t, os.Rename(next, f.path))
	f.expect(3*quietPolls, "new")
}

// This is how Kubernetes updates a ConfigMap.
func TestASwappedSymlinkAboveTheFile(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "v1/f", "old")
	write(t, "v2/f", "new")
	check(t, os.Symlink("v1", "data"))
	check(t, os.Symlink("data/f", "f"))
	f := follow(t, "f")
	check(t, os.Symlink("v2", "next"))
	check(t, os.Rename("next", "data"))
	f.expect(3*quietPolls, "new")
}

func TestAMissingFileIsReportedOnce(t *testing.T) {
	f := follow(t, write(t, filepath.Join(t.TempDir(), "f"), "old"))
	check(t, os.Remove(f.path))
	f.expect(5*quietPolls, "unreadable")
	write(t, f.path, "back")
	f.expect(3*quietPolls, "back")
}
