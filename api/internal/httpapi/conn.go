package httpapi

import (
	"bytes"
	"net"

	"github.com/varco-limiter/varco/api/internal/listen"
)

// A conn remembers how its latest request began. fasthttp forgets the target of a
// request that it cannot read, and nginx must hear of that in its own dialect.
type conn struct {
	*listen.Conn
	start [48]byte
	known int
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.known += copy(c.start[c.known:], p[:n])
	return n, err
}

// Write ends a request, since gateways do not pipeline.
func (c *conn) Write(p []byte) (int, error) {
	c.known = 0
	return c.Conn.Write(p)
}

func (c *conn) dialect() dialect {
	_, rest, _ := bytes.Cut(c.start[:c.known], []byte(" "))
	target, _, _ := bytes.Cut(rest, []byte(" "))
	d, _ := dialectOf(target)
	return d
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
