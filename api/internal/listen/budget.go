package listen

import "time"

const (
	// MaxHeldBytes is how much of unfinished requests and unsent answers one port holds.
	MaxHeldBytes = 64 << 20
	// OwnBytes is what each connection may hold outside that budget, so that large
	// requests cannot crowd out small ones.
	OwnBytes = 32 << 10

	// slowAfter is longer than a check waits for its answer, so only a slow caller outlasts it.
	slowAfter = 500 * time.Millisecond
	// sweepsApart bounds the cost of looking at every connection of a port whose budget stays full.
	sweepsApart = slowAfter / 10
)

// Hold adds n, which may be negative, to the bytes that c holds. It reports whether they
// fit the port's budget, for which it may cut slow connections. Close gives them all back.
func (c *Conn) Hold(n int) (fits bool) {
	c.mu.Lock()
	before := c.held
	if !c.closed {
		c.held = max(c.held+n, 0)
	}
	more := max(c.held, OwnBytes) - max(before, OwnBytes)
	if more < 0 || more > 0 && before <= OwnBytes {
		c.progressAt = time.Now()
	}
	c.mu.Unlock()
	return more == 0 || c.listener.held.Add(int64(more)) <= c.listener.MaxHeld || more < 0 || c.listener.cutSlow()
}

// cutSlow cuts the connections that have long held part of the budget, so that callers who send or
// read slowly cannot keep the others out. It reports whether the rest fit.
func (l *Listener) cutSlow() (fits bool) {
	var slow []*Conn
	l.mu.Lock()
	if now := time.Now(); now.Sub(l.sweptAt) >= sweepsApart {
		l.sweptAt = now
		for c := range l.open {
			if c.stalled(now) {
				slow = append(slow, c)
			}
		}
	}
	l.mu.Unlock()
	for _, c := range slow {
		l.Overloaded("cutting a connection that is slow with a large request or answer", "from", c.RemoteAddr().String())
		c.Cut()
	}
	return l.held.Load() <= l.MaxHeld
}

func (c *Conn) stalled(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held > OwnBytes && now.Sub(c.progressAt) > c.listener.SlowAfter
}

func (c *Conn) dropHeld() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listener.held.Add(int64(OwnBytes - max(c.held, OwnBytes)))
	c.held, c.closed = 0, true
}

// Cut closes c's socket at once. Whoever serves c must still Close it.
func (c *Conn) Cut() {
	c.dropHeld()
	c.tcp.Close()
}

// Shed cuts the connections that hold most, until the rest fit the budget.
func (l *Listener) Shed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.held.Load() > l.MaxHeld {
		var heaviest *Conn
		most := OwnBytes
		for c := range l.open {
			c.mu.Lock()
			if c.held > most {
				heaviest, most = c, c.held
			}
			c.mu.Unlock()
		}
		if heaviest == nil {
			return
		}
		l.Overloaded("cutting a connection that holds too much", "from", heaviest.RemoteAddr().String(), "bytes", most)
		heaviest.Cut()
	}
}
