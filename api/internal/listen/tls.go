package listen

import (
	"crypto/tls"
	"errors"
	"io"
	"time"
)

// handshakeWrites bounds what a handshake sends. Its reads are under the deadline of
// the Read that begins it.
const handshakeWrites = 10 * time.Second

const plainAnswer = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\nThis port takes HTTPS.\n"

// HTTPS makes l's connections speak TLS. A refusal would take a handshake, which is
// the very cost that it is meant to spare, so those past the cap are only closed.
func (l *Listener) HTTPS(c *tls.Config) { l.tls, l.refusal = c, nil }

type secured struct{ *tls.Conn }

func (c *Conn) secure(config *tls.Config) {
	_ = c.tcp.SetWriteDeadline(time.Now().Add(handshakeWrites))
	c.Conn = secured{tls.Server(c.Conn, config)}
}

func (s secured) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		_, _ = io.WriteString(plain.Conn, plainAnswer)
	}
	return n, err
}

// TLS returns what the handshake settled, or nil for plain text.
func (c *Conn) TLS() *tls.ConnectionState {
	if s, ok := c.Conn.(secured); ok {
		return new(s.ConnectionState())
	}
	return nil
}
