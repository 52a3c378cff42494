package simnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// window is how many bytes a stream takes, unread, before a write waits.
const window = 1 << 20

type listener struct {
	host    *Host
	addr    netip.AddrPort
	changed *sync.Cond
	backlog []*conn
	closed  bool
}

// Listen opens a port for streams.
func (h *Host) Listen(addr string) (net.Listener, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	bound, err := bind(h, addr, h.listeners)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Err: err}
	}
	l := &listener{host: h, addr: bound, changed: sync.NewCond(&h.net.mu)}
	h.listeners[bound.Port()] = l
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	for !l.closed && (len(l.backlog) == 0 || l.host.paused) {
		l.changed.Wait()
	}
	if l.closed {
		return nil, net.ErrClosed
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Close() error {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	if !l.closed {
		l.closed = true
		delete(l.host.listeners, l.addr.Port())
		for _, c := range l.backlog {
			c.close(syscall.ECONNRESET)
		}
		l.changed.Broadcast()
	}
	return nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

// Dial opens a stream. It needs both directions of the link, and while it lacks
// one it waits for as long as ctx lets it.
func (h *Host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(addr)
	for wait := h.roundTrip(to.Addr()); err == nil; wait = redial {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(wait):
			var c *conn
			if c, err = h.connect(to); c != nil {
				return c, nil
			}
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(to), Err: err}
}

func (h *Host) roundTrip(to netip.Addr) time.Duration {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	other := h.net.hosts[to]
	if other == nil {
		return Latency
	}
	there, lost := h.net.travel(h, other)
	back, _ := h.net.travel(other, h)
	if lost {
		there += redial
	}
	return there + back
}

// connect returns neither a stream nor an error if nothing answers.
func (h *Host) connect(to netip.AddrPort) (*conn, error) {
	n := h.net
	n.mu.Lock()
	defer n.mu.Unlock()
	other := n.hosts[to.Addr()]
	switch {
	case h.dead:
		return nil, syscall.ENETDOWN
	case h.paused || other == nil || other.silent || n.cut(h, other) || n.cut(other, h):
		return nil, nil
	case other.dead || other.listeners[to.Port()] == nil:
		return nil, syscall.ECONNREFUSED
	}
	near, far := h.newConn(h.freePort()), other.newConn(to)
	near.peer, far.peer = far, near
	l := other.listeners[to.Port()]
	l.backlog = append(l.backlog, far)
	l.changed.Broadcast()
	return near, nil
}

// segment is bytes on their way, or with end set, the end of the stream.
type segment struct {
	data []byte
	end  error
	due  time.Time
}

// conn is one end of a stream, with all that is coming to it.
type conn struct {
	host    *Host
	addr    netip.AddrPort
	peer    *conn
	changed *sync.Cond

	flight  []segment
	timer   *time.Timer // for the first of flight
	stalled bool
	arrived bytes.Buffer
	unread  int // bytes in flight and arrived

	readErr, writeErr           error
	readDeadline, writeDeadline time.Time
	closed                      bool
}

func (h *Host) newConn(addr netip.AddrPort) *conn {
	c := &conn{host: h, addr: addr, changed: sync.NewCond(&h.net.mu)}
	c.timer = time.AfterFunc(time.Hour, c.deliver)
	c.timer.Stop()
	h.net.conns[c] = struct{}{}
	return c
}

func (c *conn) send(s segment) {
	delay, lost := c.host.net.travel(c.host, c.peer.host)
	if lost {
		delay += retransmit
	}
	s.due = time.Now().Add(delay)
	c.peer.unread += len(s.data)
	if c.peer.flight = append(c.peer.flight, s); len(c.peer.flight) == 1 {
		c.peer.timer.Reset(delay)
	}
}

// deliver takes in, in order, the segments that are due.
func (c *conn) deliver() {
	n := c.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	from := c.peer.host
	if c.stalled = from.paused || c.host.paused || c.host.silent || n.cut(from, c.host); c.stalled {
		return
	}
	for ; len(c.flight) > 0; c.flight = c.flight[1:] {
		switch s := c.flight[0]; {
		case time.Until(s.due) > 0:
			c.timer.Reset(time.Until(s.due))
			return
		case errors.Is(s.end, io.EOF):
			c.endReads(io.EOF)
		case s.end != nil:
			c.fail(s.end)
		case c.writeErr != nil:
			c.send(segment{end: syscall.ECONNRESET})
		default:
			c.arrived.Write(s.data)
			c.changed.Broadcast()
		}
	}
	if c.closed && c.peer.closed && len(c.peer.flight) == 0 {
		delete(n.conns, c)
		delete(n.conns, c.peer)
	}
}

func (c *conn) endReads(err error) {
	if c.readErr == nil {
		c.readErr = err
	}
	c.changed.Broadcast()
}

func (c *conn) fail(err error) {
	if c.writeErr == nil {
		c.writeErr = &net.OpError{Op: "write", Net: "tcp", Err: err}
	}
	c.endReads(&net.OpError{Op: "read", Net: "tcp", Err: err})
}

func (c *conn) close(tell error) {
	if !c.closed && c.writeErr == nil {
		c.send(segment{end: tell})
	}
	c.closed, c.readErr, c.writeErr = true, net.ErrClosed, net.ErrClosed
	c.arrived = bytes.Buffer{}
	c.changed.Broadcast()
}

func (c *conn) Read(b []byte) (int, error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for c.arrived.Len() == 0 {
		if c.readErr != nil {
			return 0, c.readErr
		}
		if !waitUntil(c.changed, c.readDeadline) {
			return 0, &net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}
		}
	}
	n, _ := c.arrived.Read(b)
	if c.unread >= window {
		c.peer.changed.Broadcast()
	}
	c.unread -= n
	return n, nil
}

func (c *conn) Write(b []byte) (int, error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for c.writeErr == nil && c.peer.unread >= window {
		if !waitUntil(c.changed, c.writeDeadline) {
			return 0, &net.OpError{Op: "write", Net: "tcp", Err: os.ErrDeadlineExceeded}
		}
	}
	if c.writeErr != nil {
		return 0, c.writeErr
	}
	c.send(segment{data: bytes.Clone(b)})
	return len(b), nil
}

func (c *conn) Close() error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	c.close(io.EOF)
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.addr) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.peer.addr) }

func (c *conn) SetDeadline(t time.Time) error {
	return set(c.changed, t, &c.readDeadline, &c.writeDeadline)
}
func (c *conn) SetReadDeadline(t time.Time) error  { return set(c.changed, t, &c.readDeadline) }
func (c *conn) SetWriteDeadline(t time.Time) error { return set(c.changed, t, &c.writeDeadline) }

func set(changed *sync.Cond, t time.Time, deadlines ...*time.Time) error {
	changed.L.Lock()
	defer changed.L.Unlock()
	for _, d := range deadlines {
		*d = t
	}
	changed.Broadcast()
	return nil
}
