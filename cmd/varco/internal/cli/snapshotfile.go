package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/varco-limiter/varco/consensus/backup"
)

// replaceSnapshot gives path what write writes, with mode 0600. After a failure or a crash,
// path is as it was.
func replaceSnapshot(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := replaceable(path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), ".varco-snapshot-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return dir.Sync()
}

// replaceable refuses to overwrite anything but a snapshot, in case the path was mistyped.
func replaceable(path string) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file: name one, or give - for standard output", path)
	case info.Size() == 0:
		return nil
	}
	old, err := os.Open(path)
	if err != nil {
		return err
	}
	defer old.Close()
	if _, err := backup.Open(old); errors.Is(err, backup.ErrForeign) {
		return fmt.Errorf("%s holds something other than a snapshot: remove it first, or name another file", path)
	}
	return nil
}
