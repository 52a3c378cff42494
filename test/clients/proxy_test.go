package clients

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// callMark is in every call's bytes, in JSON and in protobuf, and in no heartbeat's.
var callMark = []byte("subject-")

// A network is what lies between a client and its nodes: a TCP proxy for each.
type network struct {
	mu        sync.Mutex
	unplugged bool
	// losing mutes the next node that gets a call.
	losing bool
	muted  *proc.Node
	// inUse got the last call.
	inUse       *proc.Node
	connections []net.Conn
}

// expose returns an address that leads to one of a node's ports.
func (n *network) expose(t *testing.T, node *proc.Node, addr string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go n.connect(client, node, addr)
		}
	}()
	return listener.Addr().String()
}

func (n *network) connect(client net.Conn, node *proc.Node, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	if !n.admit(client) {
		return
	}
	go func() {
		relay(server, client, func(data []byte) bool {
			n.sent(node, data)
			return true
		})
		server.Close()
	}()
	// A connection that has lost bytes stays mute, since what follows them would make no sense.
	audible := true
	relay(client, server, func([]byte) bool {
		audible = audible && n.hears(node)
		return audible
	})
}

func relay(to, from net.Conn, passes func([]byte) bool) {
	buffer := make([]byte, 32<<10)
	for {
		size, err := from.Read(buffer)
		if err == nil && passes(buffer[:size]) {
			_, err = to.Write(buffer[:size])
		}
		if err != nil {
			return
		}
	}
}

func (n *network) admit(client net.Conn) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.connections = append(n.connections, client)
	return !n.unplugged
}

func (n *network) sent(to *proc.Node, data []byte) {
	if !bytes.Contains(data, callMark) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.inUse = to
	if n.losing {
		n.losing, n.muted = false, to
	}
}

func (n *network) hears(node *proc.Node) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.muted != node
}

func (n *network) nodeInUse() *proc.Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.inUse
}

func (n *network) loseAnswer() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.losing = true
}

func (n *network) unplug() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unplugged = true
	for _, c := range n.connections {
		c.Close()
	}
	n.connections = nil
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unplugged, n.losing, n.muted = false, false, nil
}
