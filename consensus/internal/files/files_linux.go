package files

import (
	"io/fs"
	"math"
	"os"
	"syscall"
)

func syncData(file *os.File) error {
	err := syscall.Fdatasync(int(file.Fd()))
	if err != nil {
		return &fs.PathError{Op: "sync", Path: file.Name(), Err: err}
	}
	return nil
}

func nameless(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink == 0 }

func free(path string) (uint64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(path, &disk)
	if err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	if disk.Blocks == 0 { // It has no set size.
		return math.MaxUint64, nil
	}
	return disk.Bavail * uint64(disk.Bsize), nil
}
