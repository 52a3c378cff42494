package grpcapi

import (
	"context"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/internal/wire"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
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

func (s *Server) takeBlocks(ctx context.Context, c *call.Call, ticket shed.Ticket) error {
	defer ticket.Leave()
	encoded, err := splitWanted(c.In)
	if err != nil {
		return err
	}
	ticket.Decoded(len(encoded))
	wanted := make(call.WantedBlocks, len(encoded))
	defer wanted.Release()
	for i := range wanted {
		w := &wanted[i]
		w.Call = call.New(call.Block)
		w.Err = decodeWanted(encoded[i], w)
	}
	s.limiter.TakeBlocks(ctx, wanted)
	for i := range wanted {
		b, start := wire.Open(c.Out, 1)
		c.Out = wire.Close(appendBlock(b, &wanted[i]), start)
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

func decodeWanted(b []byte, w *call.WantedBlock) error {
	var check []byte
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagCheck:
			check = r.Bytes
		case tagWant:
			w.Want = int64(r.Number)
		default:
			return call.Within("block", r.Unknown())
		}
	}
	if r.Err != nil {
		return call.Within("block", r.Err)
	}
	return call.Within("check", decodeCheck(check, w.Call))
}

func appendBlock(b []byte, w *call.WantedBlock) []byte {
	if w.Err != nil {
		return appendFailure(b, 4, w.Err)
	}
	if w.Block.Checks == 0 {
		return b
	}
	b = wire.AppendString(wire.AppendNumber(b, 1, w.Block.Checks), 2, w.Block.Token)
	b, start := wire.Open(b, 3)
	return wire.Close(appendDecision(b, w.Call, 0), start)
}
