package watch

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// hasWriter reports whether some process is known to have a file open for writing, which
// is when Linux refuses a read lease. It tells only the file's owner, and root.
func hasWriter(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close() // and with it the lease
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}
