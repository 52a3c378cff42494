//go:build !linux

package proc

import "syscall"

// attributes leave a process in the test's session, where Ctrl-C reaches it.
func attributes() *syscall.SysProcAttr { return nil }
