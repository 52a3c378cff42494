package ring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/hashicorp/memberlist"
)

const (
	// maxPacketBytes is the most that UDP carries.
	maxPacketBytes = 64 << 10
	// maxAccepted is how many streams others may have open to this node. Each lasts for
	// streamTimeout at most, and is read before it is known to be a member's.
	maxAccepted = 128
	// maxStreamBytes has room for the descriptions of over a thousand members.
	maxStreamBytes = 1 << 20
	// portTries bounds the search for a port that is free for both TCP and UDP.
	portTries = 20
	// errorPause keeps a failing socket, as when files run out, from spinning.
	errorPause = 100 * time.Millisecond
)

// transport carries memberlist over a Network.
type transport struct {
	network    Network
	advertised netip.AddrPort
	listener   net.Listener
	socket     net.PacketConn
	packets    chan *memberlist.Packet
	streams    chan net.Conn
	accepted   chan struct{}

	ctx     context.Context // ends every dial and stream
	cancel  context.CancelFunc
	readers sync.WaitGroup
}

func listen(network Network, bind netip.AddrPort, advertise netip.Addr) (*transport, error) {
	t := &transport{network: network, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn), accepted: make(chan struct{}, maxAccepted)}
	port, err := t.bind(bind)
	for try := 1; err != nil && bind.Port() == 0 && try < portTries; try++ {
		port, err = t.bind(bind)
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("the gossip port %s is in use: stop what holds it, or choose another with --gossip-port", bind)
	case err != nil:
		return nil, fmt.Errorf("cannot open the gossip port: %w", err)
	}
	t.advertised = netip.AddrPortFrom(advertise, port)
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.readers.Go(func() { forward(t.ctx, t.streams, t.accept) })
	buffer := make([]byte, maxPacketBytes)
	t.readers.Go(func() { forward(t.ctx, t.packets, func() (*memberlist.Packet, error) { return t.receive(buffer) }) })
	return t, nil
}

// bind opens one port for both streams and packets.
func (t *transport) bind(at netip.AddrPort) (port uint16, err error) {
	t.listener, err = t.network.Listen(at.String())
	if err != nil {
		return 0, err
	}
	bound, err := netip.ParseAddrPort(t.listener.Addr().String())
	if err == nil {
		t.socket, err = t.network.ListenPacket(netip.AddrPortFrom(at.Addr(), bound.Port()).String())
	}
	if err != nil {
		t.listener.Close()
	}
	return bound.Port(), err
}

// forward passes what next returns to memberlist, until ctx ends.
func forward[T any](ctx context.Context, to chan<- T, next func() (T, error)) {
	for ctx.Err() == nil {
		item, err := backoff.Retry(ctx, next, backoff.WithBackOff(backoff.NewConstantBackOff(errorPause)), backoff.WithMaxElapsedTime(0))
		if err != nil {
			return
		}
		select {
		case to <- item:
		case <-ctx.Done():
		}
	}
}

func (t *transport) accept() (net.Conn, error) {
	for {
		conn, err := t.listener.Accept()
		if err != nil {
			return nil, err
		}
		select {
		case t.accepted <- struct{}{}:
			return t.closeOnShutdown(conn, func() { <-t.accepted }), nil
		default:
			conn.Close()
		}
	}
}

func (t *transport) receive(buffer []byte) (*memberlist.Packet, error) {
	n, from, err := t.socket.ReadFrom(buffer)
	if err != nil {
		return nil, err
	}
	return &memberlist.Packet{Buf: bytes.Clone(buffer[:n]), From: from, Timestamp: time.Now()}, nil
}

// closeOnShutdown makes Shutdown close conn, which memberlist would leave to its deadline.
func (t *transport) closeOnShutdown(conn net.Conn, closed func()) net.Conn {
	disown := context.AfterFunc(t.ctx, func() { conn.Close() })
	return &stream{Conn: conn, limited: io.LimitReader(conn, maxStreamBytes), release: sync.OnceFunc(func() {
		disown()
		closed()
	})}
}

type stream struct {
	net.Conn
	limited io.Reader
	release func()
}

func (s *stream) Read(p []byte) (int, error) { return s.limited.Read(p) }

func (s *stream) Close() error {
	s.release()
	return s.Conn.Close()
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.advertised.Addr().AsSlice(), int(t.advertised.Port()), nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) WriteTo(b []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err == nil {
		_, err = t.socket.WriteTo(b, net.UDPAddrFromAddrPort(to))
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	conn, err := t.network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return t.closeOnShutdown(conn, func() {}), nil
}

func (t *transport) Shutdown() error {
	t.cancel()
	err := errors.Join(t.listener.Close(), t.socket.Close())
	t.readers.Wait()
	return err
}
