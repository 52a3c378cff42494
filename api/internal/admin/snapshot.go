package admin

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/consensus/backup"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node"
)

// stallTimeout is how long a caller may leave a file standing. A node saves one at a time,
// and no replica shortens its log during a restore.
const stallTimeout = state.UploadPatience / 2

// SaveSnapshot streams the region's state.
func (s *Service) SaveSnapshot(r *varcov1.SaveSnapshotRequest, stream grpc.ServerStreamingServer[varcov1.SaveSnapshotResponse]) error {
	file := &download{stream: stream}
	err := s.Node.SaveSnapshot(stream.Context(), file, r.AllowStale)
	if file.begun { // It changes nothing, but takes data out, even if it is broken off.
		s.audit(stream.Context(), "snapshot save", nil, "whole", err == nil)
	}
	return err
}

// RestoreSnapshot replaces the region's state.
func (s *Service) RestoreSnapshot(stream grpc.ClientStreamingServer[varcov1.RestoreSnapshotRequest, varcov1.RestoreSnapshotResponse]) error {
	file := &upload[varcov1.RestoreSnapshotRequest]{stream: stream, data: (*varcov1.RestoreSnapshotRequest).GetData}
	force := file.receive().GetForce()
	restored, err := s.Node.RestoreSnapshot(stream.Context(), file, force)
	if err != nil {
		s.audit(stream.Context(), "snapshot restore", err, "force", force)
		return err
	}
	s.audit(stream.Context(), "snapshot restore", nil, "force", force, "of", restored.Region, "as_of", restored.At,
		"buckets", restored.Buckets, "overrides", restored.Overrides, "revision", restored.Revision)
	return stream.SendAndClose(&varcov1.RestoreSnapshotResponse{Region: s.Node.Status().Region, PolicyRevision: restored.Revision})
}

type download struct {
	stream grpc.ServerStreamingServer[varcov1.SaveSnapshotResponse]
	begun  bool
}

func (d *download) Write(data []byte) (int, error) {
	d.begun = true
	for part := range slices.Chunk(data, backup.FrameBytes) {
		message := &varcov1.SaveSnapshotResponse{Data: bytes.Clone(part)} // gRPC may keep it
		if err := promptly(func() error { return d.stream.Send(message) }); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// An upload is a file that comes in the data of a stream's messages.
type upload[Message any] struct {
	stream grpc.ServerStream
	data   func(*Message) []byte
	unread []byte
	err    error
}

func (u *upload[Message]) Read(into []byte) (int, error) {
	for len(u.unread) == 0 && u.err == nil {
		u.receive()
	}
	n := copy(into, u.unread)
	u.unread = u.unread[n:]
	return n, u.err
}

// receive takes the next message. After an error that is nil, and Read returns the error.
func (u *upload[Message]) receive() *Message {
	message := new(Message)
	u.err = promptly(func() error { return u.stream.RecvMsg(message) })
	if u.err != nil {
		return nil
	}
	u.unread = u.data(message)
	return message
}

// promptly bounds one send or receipt. The call's end then ends that too.
func promptly(transfer func() error) error {
	done := make(chan error, 1)
	go func() { done <- transfer() }()
	select {
	case err := <-done:
		return err
	case <-time.After(stallTimeout):
		return &node.Error{Kind: node.ErrUnavailable, Cause: fmt.Errorf("the file stood still for %s", stallTimeout)}
	}
}
