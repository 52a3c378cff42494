//go:build !linux

package files

import (
	"io/fs"
	"math"
	"os"
)

func syncData(file *os.File) error { return file.Sync() }

func nameless(fs.FileInfo) bool { return false }

func free(string) (uint64, error) { return math.MaxUint64, nil }
