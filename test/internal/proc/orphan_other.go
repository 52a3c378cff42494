//go:build !linux

package proc

import "syscall"

// dieWithParent asks for nothing: only Linux can do it.
func dieWithParent() *syscall.SysProcAttr { return nil }
