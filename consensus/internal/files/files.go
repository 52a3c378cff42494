// Package files changes the files of a data directory, one step at a time. A test can count the
// steps, hold one up, fail it, or kill the process before it.
package files

import (
	"errors"
	"os"
	"path/filepath"
)

// Op is a kind of step.
type Op string

// The kinds.
const (
	Create   Op = "create"
	Write    Op = "write"
	Sync     Op = "sync"
	Truncate Op = "truncate"
	Rename   Op = "rename"
	Remove   Op = "remove"
)

// Step is one change to one file.
type Step struct {
	Op   Op
	Path string
	// Bytes is how much is written, or how much a truncation frees.
	Bytes int64
}

// System is the operating system's file system. Its zero value is ready.
type System struct {
	// Before, if set, is told of each step, and its error takes the place of that step.
	Before func(Step) error
	// Room, if set, answers for Free.
	Room func() uint64
}

// Free returns how many more bytes fit on the disk that has path.
func (s *System) Free(path string) (uint64, error) {
	if s.Room != nil {
		return s.Room(), nil
	}
	return free(path)
}

// Do takes a step.
func (s *System) Do(step Step, f func() error) error {
	if s.Before == nil {
		return f()
	}
	err := s.Before(step)
	if err != nil {
		return err
	}
	return f()
}

// Create opens an empty file, in place of any that has the name.
func (s *System) Create(path string) (file *os.File, _ error) {
	err := s.Do(Step{Op: Create, Path: path}, func() (err error) {
		file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
		return err
	})
	return file, err
}

// WriteAt writes all of data, or fails. After a failure any part of it may be in the file.
func (s *System) WriteAt(file *os.File, data []byte, offset int64) error {
	return s.Do(Step{Op: Write, Path: file.Name(), Bytes: int64(len(data))}, func() error {
		_, err := file.WriteAt(data, offset)
		return err
	})
}

// SyncData makes a file's content and length survive a crash, though maybe not its times.
func (s *System) SyncData(file *os.File) error {
	return s.Do(Step{Op: Sync, Path: file.Name()}, func() error { return syncData(file) })
}

// SyncDir makes the names in a directory survive a crash.
func (s *System) SyncDir(path string) error {
	return s.Do(Step{Op: Sync, Path: path}, func() error {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(dir.Sync(), dir.Close())
	})
}

// Rename gives a file another name, in place of any that has it.
func (s *System) Rename(from, to string) error {
	return s.Do(Step{Op: Rename, Path: to}, func() error { return os.Rename(from, to) })
}

// Remove removes a file or a tree, if it is there.
func (s *System) Remove(path string) error {
	return s.Do(Step{Op: Remove, Path: path}, func() error { return os.RemoveAll(path) })
}

// Unfinished ends the name of the file that Replace writes first, and that a crash may leave.
const Unfinished = ".new"

// Replace writes a small file. Once it returns the content survives a crash. A crash before
// that, or an error, leaves either the old content or the new.
func (s *System) Replace(path string, content []byte) error {
	file, err := s.Create(path + Unfinished)
	if err != nil {
		return err
	}
	defer file.Close()
	err = s.WriteAt(file, content, 0)
	if err == nil {
		err = s.SyncData(file)
	}
	if err == nil {
		err = s.Rename(file.Name(), path)
	}
	if err == nil {
		err = s.SyncDir(filepath.Dir(path))
	}
	return err
}

// ReleaseBytes is the most that Release frees in one step.
const ReleaseBytes = 4 << 20

// Release closes a file that was held open while it was removed. A file system frees a file's
// blocks in one transaction, and other files' syncs can wait for that. So Release first frees
// them a few at a time. A file that still has a name, as in somebody's copy made of hard links,
// is left whole.
func (s *System) Release(file *os.File) error {
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !nameless(info) {
		return err
	}
	for size := info.Size() - ReleaseBytes; size > 0 && err == nil; size -= ReleaseBytes {
		err = s.Do(Step{Op: Truncate, Path: file.Name(), Bytes: ReleaseBytes}, func() error { return file.Truncate(size) })
		if err == nil {
			err = s.SyncData(file) // This ends the transaction.
		}
	}
	return err
}
