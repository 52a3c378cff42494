package gateways

import (
	"bufio"
	"bytes"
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
	// close refuses new connections.
	close func()
	// fault, once set, meets what the gateway sends in the node's place.
	fault atomic.Pointer[fault]
	// staysReady spares health checks the fault, so that they cannot take the node out of use.
	staysReady atomic.Bool
	// asking counts the connections that were opened for a question, and not for a health check.
	asking atomic.Int64

	mu   sync.Mutex
	sent strings.Builder
}

// A fault is one way for a node to fail. It ends the connection by returning an error.
type fault func(gateway io.Writer) error

func drops(io.Writer) error { return io.EOF }

func hangs(io.Writer) error { return nil }

func answers(status string) fault {
	return func(gateway io.Writer) error {
		_, _ = io.WriteString(gateway, "HTTP/1.1 "+status+"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
		return io.EOF
	}
}

func newTap(t *testing.T, node string) *tap {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	tp := &tap{addr: l.Addr().String(), close: func() { l.Close() }}
	go func() {
		for {
			gateway, err := l.Accept()
			if err != nil {
				return
			}
			go tp.relay(gateway.(*net.TCPConn), node)
		}
	}()
	return tp
}

func (tp *tap) relay(gateway *net.TCPConn, addr string) {
	defer gateway.Close()
	node, err := net.Dial("tcp", addr)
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
			spared := tp.staysReady.Load() && bytes.HasPrefix(b, []byte("GET /readyz"))
			if f := tp.fault.Load(); f != nil && !spared {
				return len(b), (*f)(gateway)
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
