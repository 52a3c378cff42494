package listen

import (
	"math"
	"net"
	"net/netip"
)

// A full port makes room by closing an idle connection of the client that has most. No client has
// a cap of its own, since a load balancer may rightly have every connection.

const (
	// evicted is what Conn.busy becomes when the connection is closed to make room. It stays
	// negative whatever begins afterwards.
	evicted = math.MinInt32 / 2
	// idleSample is how many idle connections are compared to find one that has long been idle.
	idleSample = 64
)

// clientOf returns who is behind an address. Whoever has one IPv6 address has its whole /64.
func clientOf(addr net.Addr) netip.Prefix {
	tcp, _ := addr.(*net.TCPAddr)
	ip := tcp.AddrPort().Addr().Unmap()
	client, _ := ip.Prefix(min(ip.BitLen(), 64)) // That length is always valid.
	return client
}

// Begin notes that c has a request to answer, and is not idle until End. It is false if c has been
// closed to make room, so that nothing is counted whose answer could not be sent.
func (c *Conn) Begin() bool { return c.busy.Add(1) > 0 }

// End ends what Begin began.
func (c *Conn) End() {
	c.lastUsed.Store(c.listener.arrivals.Load())
	c.busy.Add(-1)
}

// admit counts c against the cap, if there is room or some can be made.
func (l *Listener) admit(c *Conn) bool {
	c.lastUsed.Store(l.arrivals.Add(1))
	l.mu.Lock()
	var victim *Conn
	full := l.full()
	if full {
		victim = l.evict()
	}
	admitted := !full || victim != nil
	if admitted {
		l.remember(c)
	}
	l.mu.Unlock()
	if victim != nil {
		l.Overloaded("the port is full: closing idle connections of the address that has most", "from", victim.RemoteAddr().String())
		victim.Cut()
	}
	return admitted
}

// evict forgets an idle connection of the client that has most, and returns it, if there is one.
func (l *Listener) evict() *Conn {
	var most connections
	for _, of := range l.clients {
		if len(of) > len(most) {
			most = of
		}
	}
	victim := most.longIdle()
	if victim == nil || !victim.busy.CompareAndSwap(0, evicted) {
		return nil
	}
	l.forget(victim)
	return victim
}

type connections map[*Conn]struct{}

func (cs connections) longIdle() (longest *Conn) {
	sampled := 0
	for c := range cs {
		if c.busy.Load() != 0 {
			continue
		}
		if longest == nil || c.lastUsed.Load() < longest.lastUsed.Load() {
			longest = c
		}
		sampled++
		if sampled == idleSample {
			break
		}
	}
	return longest
}

func (l *Listener) remember(c *Conn) {
	if l.clients[c.client] == nil {
		l.clients[c.client] = connections{}
	}
	l.open[c], l.clients[c.client][c] = struct{}{}, struct{}{}
	sockets.Add(1)
}

func (l *Listener) forget(c *Conn) {
	if _, open := l.open[c]; open {
		sockets.Add(-1)
	}
	delete(l.open, c)
	delete(l.clients[c.client], c)
	if len(l.clients[c.client]) == 0 {
		delete(l.clients, c.client)
	}
}
