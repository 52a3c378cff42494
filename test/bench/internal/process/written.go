package process

import (
	"fmt"
	"os"
	"strings"
)

// Written is what a process has written so far.
type Written struct {
	// All is what it has handed to the kernel, for files and sockets alike.
	All Bytes
	// Disk is what that has sent to storage. It counts whole pages, or runs of them where the kernel
	// caches a file so, and nothing for a file system in memory.
	Disk Bytes
}

// Written reads the process's counts, in the format of proc_pid_io(5).
func (p *Process) Written() (w Written, err error) {
	counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", p.cmd.Process.Pid))
	if err != nil {
		return w, err
	}
	for name, size := range map[string]*Bytes{"wchar": &w.All, "write_bytes": &w.Disk} {
		_, rest, _ := strings.Cut(string(counts), "\n"+name+":")
		if _, err := fmt.Sscan(rest, size); err != nil {
			return w, fmt.Errorf("no %s in the process's counts: %w", name, err)
		}
	}
	return w, nil
}
