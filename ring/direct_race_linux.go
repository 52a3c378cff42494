//go:build race

package ring

import "syscall"

// The race detector learns from syscall.Read and syscall.Write that a write to a socket comes
// before its read. Without them it would report races that are none.
func init() {
	socketCall = func(trap, fd uintptr, p []byte) (int, syscall.Errno) {
		call := syscall.Write
		if trap == syscall.SYS_READ {
			call = syscall.Read
		}
		n, err := call(int(fd), p)
		errno, _ := err.(syscall.Errno) //nolint:errorlint // Those two return it bare.
		return n, errno
	}
}
