package cluster

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/rawgrpc"
)

// Way is how batches reach a node.
type Way string

// The ways.
const (
	OverHTTP   Way = "http"
	OverUnary  Way = "unary"
	OverStream Way = "stream"
)

// DialFlood returns a caller of batches, with a connection of its own to one node of Varco. That
// is closed when ctx ends.
func (c *Cluster) DialFlood(ctx context.Context, n *Node, way Way, f *load.Flood) (load.Caller, error) {
	if way == OverHTTP {
		return dialTCP(ctx, n.HTTP, f.HTTP, jsonBatchDialect(c.Limit))
	}
	conn, err := dialGRPC(n.GRPC)
	if err != nil {
		return nil, err
	}
	closeWith(ctx, conn)
	dialect := varco{}.dialect(Batch, c.Limit)
	if way == OverUnary {
		conn.Connect()
		return f.Unary(conn, dialect), nil
	}
	dialect.Path = varcov1.Limiter_CheckStream_FullMethodName
	return f.Stream(ctx, conn, dialect, streamRefusal)
}

func jsonBatchDialect(l Limit) load.Dialect {
	check := varco{}.dialect(HTTP, l).Request(1)
	return load.Dialect{
		Path: "/v1/check/batch",
		Request: func(checks int) []byte {
			return fmt.Appendf(nil, `{"checks":[%s%s]}`, bytes.Repeat(fmt.Appendf(nil, "%s,", check), checks-1), check)
		},
		Read: func(body []byte, t *load.Tally) error {
			// A decision ends with its limits, and no other list ends just before a brace but the last.
			for decision := range bytes.SplitSeq(bytes.TrimPrefix(body, []byte(`{"decisions":[`)), []byte("]},")) {
				if err := readVarcoJSON(decision, t); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// streamRefusal returns the error in a CheckStreamResponse, if it has one.
func streamRefusal(answer []byte) error {
	const failure = 3
	return rawgrpc.Fields(answer, func(f rawgrpc.Field) error {
		if f.Number != failure {
			return nil
		}
		var e varcov1.StreamError
		if err := proto.Unmarshal(f.Bytes, &e); err != nil {
			return err
		}
		return fmt.Errorf("%s: %w", e.Detail, load.Shed{RetryAfter: time.Duration(e.RetryAfterMs) * time.Millisecond})
	})
}

// Standing returns whom a node of Varco takes for the leader, and how many terms its region has lost.
func (c *Cluster) Standing(ctx context.Context, n *Node) (leader string, termsLost int64, err error) {
	status, err := varco{}.status(ctx, n)
	for _, m := range status.GetMembers() {
		termsLost += int64(m.Losses)
	}
	return status.GetLeader(), termsLost, err
}
