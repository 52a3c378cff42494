package grpcapi

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/identify"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/node"
)

// FuzzDecodeReserve holds the parts that a stream's fuzzing leaves out to the generated code.
func FuzzDecodeReserve(f *testing.F) {
	f.Add(marshal(f, &varcov1.ReserveRequest{TtlMs: new(int64(5)), Rates: map[string]string{"l": "1/s"}, Incoming: &varcov1.Incoming{
		Peer: []byte("192.0.2.1"), Method: []byte("GET"), Path: []byte("/\xff"), Host: []byte("h"), Headers: []*varcov1.Header{{Name: []byte("a"), Value: []byte("b")}},
	}}))
	f.Fuzz(func(t *testing.T, in []byte) {
		c, want := &call.Call{Op: call.Reserve, In: in}, new(varcov1.ReserveRequest)
		if err := decodeCall(c, false); err != nil {
			if call.Describe(err).Code != codes.InvalidArgument {
				t.Error(err)
			}
			return
		}
		if err := proto.Unmarshal(in, want); err != nil || c.TTL.Milliseconds() != want.GetTtlMs() || len(c.Checks[0].Rates) != len(want.Rates) || (len(c.Incoming) == 1) != (want.Incoming != nil) {
			t.Fatalf("got %+v, want %v; %v", c, want, err)
		}
		for _, got := range c.Incoming {
			w := want.Incoming
			same := got.Method == string(w.Method) && got.Path == string(w.Path) && got.Host == string(w.Host) && len(got.Headers) == len(w.Headers)
			for i := 0; same && i < len(w.Headers); i++ {
				same = strings.EqualFold(got.Headers[i].Name, string(w.Headers[i].Name)) && got.Headers[i].Value == string(w.Headers[i].Value)
			}
			if !same {
				t.Errorf("got %+v, want %v", got, w)
			}
		}
	})
}

// generousNode grants every block in full.
type generousNode struct{ call.Node }

func (generousNode) TakeBlock(_ context.Context, _ *bucket.Check, want int64, d *bucket.Decision) (node.Block, error) {
	d.Combine(nil, nil)
	return node.Block{Checks: want, Token: "t"}, nil
}

func FuzzTakeBlocks(f *testing.F) {
	f.Add(marshal(f, &varcov1.TakeBlocksRequest{Blocks: []*varcov1.WantedBlock{{Checks: 9, Check: &varcov1.CheckRequest{Attributes: map[string]string{"a": "b"}}}, {}}}))
	identifier := identify.Start(func() *policy.Policy { return nil }, slog.New(slog.DiscardHandler))
	f.Cleanup(identifier.Close)
	s := &Server{limiter: &call.Limiter{Node: generousNode{}, Identifier: identifier}}
	f.Fuzz(func(t *testing.T, in []byte) {
		var request varcov1.TakeBlocksRequest
		var answer varcov1.TakeBlocksResponse
		c := &call.Call{Op: call.Batch, In: in}
		ticket, _ := s.limiter.Enter(c.Op, len(in)) // Nothing else is in flight.
		if s.takeBlocks(t.Context(), c, ticket) != nil || proto.Unmarshal(in, &request) != nil {
			return
		}
		if err := proto.Unmarshal(c.Out, &answer); err != nil || len(answer.Blocks) != len(request.Blocks) {
			t.Fatalf("%v was answered with %v, %v", &request, &answer, err)
		}
		for i, b := range answer.Blocks {
			if b.Error == nil && b.Checks != max(request.Blocks[i].Checks, 0) {
				t.Errorf("%v was answered with %v", request.Blocks[i], b)
			}
		}
	})
}
