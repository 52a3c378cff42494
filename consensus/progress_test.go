package consensus

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

// pieceBytes is more than Raft's transport buffers, so that each piece is sent by itself.
const pieceBytes = 512 << 10

// sendSnapshot sends some pieces with a pause before each, and then what rest gives.
func sendSnapshot(leader *transport, size int64, pieces int, pause time.Duration, rest io.Reader) <-chan error {
	var parts []io.Reader
	for range pieces {
		parts = append(parts, waiting(func() { time.Sleep(pause) }), bytes.NewReader(make([]byte, pieceBytes)))
	}
	sent := make(chan error, 1)
	go func() {
		request := &raft.InstallSnapshotRequest{Term: 1, Size: size}
		sent <- leader.InstallSnapshot("b", "b", request, &raft.InstallSnapshotResponse{}, io.MultiReader(append(parts, rest)...))
	}()
	return sent
}

// waiting is an empty reader that takes its time.
type waiting func()

func (w waiting) Read([]byte) (int, error) {
	w()
	return 0, io.EOF
}

func TestASnapshotThatStallsLetsTheMainLoopGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, follower := linked(t)
		sendSnapshot(leader, 2*pieceBytes, 1, 0, waiting(func() { <-t.Context().Done() }))
		rpc, began := <-follower.Consumer(), time.Now()
		watchdog := time.AfterFunc(time.Hour, func() { follower.Close() })
		defer watchdog.Stop()

		// After a failure Raft reads again, to drain the connection.
		for range 2 {
			_, err := io.Copy(io.Discard, rpc.Reader)
			if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != rpcTimeout {
				t.Errorf("the read ended after %v with %v", time.Since(began), err)
			}
		}
	})
}

func TestASnapshotThatMovesSlowlyArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, follower := linked(t)
		const size = 4 * pieceBytes
		sent := sendSnapshot(leader, size, 4, 0, bytes.NewReader(nil))
		rpc := <-follower.Consumer()
		// 32 KiB a second is a quarter of what Raft's own deadline asks for.
		for got := 0; got < size; got += 32 << 10 {
			time.Sleep(time.Second)
			_, err := io.CopyN(io.Discard, rpc.Reader, 32<<10)
			if err != nil {
				t.Fatalf("after %d bytes: %v", got, err)
			}
		}
		rpc.Respond(&raft.InstallSnapshotResponse{Success: true}, nil)
		must(t, <-sent)
	})
}

func TestASnapshotWithPausesArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, follower := linked(t)
		sent := sendSnapshot(leader, 20*pieceBytes, 20, rpcTimeout-time.Millisecond, bytes.NewReader(nil))
		rpc := <-follower.Consumer()
		_, err := io.CopyN(io.Discard, rpc.Reader, 20*pieceBytes)
		must(t, err)
		rpc.Respond(&raft.InstallSnapshotResponse{Success: true}, nil)
		must(t, <-sent)
	})
}

// Raft would wait two hours for a gigabyte, and replicate nothing else to that member.
func TestALeaderGivesUpOnAFollowerThatTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, _ := linked(t)
		began := time.Now()
		err := <-sendSnapshot(leader, 1<<30, 4, 0, bytes.NewReader(nil))
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) > time.Minute {
			t.Errorf("it gave up after %v with %v", time.Since(began), err)
		}
	})
}

// Raft does not dial again when a connection from its pool turns out closed, so a vote
// would be lost.
func TestAnIdleConnectionStaysOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, follower := linked(t)
		for range 2 {
			go func() {
				select {
				case rpc := <-follower.Consumer():
					rpc.Respond(&raft.RequestVoteResponse{Granted: true}, nil)
				case <-t.Context().Done():
				}
			}()
			must(t, leader.RequestVote("b", "b", &raft.RequestVoteRequest{Term: 1}, &raft.RequestVoteResponse{}))
			time.Sleep(time.Hour)
		}
	})
}
