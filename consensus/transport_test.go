package consensus

import (
	"context"
	"io"
	"net"
	"reflect"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/consensus/state"
)

func linked(t *testing.T) (leader, follower *transport) {
	open := func(id state.MemberID, dial Dialer) *transport {
		s := newStreams(id, dial)
		tr := &transport{streams: s, NetworkTransport: raft.NewNetworkTransport(s, 1, rpcTimeout, io.Discard)}
		t.Cleanup(func() { tr.Close() })
		return tr
	}
	follower = open("b", nil)
	leader = open("a", func(context.Context, state.MemberID) (net.Conn, error) {
		near, far := net.Pipe()
		follower.streams.offer(far)
		return near, nil
	})
	return leader, follower
}

// Beside the main loop, a heartbeat that waited for a full disk once set a leader's
// term back, and made it follow a member that had long stopped.
func TestHeartbeatsTakeNoShortCut(t *testing.T) {
	leader, follower := linked(t)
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

func TestRaftHearsOfEveryRefusalButAFailedWrite(t *testing.T) {
	failedWrite := raft.AppendEntriesResponse{Term: 1}
	for name, want := range map[string]raft.AppendEntriesResponse{
		"a success":    {Term: 1, Success: true},
		"a gap":        {Term: 1, NoRetryBackoff: true},
		"a later term": {Term: 2},
	} {
		leader, follower := linked(t)
		leader.setWanted(func(raft.ServerID, uint64) bool { return true })
		go func() {
			for _, answer := range []raft.AppendEntriesResponse{failedWrite, failedWrite, want} {
				rpc := <-follower.Consumer()
				rpc.Respond(&answer, nil)
			}
		}()
		var got raft.AppendEntriesResponse
		must(t, leader.AppendEntries("b", "b", &raft.AppendEntriesRequest{Term: 1, PrevLogEntry: 1}, &got))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: Raft heard %+v", name, got)
		}
	}
}
