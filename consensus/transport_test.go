package consensus

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/state"
)

// Beside the main loop, a heartbeat that waited for a full disk once set a leader's
// term back, and made it follow a member that had long stopped.
func TestHeartbeatsTakeNoShortCut(t *testing.T) {
	open := func(id state.MemberID, dial Dialer) *transport {
		s := newStreams(id, dial)
		tr := &transport{streams: s, NetworkTransport: raft.NewNetworkTransport(s, 1, rpcTimeout, io.Discard)}
		t.Cleanup(func() { tr.Close() })
		return tr
	}
	follower := open("b", nil)
	leader := open("a", func(context.Context, state.MemberID) (net.Conn, error) {
		near, far := net.Pipe()
		follower.streams.offer(far)
		return near, nil
	})
	aside := make(chan raft.RPC, 1)
	follower.SetHeartbeatHandler(func(rpc raft.RPC) { aside <- rpc })
	go func() {
		heartbeat := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("a")}, Term: 1}
		_ = leader.AppendEntries("b", "b", heartbeat, &raft.AppendEntriesResponse{})
	}()
	select {
	case <-aside:
		t.Error("the heartbeat was handled beside the main loop")
	case <-follower.Consumer():
	}
}
