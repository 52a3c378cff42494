package httpapi

import (
	"bytes"
	"errors"
	"net"
	"runtime"
	"time"

	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/internal/shed"
)

// A conn counts the bytes that a connection holds, and keeps the first bytes of its latest request.
// When fasthttp cannot read a request, its error handler is not told the target. The answer depends
// on the target all the same: nginx, for one, takes any refusal but a 403 for an outage.
// TestFasthttpForgetsTheTargetOfABadRequest fails once fasthttp makes this unnecessary.
type conn struct {
	*listen.Conn
	start [48]byte
	known int

	reading, writing deadline
	// received is the size of this request so far, and held what it and its answer hold.
	received, held int
	// busy says that Begin was called, and End has yet to be.
	busy  bool
	brake shed.Brake
	// early is what arrived while a check waited.
	early []byte
}

var errNoRoom = errors.New("this node holds too many large requests and answers: try another")

// hold makes n what c holds, and fails if that is more than before and does not fit.
func (c *conn) hold(n int) error {
	n = max(n, listen.OwnBytes)
	if more := n - c.held; more != 0 {
		if !c.Hold(more) {
			c.Hold(-more)
			c.Overloaded("refusing large requests and answers")
			return errNoRoom
		}
		c.held = n
	}
	return nil
}

// A deadline reaches the socket only before it is used, and once it has moved by a
// second: fasthttp sets three for each request, and each costs a timer's update.
type deadline struct{ wanted, set time.Time }

func (d *deadline) apply(set func(time.Time) error) error {
	if d.wanted.Sub(d.set).Abs() < time.Second {
		return nil
	}
	d.set = d.wanted
	return set(d.set)
}

func (c *conn) SetReadDeadline(t time.Time) error  { c.reading.wanted = t; return nil }
func (c *conn) SetWriteDeadline(t time.Time) error { c.writing.wanted = t; return nil }

func (c *conn) SetDeadline(t time.Time) error {
	c.reading.wanted, c.writing.wanted = t, t
	return nil
}

func (c *conn) Read(p []byte) (int, error) {
	if c.known == 0 {
		// The next request is seldom there yet. On a busy node it is once the others
		// have had their turn, which saves a read that finds nothing.
		runtime.Gosched()
		c.received = 0
	}
	// For a long body, p is all the room that fasthttp has made for the rest of it.
	if err := c.hold(c.received + len(p)); err != nil {
		return 0, err
	}
	if err := c.reading.apply(c.Conn.SetReadDeadline); err != nil {
		return 0, err
	}
	// A connection is idle whenever it waits for its caller, or else one byte of a request would
	// keep its place in a full port.
	if c.busy {
		c.End()
	}
	n, err := c.receive(p)
	c.busy = true
	if !c.Begin() {
		return 0, net.ErrClosed
	}
	c.received += n
	c.known += copy(c.start[c.known:], p[:n])
	return n, err
}

// Write takes the next Read for the start of a new request. That is wrong only for a client that
// pipelines, which no gateway does.
func (c *conn) Write(p []byte) (int, error) {
	c.known = 0
	// A short answer always goes out: it may be the very refusal.
	if len(p) > listen.OwnBytes {
		if err := c.hold(c.received + len(p)); err != nil {
			return 0, err
		}
	}
	if err := c.writing.apply(c.Conn.SetWriteDeadline); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// target returns as much of the latest request's target as c remembers.
func (c *conn) target() []byte {
	_, rest, _ := bytes.Cut(c.start[:c.known], []byte(" "))
	target, _, _ := bytes.Cut(rest, []byte(" "))
	return target
}

// accepting hands out conns.
type accepting struct{ *listen.Listener }

func (l accepting) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c.(*listen.Conn)}, nil
}
