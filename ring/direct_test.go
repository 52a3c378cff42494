package ring_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/varco-limiter/varco/ring"
)

func pair() (near, far net.Conn, stop func(), err error) {
	var network ring.SystemNetwork
	l, err := network.Listen("127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer l.Close()
	near, err = network.Dial(context.Background(), l.Addr().String())
	if err != nil {
		return nil, nil, nil, err
	}
	far, err = l.Accept()
	return near, far, func() { near.Close(); far.Close() }, err
}

func mustPair(t *testing.T) (near, far net.Conn) {
	near, far, stop, err := pair()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return near, far
}

func TestAStreamIsAConn(t *testing.T) { nettest.TestConn(t, pair) }

func TestAWriteOutlastsAFullSocket(t *testing.T) {
	near, far := mustPair(t)
	sent := bytes.Repeat([]byte("0123456"), 4<<20)
	go func() {
		defer near.Close()
		if n, err := near.Write(sent); n != len(sent) || err != nil {
			t.Errorf("wrote %d of %d bytes: %v", n, len(sent), err)
		}
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d of %d bytes: %v", len(got), len(sent), err)
	}
}

func TestAStreamFailsAsASocketDoes(t *testing.T) {
	near, far := mustPair(t)
	failsWith := func(want error) {
		t.Helper()
		_, err := near.Read(make([]byte, 1))
		if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "read" || !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	_ = near.SetReadDeadline(time.Unix(1, 0))
	failsWith(os.ErrDeadlineExceeded)
	_ = near.SetReadDeadline(time.Time{})
	_ = far.(interface{ SetLinger(int) error }).SetLinger(0)
	far.Close()
	failsWith(syscall.ECONNRESET)
	near.Close()
	failsWith(net.ErrClosed)
}
