package listen

import (
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"
)

// port is a listener whose connections a test may give any client.
type port struct {
	*Listener
	t *testing.T
}

func newPort(t *testing.T, room int) port {
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { tcp.Close() })
	return port{New(Port{TCPListener: tcp}, room, nil, slog.New(slog.DiscardHandler)), t}
}

// arrive returns nil for a connection that is refused.
func (p port) arrive(from string) *Conn {
	tcp, err := net.DialTCP("tcp", nil, p.Addr().(*net.TCPAddr))
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { tcp.Close() })
	client := clientOf(net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(from), 1)))
	c := &Conn{Conn: tcp, tcp: tcp, listener: p.Listener, client: client}
	if !p.admit(c) {
		return nil
	}
	return c
}

func isCut(c *Conn) bool { return c.tcp.SetDeadline(time.Time{}) != nil }

func TestAFullPortClosesTheLongestIdleOfTheAddressWithMost(t *testing.T) {
	for name, hog := range map[string][4]string{
		"one address": {"192.0.2.1", "192.0.2.1", "::ffff:192.0.2.1", "192.0.2.1"},
		"one network": {"2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8::4"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPort(t, 5)
			modest, busy, used, idle := p.arrive("192.0.2.7"), p.arrive(hog[0]), p.arrive(hog[1]), p.arrive(hog[2])
			last := p.arrive(hog[3])
			busy.Begin()
			used.Begin()
			used.End()
			if p.Overloads.Load() != 0 {
				t.Error("a connection was closed while there was room")
			}
			if p.arrive("192.0.2.8") == nil {
				t.Fatal("another address was kept out")
			}
			for _, c := range []*Conn{modest, busy, used, last} {
				if isCut(c) {
					t.Errorf("the connection of %v that came as number %d was closed", c.client, c.lastUsed.Load())
				}
			}
			if !isCut(idle) || idle.Begin() {
				t.Error("the connection that was idle longest can still be used")
			}
			idle.Close()
			if len(p.open) != 5 {
				t.Errorf("%d connections are counted, want 5", len(p.open))
			}
		})
	}
}

func TestOneAddressMayHaveEveryConnection(t *testing.T) {
	p := newPort(t, 3)
	var all []*Conn
	for range 3 {
		all = append(all, p.arrive("192.0.2.1"))
		all[len(all)-1].Begin()
	}
	if p.arrive("192.0.2.2") != nil {
		t.Error("a busy connection made room")
	}
	for _, c := range all {
		c.Close()
	}
	if len(p.clients) != 0 {
		t.Errorf("%d clients are remembered", len(p.clients))
	}
}

func TestSlowConnectionsGiveUpAFullBudget(t *testing.T) {
	p := newPort(t, 9)
	p.MaxHeld, p.SlowAfter = 1000, time.Minute
	small, slow, brisk, newcomer := p.arrive("192.0.2.1"), p.arrive("192.0.2.1"), p.arrive("192.0.2.1"), p.arrive("192.0.2.1")
	small.Hold(OwnBytes)
	slow.Hold(OwnBytes + 600)
	slow.progressAt = slow.progressAt.Add(-time.Hour)
	slow.Hold(1) // A trickle is no progress.
	if !brisk.Hold(OwnBytes+300) || isCut(slow) {
		t.Error("a slow connection was cut while there was room")
	}
	if !newcomer.Hold(OwnBytes+600) || !isCut(slow) || isCut(small) || isCut(brisk) {
		t.Errorf("cut: the slow one %v, the small one %v, the brisk one %v", isCut(slow), isCut(small), isCut(brisk))
	}
}
