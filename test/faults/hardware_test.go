package faults

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// gate holds up those who pass while it is shut.
type gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while open
}

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

func (g *gate) pass() {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened != nil {
		<-opened
	}
}

// clock is one machine's two clocks, as offsets from the true one.
type clock struct {
	gate
	start time.Time
	now   func() time.Duration // true time since start
	// behind is the part of its error that the wall clock shares with all others.
	behind *atomic.Int64
	// trap, if set, holds up the next reader after it has read the time.
	trap atomic.Pointer[gate]

	mu            sync.Mutex
	wall, elapsed time.Duration // the offsets at since
	since         time.Duration
	drift         float64
	// worst is the furthest that the wall clock has been seen from the true one, apart from that.
	worst time.Duration
}

// Now stops a paused node wherever it looks at the time.
func (c *clock) Now() (time.Time, time.Duration) {
	c.pass()
	wall, elapsed := c.read()
	if trap := c.trap.Swap(nil); trap != nil {
		trap.pass()
	}
	return wall, elapsed
}

func (c *clock) read() (time.Time, time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	drifted := time.Duration(c.drift * float64(now-c.since))
	c.worst = max(c.worst, (c.wall + drifted).Abs())
	return c.start.Add(now + c.wall + drifted - time.Duration(c.behind.Load())), time.Hour + now + c.elapsed + drifted
}

// adjust changes the clocks from now on.
func (c *clock) adjust(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	drifted := time.Duration(c.drift * float64(now-c.since))
	c.wall, c.elapsed, c.since = c.wall+drifted, c.elapsed+drifted, now
	change()
}

func (c *clock) step(by time.Duration) { c.adjust(func() { c.wall += by }) }

// correct sets the wall clock right, as a time daemon would.
func (c *clock) correct() { c.adjust(func() { c.wall, c.drift = 0, 0 }) }

var errCrashed = errors.New("the machine has crashed")

// disk is one process's way to its data directory.
type disk struct {
	gate
	mu            sync.Mutex
	delay         time.Duration
	full, crashed bool
}

func (d *disk) BeforeWrite() error {
	var delay time.Duration
	d.set(func() { delay = d.delay })
	time.Sleep(delay)
	d.pass()
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.crashed:
		return errCrashed
	case d.full:
		return syscall.ENOSPC
	}
	return nil
}

func (d *disk) set(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}
