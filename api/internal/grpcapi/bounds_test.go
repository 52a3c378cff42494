package grpcapi

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/listen"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// cramped is a server with bounds that a test can reach, and a well-behaved client of it.
type cramped struct {
	*Server
	t    *testing.T
	node slowNode
	conn *grpc.ClientConn
}

func newCramped(t *testing.T, tighten func(*Server)) *cramped {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	c := &cramped{t: t, node: newSlowNode()}
	c.Server = New(listen.Port{TCPListener: l}, new(access.Gate), &call.Limiter{Node: c.node}, varcov1.UnimplementedAdminServer{}, func() error { return nil }, slog.New(slog.DiscardHandler))
	tighten(c.Server)
	go func() { _ = c.Serve() }()
	c.conn, err = grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		c.conn.Close()
		c.Shutdown(t.Context())
	})
	return c
}

// rude opens a connection with calls of CheckBatch, each of which sends these bytes and no
// more. It lets no answer through. It returns once the server has cut the connection.
func (c *cramped) rude(calls int, data []byte) {
	c.t.Helper()
	conn, err := net.Dial("tcp", c.listener.Addr().String())
	if err != nil {
		c.t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	var headers bytes.Buffer
	for pair := range slices.Chunk([]string{
		":method", "POST", ":scheme", "http", ":authority", "a", ":path", varcov1.Limiter_CheckBatch_FullMethodName, "content-type", "application/grpc",
	}, 2) {
		_ = hpack.NewEncoder(&headers).WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1], Sensitive: true})
	}
	// Once it is cut, these writes fail.
	_, _ = io.WriteString(conn, http2.ClientPreface)
	frames := http2.NewFramer(conn, nil)
	_ = frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 0})
	for i := range uint32(calls) {
		_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: headers.Bytes(), EndHeaders: true})
		for part := range slices.Chunk(data, 16<<10) {
			_ = frames.WriteData(2*i+1, len(data) < 16<<10, part)
		}
	}
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Error("the connection was never cut")
	}
}

func message(size int, start []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)), start...)
}

func TestACallThatNeverSendsItsMessageIsCut(t *testing.T) {
	newCramped(t, func(s *Server) { s.grpc.bounds.receive = 50 * time.Millisecond }).rude(1, nil)
}

func TestOnlyACallThatStaysIsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w lateWatch
		var cuts atomic.Int32
		begin := func() *atomic.Int32 { return w.begin(time.Second, func() { cuts.Add(1) }) }
		// Some call is always waiting, and none for a whole turn.
		call := begin()
		for range 20 {
			time.Sleep(450 * time.Millisecond)
			next := begin()
			call.Add(-1)
			call = next
		}
		synctest.Wait()
		if cuts.Load() != 0 {
			t.Fatal("prompt calls were cut")
		}
		time.Sleep(2 * time.Second)
		synctest.Wait()
		if cuts.Load() != 1 {
			t.Errorf("a call that stayed was cut %d times", cuts.Load())
		}
	})
}

type lenientNode struct{ call.Node }

func (lenientNode) CheckBatch(_ context.Context, _ []bucket.Check, ds []bucket.Decision) error {
	for i := range ds {
		ds[i].Combine(nil, nil)
	}
	return nil
}

func TestTheConnectionThatHoldsMostIsCut(t *testing.T) {
	c := newCramped(t, func(s *Server) {
		s.limiter.Node, s.listener.MaxHeld, s.grpc.bounds.receive = lenientNode{}, 256<<10, time.Hour
		s.listener.SlowAfter = time.Hour
	})
	limiter := varcov1.NewLimiterClient(c.conn)
	stream, err := limiter.CheckStream(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// More than the budget passes in each direction, and none of it stays.
	checks := slices.Repeat([]*varcov1.CheckRequest{{Attributes: map[string]string{"a": strings.Repeat("v", 20)}}}, 1000)
	polite := func() {
		for range 50 {
			_, unary := limiter.CheckBatch(t.Context(), &varcov1.CheckBatchRequest{Checks: checks})
			sent := stream.Send(&varcov1.CheckStreamRequest{Checks: checks})
			if _, err := stream.Recv(); errors.Join(unary, sent, err) != nil {
				t.Fatal(unary, sent, err)
			}
		}
	}
	polite()
	c.rude(8, message(1<<20, make([]byte, 64<<10))) // requests that never end
	batch := marshal(t, &varcov1.CheckBatchRequest{Checks: slices.Repeat([]*varcov1.CheckRequest{{}}, 1000)})
	c.rude(80, message(len(batch), batch)) // answers that never leave
	polite()
	if got := c.Overloads(); got != 2 {
		t.Errorf("%d connections were cut, want 2", got)
	}
}

func TestCallsPastTheCapAreRefusedAtOnce(t *testing.T) {
	c := newCramped(t, func(s *Server) { s.grpc.bounds.calls = 2 })
	limiter, batch := varcov1.NewLimiterClient(c.conn), &varcov1.CheckBatchRequest{Checks: []*varcov1.CheckRequest{{}}}
	ended := make(chan error)
	check := func() {
		_, err := limiter.CheckBatch(t.Context(), batch)
		ended <- err
	}
	for range 2 {
		go check()
		<-c.node.entered
	}
	go check()
	if err := <-ended; status.Code(err) != codes.Unavailable {
		t.Errorf("the third call: got %v", err)
	}
	if _, err := healthpb.NewHealthClient(c.conn).Check(t.Context(), &healthpb.HealthCheckRequest{}); err != nil {
		t.Errorf("another service: got %v", err)
	}
	close(c.node.release)
	admitted := errors.Join(<-ended, <-ended)
	go check()
	if err := errors.Join(admitted, <-ended); err != nil {
		t.Error(err)
	}
}

func TestAStreamEndsWithItsToken(t *testing.T) {
	c := newCramped(t, func(s *Server) { s.grpc.gate.SetAPITokens([]string{"old"}) })
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(t.Context(), "varco-token", "old"))
	defer cancel()
	stream, err := varcov1.NewLimiterClient(c.conn).CheckStream(ctx)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		tokens []string
		want   codes.Code
	}{{[]string{"old"}, codes.OK}, {[]string{"new", "old"}, codes.OK}, {[]string{"new"}, codes.Unauthenticated}} {
		c.grpc.gate.SetAPITokens(step.tokens)
		_ = stream.Send(&varcov1.CheckStreamRequest{})
		if _, err := stream.Recv(); status.Code(err) != step.want {
			t.Errorf("with %q: got %v", step.tokens, err)
		}
	}
}

// FuzzFrameCounter holds the counter to HTTP/2's own reader, wherever the reads end.
func FuzzFrameCounter(f *testing.F) {
	f.Add([]byte("\x00\x00\x02\x00\x00\x00\x00\x00\x01ab\x00\x00\x00\x04\x00\x00\x00\x00\x00\x00\x00\x01\x01\x00\x00\x00\x00\x01c\x00\x01\x00\x00\x01\x00\x00\x00\x03d"), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		var counter frameCounter
		got, want := 0, 0
		for part := range slices.Chunk(stream, int(step)+1) {
			got += counter.data(part)
		}
		for in := bytes.NewReader(stream); ; {
			header, err := http2.ReadFrameHeader(in)
			if err != nil {
				break
			}
			if n, _ := io.CopyN(io.Discard, in, int64(header.Length)); header.Type == http2.FrameData {
				want += int(n)
			}
		}
		if got != want {
			t.Errorf("counted %d, want %d", got, want)
		}
	})
}
