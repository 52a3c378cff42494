package grpcapi

import (
	"context"
	"sync"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

// The tags of a TakeBlocksRequest, and of each WantedBlock in it.
const (
	tagBlocks = 1<<3 | delimited

	tagCheck = 1<<3 | delimited
	tagWant  = 2<<3 | varint
)

func (a amender) ReturnBlocks(ctx context.Context, r *varcov1.ReturnBlocksRequest) (*varcov1.ReturnBlocksResponse, error) {
	if err := a.limiter.ReturnBlocks(ctx, r); err != nil {
		return nil, err
	}
	return &varcov1.ReturnBlocksResponse{}, nil
}

// takeBlocks asks for the blocks side by side, so that they share commits.
func (s *Server) takeBlocks(ctx context.Context, c *call.Call) error {
	wanted, err := splitWanted(c.In)
	if err != nil {
		return err
	}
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
		b, start := openMessage(c.Out, 1)
		c.Out = closeMessage(append(b, one.Out...), start)
		one.Release()
	}
	return nil
}

func splitWanted(b []byte) (wanted [][]byte, err error) {
	if len(b) > call.MaxBytes {
		return nil, errTooLong
	}
	var f field
	for len(b) > 0 {
		switch b, err = f.read(b); {
		case err != nil:
			return nil, call.Within("request", err)
		case f.tag != tagBlocks:
			return nil, call.Within("request", f.unknown())
		case len(wanted) == bucket.MaxBatch:
			return nil, call.ErrTooManyBlocks
		}
		wanted = append(wanted, f.bytes)
	}
	return wanted, nil
}

func (s *Server) takeBlock(ctx context.Context, wanted []byte, c *call.Call) (_ node.Block, err error) {
	var (
		check []byte
		want  int64
		f     field
	)
	for len(wanted) > 0 {
		switch wanted, err = f.read(wanted); {
		case err != nil:
			return node.Block{}, call.Within("block", err)
		case f.tag == tagCheck:
			check = f.bytes
		case f.tag == tagWant:
			want = int64(f.number)
		default:
			return node.Block{}, call.Within("block", f.unknown())
		}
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
		b, start := openMessage(appendString(appendNumber(c.Out, 1, block.Checks), 2, block.Token), 3)
		c.Out = closeMessage(appendDecision(b, &c.Decisions[0], len(c.Incoming) > 0), start)
	}
}
