package files

import (
	"io/fs"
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
