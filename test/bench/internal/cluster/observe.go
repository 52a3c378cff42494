package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/varco-limiter/varco/test/bench/internal/process"
)

// Usage returns the CPU time of all nodes together, and the memory of the largest.
func (c *Cluster) Usage() (total process.Usage, err error) {
	for _, n := range c.Nodes {
		u, err := n.Usage()
		if err != nil {
			return total, err
		}
		total.CPU += u.CPU
		total.Peak = max(total.Peak, u.Peak)
		if u.Resident > total.Resident {
			total.Resident, total.Mapped = u.Resident, u.Mapped
		}
	}
	return total, nil
}

// Written returns what all nodes together have written so far.
func (c *Cluster) Written() (total process.Written, err error) {
	for _, n := range c.Nodes {
		w, err := n.Written()
		if err != nil {
			return total, err
		}
		total.All += w.All
		total.Disk += w.Disk
	}
	return total, nil
}

// Buckets returns how many live buckets each node says that it has.
func (c *Cluster) Buckets(ctx context.Context) (counts []int, err error) {
	counts = make([]int, len(c.Nodes))
	for i, n := range c.Nodes {
		if counts[i], err = c.driver.buckets(ctx, n); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// Disk returns the size of the largest node's data directory: its log and snapshots.
func (c *Cluster) Disk() (largest process.Bytes, err error) {
	for _, n := range c.Nodes {
		var size process.Bytes
		err := filepath.Walk(filepath.Join(n.Dir, dataDir), func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				size += process.Bytes(info.Size())
			} else if errors.Is(err, fs.ErrNotExist) {
				return nil // an old snapshot, just removed
			}
			return err
		})
		if err != nil {
			return 0, err
		}
		largest = max(largest, size)
	}
	return largest, nil
}

// Profile runs work, and saves each node's CPU and heap profile as
// PREFIX.NODE.cpu.prof and PREFIX.NODE.heap.prof. It needs a Varco from a Workshop
// with Profiling set.
func (c *Cluster) Profile(ctx context.Context, prefix string, work func()) error {
	if err := c.signal(syscall.SIGUSR1); err != nil {
		return err
	}
	work()
	if err := c.signal(syscall.SIGUSR2); err != nil {
		return err
	}
	for _, n := range c.Nodes {
		for _, name := range []string{"cpu.prof", "heap.prof"} {
			var profile []byte
			path := filepath.Join(n.Dir, name)
			err := c.await(ctx, func(context.Context) (err error) {
				profile, err = os.ReadFile(path)
				return err
			})
			if err != nil {
				return err
			}
			if err := errors.Join(os.WriteFile(fmt.Sprintf("%s.%s.%s", prefix, n.Name, name), profile, 0o644), os.Remove(path)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cluster) signal(s os.Signal) (err error) {
	for _, n := range c.Nodes {
		err = errors.Join(err, n.Signal(s))
	}
	return err
}
