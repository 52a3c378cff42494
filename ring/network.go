package ring

import (
	"context"
	"net"
	"net/netip"
)

// Network is all that a node knows of sockets and names. Addresses are
// IP:port; streams are TCP and packets UDP.
type Network interface {
	Listen(addr string) (net.Listener, error)
	ListenPacket(addr string) (net.PacketConn, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
	Resolve(ctx context.Context, host string) ([]netip.Addr, error)
}

// SystemNetwork is the operating system's network.
type SystemNetwork struct {
	// From is the source address of the streams that it dials, so that a
	// firewall can tell the nodes of one host apart. If it is zero or
	// unspecified, the system chooses.
	From netip.Addr
}

// Listen opens a TCP port.
func (SystemNetwork) Listen(addr string) (net.Listener, error) {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	return directListener{l.(*net.TCPListener)}, nil
}

type directListener struct{ *net.TCPListener }

func (l directListener) Accept() (net.Conn, error) {
	c, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return Direct(c), nil
}

// ListenPacket opens a UDP port.
func (SystemNetwork) ListenPacket(addr string) (net.PacketConn, error) {
	return net.ListenPacket("udp", addr)
}

// Dial opens a TCP stream.
func (n SystemNetwork) Dial(ctx context.Context, addr string) (net.Conn, error) {
	var dialer net.Dialer
	if n.From.IsValid() && !n.From.IsUnspecified() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(n.From, 0))
	}
	c, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return Direct(c.(*net.TCPConn)), nil
}

// Resolve looks up the addresses of a DNS name.
func (SystemNetwork) Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}
