package cluster

import (
	"context"
	"errors"

	"google.golang.org/grpc"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/rawgrpc"
)

var errNotSettled = errors.New("a settlement changed nothing, or did not reach the owner")

// settling returns a dialect whose call is a reserve, and which settles each one that is allowed
// before it counts the answer.
func settling(conn *grpc.ClientConn, check load.Dialect) load.Dialect {
	const reservation = 9
	return load.Dialect{
		Path:    varcov1.Limiter_Reserve_FullMethodName,
		Request: check.Request, // Attributes and units are the same fields of both requests.
		Read: func(decision []byte, t *load.Tally) error {
			err := rawgrpc.Fields(decision, func(f rawgrpc.Field) error {
				if f.Number != reservation {
					return nil
				}
				return settle(conn, f.Bytes)
			})
			if err != nil {
				return err
			}
			return check.Read(decision, t)
		},
	}
}

func settle(conn *grpc.ClientConn, reservation []byte) error {
	const changed, degraded = 1, 2
	request := rawgrpc.Append(nil, rawgrpc.Field{Number: 1, Bytes: reservation})
	var amendment []byte
	err := conn.Invoke(context.Background(), varcov1.Limiter_Settle_FullMethodName, &request, &amendment, grpc.ForceCodecV2(rawgrpc.Codec{}))
	if err != nil {
		return err
	}
	var set [degraded + 1]bool
	err = rawgrpc.Fields(amendment, func(f rawgrpc.Field) error {
		if f.Number <= degraded {
			set[f.Number] = f.Int != 0
		}
		return nil
	})
	if err == nil && (!set[changed] || set[degraded]) {
		return errNotSettled
	}
	return err
}
