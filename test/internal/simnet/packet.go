package simnet

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// maxQueued is how many packets a socket keeps unread. It drops the rest.
const maxQueued = 256

type packet struct {
	data []byte
	from netip.AddrPort
}

type socket struct {
	host     *Host
	addr     netip.AddrPort
	changed  *sync.Cond
	queue    []packet
	deadline time.Time
	closed   bool
}

// ListenPacket opens a port for packets.
func (h *Host) ListenPacket(addr string) (net.PacketConn, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	bound, err := bind(h, addr, h.sockets)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: "udp", Err: err}
	}
	s := &socket{host: h, addr: bound, changed: sync.NewCond(&h.net.mu)}
	h.sockets[bound.Port()] = s
	return s, nil
}

func (s *socket) WriteTo(b []byte, addr net.Addr) (int, error) {
	to, err := netip.ParseAddrPort(addr.String())
	if err != nil {
		return 0, err
	}
	n := s.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	other := n.hosts[to.Addr()]
	switch {
	case s.closed:
		return 0, net.ErrClosed
	case s.host.dead:
		return 0, &net.OpError{Op: "write", Net: "udp", Err: syscall.ENETDOWN}
	case other == nil || s.host.paused || n.cut(s.host, other):
		return len(b), nil
	}
	if delay, lost := n.travel(s.host, other); !lost {
		p := packet{bytes.Clone(b), s.addr}
		time.AfterFunc(delay, func() { n.receive(p, to) })
	}
	return len(b), nil
}

func (n *Network) receive(p packet, at netip.AddrPort) {
	n.mu.Lock()
	defer n.mu.Unlock()
	h := n.hosts[at.Addr()]
	if s := h.sockets[at.Port()]; s != nil && !h.dead && len(s.queue) < maxQueued {
		s.queue = append(s.queue, p)
		s.changed.Broadcast()
	}
}

func (s *socket) ReadFrom(b []byte) (int, net.Addr, error) {
	s.host.net.mu.Lock()
	defer s.host.net.mu.Unlock()
	for !s.closed && (len(s.queue) == 0 || s.host.paused) {
		if !waitUntil(s.changed, s.deadline) {
			return 0, nil, &net.OpError{Op: "read", Net: "udp", Err: os.ErrDeadlineExceeded}
		}
	}
	if s.closed {
		return 0, nil, net.ErrClosed
	}
	p := s.queue[0]
	s.queue = s.queue[1:]
	return copy(b, p.data), net.UDPAddrFromAddrPort(p.from), nil
}

func (s *socket) Close() error {
	s.host.net.mu.Lock()
	defer s.host.net.mu.Unlock()
	if !s.closed {
		s.closed = true
		delete(s.host.sockets, s.addr.Port())
		s.changed.Broadcast()
	}
	return nil
}

func (s *socket) LocalAddr() net.Addr               { return net.UDPAddrFromAddrPort(s.addr) }
func (s *socket) SetDeadline(t time.Time) error     { return s.SetReadDeadline(t) }
func (s *socket) SetReadDeadline(t time.Time) error { return set(s.changed, t, &s.deadline) }
func (s *socket) SetWriteDeadline(time.Time) error  { return nil } // a write never waits
