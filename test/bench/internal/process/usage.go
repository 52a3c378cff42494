package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of times in /proc, whatever the kernel's own rate.
const tick = 10 * time.Millisecond

// Bytes is an amount of memory or disk.
type Bytes int64

// MiB returns b in mebibytes.
func (b Bytes) MiB() float64 { return float64(b) / (1 << 20) }

// Usage is what a process has used so far.
type Usage struct {
	CPU      time.Duration // user and system, of all its threads
	Resident Bytes
	Mapped   Bytes // the part of Resident that is files: the binary, a mapped log
	Peak     Bytes // of Resident
}

// Usage reads the process's usage.
func (p *Process) Usage() (Usage, error) {
	if err := p.Err(); err != nil {
		return Usage{}, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return Usage{}, err
	}
	return parseUsage(string(stat), string(status))
}

// parseUsage reads the formats of proc_pid_stat(5) and proc_pid_status(5).
func parseUsage(stat, status string) (u Usage, err error) {
	// The name, which is field 2, may itself have spaces and parentheses.
	const first, user, system = 3, 14, 15
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= system-first {
		return u, fmt.Errorf("no CPU times in %q", stat)
	}
	for _, field := range []int{user, system} {
		ticks, err := strconv.ParseInt(fields[field-first], 10, 64)
		if err != nil {
			return u, err
		}
		u.CPU += time.Duration(ticks) * tick
	}
	for name, size := range map[string]*Bytes{"VmRSS": &u.Resident, "RssFile": &u.Mapped, "VmHWM": &u.Peak} {
		_, rest, _ := strings.Cut(status, "\n"+name+":")
		if _, err := fmt.Sscanf(rest, "%d kB", size); err != nil {
			return u, fmt.Errorf("no %s in the process's status: %w", name, err)
		}
		*size <<= 10
	}
	return u, nil
}
