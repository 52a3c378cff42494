package httpapi

import (
	"context"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/shed"
)

// decideOrWait decides a call that may wait, and ends the wait if its caller hangs up.
func decideOrWait(sender context.Context, limiter *call.Limiter, ctx *fasthttp.RequestCtx, c *call.Call, ticket shed.Ticket) error {
	sender, hangUp := context.WithCancel(sender)
	defer hangUp()
	socket, stopWatching := ctx.Conn().(*conn), func() {}
	err := limiter.DecideOrWait(sender, c, ticket, func() bool {
		if !socket.Park() {
			return false
		}
		stop := socket.watch(hangUp)
		stopWatching = func() {
			stop()
			socket.Unpark()
		}
		return true
	})
	stopWatching()
	return err
}

// watch calls gone if the caller closes the connection before stop is called. Only a read shows that,
// and fasthttp makes none while a handler runs. What a caller that pipelines sends meanwhile is kept
// for its next request, up to a bound past which it is no longer watched.
func (c *conn) watch(gone func()) (stop func()) {
	_ = c.Conn.SetReadDeadline(time.Time{}) // If c is closed, the read says so.
	done := make(chan struct{})
	go func() {
		defer close(done)
		var next [256]byte
		for len(c.early) < maxHeaderBytes {
			n, err := c.Conn.Read(next[:])
			c.early = append(c.early, next[:n]...)
			if err != nil {
				gone() // After stop, that ends nothing.
				return
			}
		}
	}()
	return func() {
		c.reading.set = time.Unix(1, 0)
		_ = c.Conn.SetReadDeadline(c.reading.set)
		<-done
	}
}

// receive reads what watch has kept, and then the socket.
func (c *conn) receive(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}
