package listen

import (
	"sync/atomic"
	"syscall"
)

// A connection whose check waits for its turn is parked. It is no longer under its port's cap, or a
// crowd of waiters would keep out the very settlements that they wait for.

// sockets counts the connections of all ports, since they share the process's file descriptors.
var sockets atomic.Int64

// descriptors returns how many files the process may have open.
func descriptors() int64 {
	const plenty = 1 << 20
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return plenty
	}
	return int64(min(files.Cur, plenty))
}

// full reports whether a new connection needs the place of another. Parked ones have half of the
// descriptors at most, and a sixth always stay for the log and for peers.
func (l *Listener) full() bool {
	return len(l.open)-l.parked >= l.max || sockets.Load() >= l.descriptors-l.descriptors/6
}

// Park takes c out of its port's cap until Unpark, and reports whether there was room for that.
func (c *Conn) Park() bool {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if int64(l.parked) >= l.descriptors/2 {
		return false
	}
	l.parked++
	return true
}

// Unpark undoes a Park that succeeded. It comes before Close.
func (c *Conn) Unpark() {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	c.listener.parked--
}
