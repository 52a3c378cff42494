// Package listen bounds the connections of an API port, and the bytes that they hold.
package listen

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// MaxConnections is how many connections one port serves at a time.
const MaxConnections = 10_000

// Room is MaxConnections, or a third of the process's file descriptors if that is less:
// two full ports must leave some for the log and for peers.
func Room() int { return int(min(descriptors()/3, MaxConnections)) }

const (
	acceptPause = 100 * time.Millisecond
	lingerTime  = time.Second
	// maxRefusals is how many refused connections may wait to hear why.
	maxRefusals = 64
)

// Port is a bound socket.
type Port struct {
	*net.TCPListener
	// Wrap, if set, returns a faster way to read and write a connection that was accepted.
	Wrap func(*net.TCPConn) net.Conn
}

// Listener refuses connections past a cap, and outlasts a failing Accept.
type Listener struct {
	Port
	// MaxHeld is the budget of Conn.Hold.
	MaxHeld int64
	// SlowAfter is how long a connection may hold part of a full budget without progress.
	SlowAfter time.Duration
	// Overloads counts what was refused or cut for want of room.
	Overloads atomic.Uint64

	// descriptors is how many files the process may have open.
	descriptors int64

	max      int
	refusal  []byte
	tls      *tls.Config
	refusing chan struct{}
	log      *slog.Logger
	warnings rate.Sometimes

	largeReads turnstile
	held       atomic.Int64
	// arrivals counts the connections that have come. It is the clock by which idle ones are
	// compared, and costs a request less than the time would.
	arrivals atomic.Uint64

	mu      sync.Mutex
	open    connections
	clients map[netip.Prefix]connections
	// parked counts those of them whose checks wait.
	parked int
	// sweptAt is when slow connections were last looked for.
	sweptAt time.Time
}

// New wraps l. A connection past maxConns takes the place of an idle one, or else is sent
// refusal, and closed.
func New(l Port, maxConns int, refusal []byte, log *slog.Logger) *Listener {
	return &Listener{
		Port: l, MaxHeld: MaxHeldBytes, SlowAfter: slowAfter, max: maxConns, refusal: refusal, log: log,
		refusing: make(chan struct{}, maxRefusals), open: connections{}, clients: map[netip.Prefix]connections{},
		warnings: rate.Sometimes{Interval: time.Minute}, descriptors: descriptors(),
	}
}

// Accept fails only once l is closed: a process that is out of file descriptors
// for a moment must not lose its port for good.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		tcp, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if err != nil {
			l.warn("cannot accept connections", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		c := &Conn{Conn: tcp, tcp: tcp, listener: l, client: clientOf(tcp.RemoteAddr())}
		if l.Wrap != nil {
			c.Conn = l.Wrap(tcp)
		}
		if l.admit(c) {
			if l.tls != nil {
				c.secure(l.tls)
			}
			return c, nil
		}
		l.Overloaded("refusing connections", "open", l.max)
		l.refuse(c)
	}
}

func (l *Listener) refuse(c *Conn) {
	select {
	case l.refusing <- struct{}{}:
		go func() {
			_, _ = c.Write(l.refusal) // it fits the empty send buffer
			c.Linger()
			c.Close()
			<-l.refusing
		}()
	default:
		c.Close()
	}
}

// Overloaded counts one refusal, and now and then logs it.
func (l *Listener) Overloaded(message string, args ...any) {
	l.Overloads.Add(1)
	l.warn(message, args...)
}

func (l *Listener) warn(message string, args ...any) {
	l.warnings.Do(func() { l.log.Warn(message, append(args, "addr", l.Addr().String())...) })
}

// CloseConnections cuts every connection that is still open.
func (l *Listener) CloseConnections() {
	l.mu.Lock()
	open := slices.Collect(maps.Keys(l.open))
	l.mu.Unlock()
	for _, c := range open {
		c.tcp.Close()
	}
}

// Conn is a connection that counts against its listener's cap.
type Conn struct {
	net.Conn // tcp, or TLS over it
	tcp      *net.TCPConn
	listener *Listener
	client   netip.Prefix
	linger   atomic.Bool
	// busy counts the requests between Begin and End, and lastUsed is the listener's arrivals at
	// the latest End.
	busy     atomic.Int32
	lastUsed atomic.Uint64

	mu     sync.Mutex
	held   int
	closed bool
	// progressAt is when it last drew on the budget afresh, or gave some of it back.
	progressAt time.Time
}

// Overloaded counts a refusal on c's listener.
func (c *Conn) Overloaded(message string, args ...any) { c.listener.Overloaded(message, args...) }

// Linger makes Close wait briefly for the client to finish sending. Closing on
// unread input resets the connection, which loses the answer that says why.
func (c *Conn) Linger() { c.linger.Store(true) }

// Close closes c and frees its place.
func (c *Conn) Close() error {
	c.dropHeld()
	if c.linger.Load() && c.Conn.(interface{ CloseWrite() error }).CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, c.tcp)
	}
	c.listener.mu.Lock()
	c.listener.forget(c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}
