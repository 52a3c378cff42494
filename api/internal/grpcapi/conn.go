package grpcapi

import (
	"context"
	"net"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/internal/shed"
)

// A conn counts the bytes of messages that gRPC holds for one connection. gRPC limits what each
// call may hold, but not the sum, which for all the calls that a port allows is terabytes.
//
// A request counts from when its bytes arrive until it has been handled, and an answer from
// then until its bytes leave. The bytes of a call that was broken off stay counted, so the
// connections that break off most are the first to be cut.
//
// gRPC has no hook for bytes that it has buffered, so conn reads the headers of HTTP/2's frames
// as they pass. FuzzFrameCounter compares that with x/net's reader, and
// TestTheConnectionThatHoldsMostIsCut fails if gRPC's framing stops matching these counts.
type conn struct {
	net.Conn
	credentials.AuthInfo
	socket   *listen.Conn
	listener *listen.Listener
	in, out  frameCounter
	late     lateWatch
	brake    shed.Brake
	// cut ends the connection: nothing else interrupts a receive.
	cut func()
}

func connOf(ctx context.Context) *conn {
	p, _ := peer.FromContext(ctx)
	return p.AuthInfo.(*conn)
}

func (c *conn) hold(n int) {
	if !c.socket.Hold(n) {
		c.listener.Shed()
	}
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.hold(c.in.data(p[:n]))
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	c.hold(-c.out.data(p))
	return c.Conn.Write(p)
}

// counting makes conns, above TLS if there is any.
type counting struct {
	credentials.TransportCredentials
	listener *listen.Listener
}

func (t counting) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	plain, info, err := t.TransportCredentials.ServerHandshake(socket)
	if err != nil {
		return nil, nil, err
	}
	c := &conn{Conn: plain, AuthInfo: info, socket: socket.(*listen.Conn), listener: t.listener}
	c.cut, c.in.left = c.socket.Cut, len(http2.ClientPreface)
	return c, c, nil
}

// A frameCounter follows one direction of HTTP/2, by its frames' headers alone.
type frameCounter struct {
	header [9]byte
	known  int // of header
	left   int // of the frame's payload
	isData bool
}

// data returns how many of the next bytes are the payload of DATA frames.
func (f *frameCounter) data(p []byte) (total int) {
	for len(p) > 0 {
		if n := min(f.left, len(p)); n > 0 {
			p, f.left = p[n:], f.left-n
			if f.isData {
				total += n
			}
			continue
		}
		n := copy(f.header[f.known:], p)
		p, f.known = p[n:], f.known+n
		if f.known == len(f.header) {
			h := &f.header
			f.known, f.left, f.isData = 0, int(h[0])<<16|int(h[1])<<8|int(h[2]), http2.FrameType(h[3]) == http2.FrameData
		}
	}
	return total
}
