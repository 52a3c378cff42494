package relay

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"time"
)

// echo adds a host that sends back whatever it is sent.
func echo(t *testing.T, r *Relay, site string, number byte) Host {
	h := Host{Site: site, Real: netip.AddrFrom4([4]byte{127, 9, 0, number}), Public: netip.AddrFrom4([4]byte{127, 9, 1, number})}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: h.Real.AsSlice()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go io.Copy(conn, conn) //nolint:errcheck // the caller sees what fails
		}
	}()
	h.Ports = []uint16{listener.Addr().(*net.TCPAddr).AddrPort().Port()}
	if err := r.Add(h); err != nil {
		t.Fatal(err)
	}
	return h
}

func (h Host) at(addr netip.Addr) netip.AddrPort { return netip.AddrPortFrom(addr, h.Ports[0]) }

func roundTrip(t *testing.T, from, to Host) time.Duration {
	conn, err := net.DialTCP("tcp", &net.TCPAddr{IP: from.Real.AsSlice()}, net.TCPAddrFromAddrPort(to.at(to.Public)))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	began, back := time.Now(), make([]byte, 4)
	_ = conn.SetDeadline(began.Add(time.Minute))
	_, _ = io.WriteString(conn, "ciao")
	if _, err := io.ReadFull(conn, back); err != nil || string(back) != "ciao" {
		t.Fatalf("got %q: %v", back, err)
	}
	return time.Since(began)
}

func TestOnlyAnotherSiteIsFar(t *testing.T) {
	endless := New(24 * time.Hour)
	defer endless.Close()
	roundTrip(t, echo(t, endless, "milano", 1), echo(t, endless, "milano", 2))

	const distance = 40 * time.Millisecond
	r := New(distance)
	defer r.Close()
	milano, roma := echo(t, r, "milano", 3), echo(t, r, "roma", 4)
	if took := roundTrip(t, milano, roma); took < distance {
		t.Errorf("a stream's round trip took %v", took)
	}

	socket := func(h Host) *net.UDPConn {
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(h.at(h.Real)))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		return conn
	}
	from, to, began := socket(milano), socket(roma), time.Now()
	_, _ = from.WriteToUDPAddrPort([]byte("ciao"), roma.at(roma.Public))
	n, sender, err := to.ReadFromUDPAddrPort(make([]byte, 8))
	if took := time.Since(began); err != nil || n != 4 || sender != milano.at(milano.Public) || took < distance/2 {
		t.Errorf("%d bytes came from %v after %v: %v", n, sender, took, err)
	}
}
