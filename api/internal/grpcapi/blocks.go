package grpcapi

import (
	"context"
	"sync"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// The tags of a TakeBlocksRequest, and of each WantedBlock in it.
const (
	tagBlocks = 1<<3 | wire.Bytes

	tagCheck = 1<<3 | wire.Bytes
	tagWant  = 2<<3 | wire.Varint
)

func (g generated) ReturnBlocks(ctx context.Context, r *varcov1.ReturnBlocksRequest) (*varcov1.ReturnBlocksResponse, error) {
	if err := g.limiter.ReturnBlocks(ctx, r); err != nil {
		return nil, err
	}
	return &varcov1.ReturnBlocksResponse{}, nil
}

// takeBlocks asks for the blocks side by side, so that they share commits.
func (s *Server) takeBlocks(ctx context.Context, c *call.Call, ticket shed.Ticket) error {
	defer ticket.Leave()
	wanted, err := splitWanted(c.In)
	if err != nil {
		return err
	}
	ticket.Decoded(len(wanted))
	answers := make([]*call.Call, len(wanted))
	var takers sync.WaitGroup
	for i := range wanted {
		one := call.New(call.Check)
		answers[i] = one
		takers.Go(func() {
			block, err := s.takeBlock(ctx, wanted[i], one)
			encodeBlock(one, block, err)
		})
	}
	takers.Wait()
	for _, one := range answers {
		b, start := wire.Open(c.Out, 1)
		c.Out = wire.Close(append(b, one.Out...), start)
		one.Release()
	}
	return nil
}

func splitWanted(b []byte) (wanted [][]byte, err error) {
	if len(b) > call.MaxBytes {
		return nil, errTooLong
	}
	r := wire.Read(b)
	for r.Next() {
		if r.Tag != tagBlocks {
			return nil, call.Within("request", r.Unknown())
		}
		if len(wanted) == bucket.MaxBatch {
			return nil, call.ErrTooManyBlocks
		}
		wanted = append(wanted, r.Bytes)
	}
	return wanted, call.Within("request", r.Err)
}

func (s *Server) takeBlock(ctx context.Context, wanted []byte, c *call.Call) (node.Block, error) {
	var check []byte
	var want int64
	r := wire.Read(wanted)
	for r.Next() {
		switch r.Tag {
		case tagCheck:
			check = r.Bytes
		case tagWant:
			want = int64(r.Number)
		default:
			return node.Block{}, call.Within("block", r.Unknown())
		}
	}
	if r.Err != nil {
		return node.Block{}, call.Within("block", r.Err)
	}
	if err := decodeCheck(check, c); err != nil {
		return node.Block{}, call.Within("check", err)
	}
	return s.limiter.TakeBlock(ctx, c, want)
}

func encodeBlock(c *call.Call, block node.Block, err error) {
	switch {
	case err != nil:
		c.Out = appendFailure(c.Out, 4, err)
	case block.Checks > 0:
		b, start := wire.Open(wire.AppendString(wire.AppendNumber(c.Out, 1, block.Checks), 2, block.Token), 3)
		c.Out = wire.Close(appendDecision(b, c, 0, len(c.Incoming) > 0), start)
	}
}
