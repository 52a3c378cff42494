package ring

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"time"
)

func TestStreamsAreBoundedInNumberAndSize(t *testing.T) {
	tr, err := listen(SystemNetwork{}, netip.AddrPortFrom(loopback, 0), loopback)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = tr.Shutdown() }()
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", tr.advertised.String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		return conn
	}
	var last net.Conn
	for range maxAccepted {
		dial()
		last = <-tr.StreamCh()
	}
	if _, err := io.ReadAll(dial()); err != nil {
		t.Errorf("one too many was not closed: %v", err)
	}

	last.Close()
	last.Close()
	sender := dial()
	go func() { _, _ = sender.Write(make([]byte, 2*maxStreamBytes)) }()
	if n, err := io.Copy(io.Discard, <-tr.StreamCh()); n != maxStreamBytes {
		t.Errorf("read %d bytes, then %v", n, err)
	}
}
