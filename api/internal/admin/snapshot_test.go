package admin

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/node"
)

// stalled is a caller that neither sends nor reads until its call ends.
type stalled struct {
	grpc.ServerStream
	ended chan struct{}
}

func (s stalled) SendMsg(any) error { <-s.ended; return io.EOF }
func (s stalled) RecvMsg(any) error { <-s.ended; return io.EOF }

func TestATransferThatStandsStillIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller := stalled{ended: make(chan struct{})}
		defer close(caller.ended)
		saving := &download{stream: &grpc.GenericServerStream[varcov1.SaveSnapshotRequest, varcov1.SaveSnapshotResponse]{ServerStream: caller}}
		restoring := &upload[varcov1.RestoreSnapshotRequest]{stream: caller}
		for _, transfer := range []func([]byte) (int, error){saving.Write, restoring.Read} {
			if _, err := transfer(make([]byte, 1)); !errors.Is(err, node.ErrUnavailable) {
				t.Error(err)
			}
		}
	})
}
