package grpcapi

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// slowNode holds each batch that has checks for as long as a test wants, which
// no real node does.
type slowNode struct {
	call.Node
	entered, release chan struct{}
}

func newSlowNode() slowNode {
	return slowNode{entered: make(chan struct{}, 1000), release: make(chan struct{})}
}

func (slowNode) Stale() bool { return false }

func (n slowNode) CheckBatch(ctx context.Context, _ []bucket.Check, ds []bucket.Decision) error {
	for i := range ds {
		n.entered <- struct{}{}
		<-n.release
		ds[i].Combine(nil, nil)
	}
	return ctx.Err()
}

func TestStreamAnswersOutOfOrderAndFinishesOnShutdown(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	n := newSlowNode()
	s := New(listen.Port{TCPListener: l}, new(access.Gate), &call.Limiter{Node: n}, varcov1.UnimplementedAdminServer{}, nil, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { _ = s.Serve() })
	conn, err := grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	stream, err := varcov1.NewLimiterClient(conn).CheckStream(ctx)
	if err != nil {
		t.Fatal(err)
	}

	if err := errors.Join(
		stream.Send(&varcov1.CheckStreamRequest{Id: 1, Checks: []*varcov1.CheckRequest{{}}}),
		stream.Send(&varcov1.CheckStreamRequest{Id: 2}),
	); err != nil {
		t.Error(err)
	}
	if got, err := stream.Recv(); got.GetId() != 2 {
		t.Errorf("behind a slow message: got %v, %v", got, err)
	}
	<-n.entered
	running.Go(func() { s.Shutdown(ctx) })
	<-s.stopping
	close(n.release)
	if got, err := stream.Recv(); got.GetId() != 1 || len(got.Decisions) != 1 {
		t.Errorf("in flight at shutdown: got %v, %v", got, err)
	}
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("after shutdown: got %v", err)
	}
}

// eagerStream has messages ready to be read.
type eagerStream struct {
	grpc.ServerStream
	ctx            context.Context
	message        []byte
	left, answered int
}

func (s *eagerStream) Context() context.Context { return s.ctx }

func (s *eagerStream) RecvMsg(m any) error {
	if s.left == 0 {
		return io.EOF
	}
	s.left--
	m.(*call.Call).In = append([]byte(nil), s.message...)
	return nil
}

func (s *eagerStream) SendMsg(any) error {
	s.answered++
	return nil
}

func TestStreamDecidesABoundedNumberAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSlowNode()
		s := &Server{limiter: &call.Limiter{Node: n}}
		stream := &eagerStream{ctx: t.Context(), left: 200, message: marshal(t, &varcov1.CheckStreamRequest{Checks: []*varcov1.CheckRequest{{}}})}
		ended := make(chan error)
		go func() { ended <- s.checkStream(stream, func(int) {}) }()
		synctest.Wait()
		if len(n.entered) != maxStreamWorkers {
			t.Errorf("%d messages at once, want %d", len(n.entered), maxStreamWorkers)
		}
		close(n.release)
		if err := <-ended; err != nil || stream.answered != 200 {
			t.Errorf("%d answers, then %v", stream.answered, err)
		}
	})
}
