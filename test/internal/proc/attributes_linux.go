package proc

import "syscall"

// attributes give a process a session of its own, as a service has. Linux shares the
// processors between sessions first, so other packages' tests cannot starve a node for a
// whole term. The process dies with a test that times out, which runs no cleanup.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}
