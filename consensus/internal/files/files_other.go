//go:build !linux

package files

import (
	"io/fs"
	"os"
)

func syncData(file *os.File) error { return file.Sync() }

func nameless(fs.FileInfo) bool { return false }
