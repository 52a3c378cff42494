package proc

import "syscall"

// dieWithParent covers a test that times out, and so runs no cleanup.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
