package listen

import (
	"io"
	"log/slog"
	"net"
	"testing"
	"time"
)

func TestConnectionsPastTheCapHearWhyAndAClosedOneMakesRoom(t *testing.T) {
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	l := New(Port{TCPListener: tcp}, 1, []byte("full"), slog.New(slog.DiscardHandler))
	defer l.Close()
	accepted := make(chan net.Conn, 3)
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			accepted <- c
		}
	}()
	dial := func() net.Conn {
		c, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { c.Close() })
		_ = c.SetDeadline(time.Now().Add(time.Minute))
		return c
	}

	dial()
	first := <-accepted
	first.(*Conn).Begin()
	if got, err := io.ReadAll(dial()); string(got) != "full" {
		t.Errorf("the second connection got %q, %v", got, err)
	}
	first.Close()
	third := dial()
	<-accepted
	l.CloseConnections()
	if got, err := io.ReadAll(third); len(got) != 0 || err != nil {
		t.Errorf("the third connection got %q, %v", got, err)
	}
}
