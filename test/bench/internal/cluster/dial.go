package cluster

import (
	"context"
	"io"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/varco-limiter/varco/test/bench/internal/load"
	"github.com/varco-limiter/varco/test/bench/internal/rawgrpc"
)

// Transport is a way of asking.
type Transport int

// The transports. Redis has only its own protocol, where a batch is a pipeline.
const (
	Unary Transport = iota
	Batch
	HTTP
	Client       // Varco's Go client
	ClientBlocks // the same, with blocks
	Reserved     // a reserve and its settlement, each a unary call to Varco
)

// PerCall returns how many checks go in one call.
func (t Transport) PerCall() int {
	if t == Batch {
		return 100
	}
	return 1
}

// Dial returns callers that are dealt out over the nodes in turn. Over gRPC those of
// one node share a connection. All are closed when ctx ends.
func (c *Cluster) Dial(ctx context.Context, t Transport, l Limit, count int) ([]load.Caller, error) {
	if t == Client || t == ClientBlocks {
		return c.dialClient(ctx, t == ClientBlocks, l, count)
	}
	dialect, shared := c.driver.dialect(t, l), map[*Node]*grpc.ClientConn{}
	callers := make([]load.Caller, count)
	for i := range callers {
		var err error
		switch n := c.Nodes[i%len(c.Nodes)]; {
		case c.System == Redis:
			callers[i], err = dialTCP(ctx, n.Peer, load.Redis, dialect)
		case t == HTTP:
			callers[i], err = dialTCP(ctx, n.HTTP, load.HTTP, dialect)
		default:
			if shared[n] == nil {
				if shared[n], err = dialGRPC(n.GRPC); err == nil {
					closeWith(ctx, shared[n])
				}
			}
			callers[i] = load.GRPC(shared[n], dialect)
			if t == Reserved {
				callers[i] = load.GRPC(shared[n], settling(shared[n], dialect))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return callers, nil
}

func dialTCP(ctx context.Context, addr *net.TCPAddr, caller func(net.Conn, load.Dialect) load.Caller, d load.Dialect) (load.Caller, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
	if err != nil {
		return nil, err
	}
	closeWith(ctx, conn)
	return caller(conn, d), nil
}

func dialGRPC(addr *net.TCPAddr) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr.String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(rawgrpc.StreamWindow),
		grpc.WithStaticConnWindowSize(rawgrpc.ConnectionWindow),
	)
}

func closeWith(ctx context.Context, conn io.Closer) {
	context.AfterFunc(ctx, func() { conn.Close() })
}
