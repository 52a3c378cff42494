package gateways

import (
	"bufio"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A tap stands where one node would, and watches how a gateway asks it.
type tap struct {
	addr string
	// cut makes the node drop every request of this gateway's, and close refuses its connections too.
	cut, close func()
	// asking counts the connections that were opened for a question, and not for a health check.
	asking atomic.Int64

	mu   sync.Mutex
	sent strings.Builder
}

func newTap(t *testing.T, node string) *tap {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	alive, die := context.WithCancel(t.Context())
	tp := &tap{addr: l.Addr().String(), cut: die, close: func() { l.Close() }}
	go func() {
		for {
			gateway, err := l.Accept()
			if err != nil {
				return
			}
			go tp.relay(alive, gateway.(*net.TCPConn), node)
		}
	}()
	return tp
}

func (tp *tap) relay(alive context.Context, gateway *net.TCPConn, addr string) {
	defer gateway.Close()
	node, err := new(net.Dialer).DialContext(alive, "tcp", addr)
	if err != nil {
		return
	}
	defer node.Close()
	in := bufio.NewReader(gateway)
	if start, _ := in.Peek(len("GET /v1/")); string(start) == "GET /v1/" {
		tp.asking.Add(1)
	}
	sent := make(chan struct{})
	go func() {
		_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
			if alive.Err() != nil {
				return 0, alive.Err()
			}
			tp.record(b)
			return node.Write(b)
		}), in)
		_ = node.(*net.TCPConn).CloseWrite()
		close(sent)
	}()
	_, _ = io.Copy(gateway, node)
	_ = gateway.CloseWrite()
	<-sent
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func (tp *tap) record(b []byte) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	tp.sent.Write(b)
}

// carried reports whether the gateway has sent a text, in any letter case.
func (tp *tap) carried(text string) bool {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return strings.Contains(strings.ToLower(tp.sent.String()), strings.ToLower(text))
}
