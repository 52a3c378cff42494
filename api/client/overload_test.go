package client_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/test/bufconn"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/api/internal/render"
	"github.com/varco-limiter/varco/api/internal/shed"
	"github.com/varco-limiter/varco/api/varcov1"
)

// sheddingNodes stands for every node of a region. It sheds all but settlements while refusals last.
type sheddingNodes struct {
	varcov1.UnimplementedLimiterServer
	refusals, asked atomic.Int64
}

func (n *sheddingNodes) sheds() bool {
	n.asked.Add(1)
	return n.refusals.Add(-1) >= 0
}

func (n *sheddingNodes) Charge(context.Context, *varcov1.ChargeRequest) (*varcov1.Decision, error) {
	if n.sheds() {
		return nil, render.Status(shed.ShortestDelay)
	}
	return &varcov1.Decision{Allowed: true}, nil
}

func (n *sheddingNodes) CheckBatch(context.Context, *varcov1.CheckBatchRequest) (*varcov1.CheckBatchResponse, error) {
	if n.sheds() {
		return nil, render.Status(shed.ShortestDelay)
	}
	return &varcov1.CheckBatchResponse{}, nil
}

func (*sheddingNodes) Settle(context.Context, *varcov1.SettleRequest) (*varcov1.Amendment, error) {
	return &varcov1.Amendment{Changed: true}, nil
}

func (n *sheddingNodes) CheckStream(stream varcov1.Limiter_CheckStreamServer) error {
	for {
		message, err := stream.Recv()
		if err != nil {
			return err
		}
		answer := &varcov1.CheckStreamResponse{Id: message.Id}
		if len(message.Checks) > 0 && n.sheds() {
			answer.Error = &varcov1.StreamError{Code: uint32(codes.Unavailable), RetryAfterMs: 1000}
		}
		for i := 0; i < len(message.Checks) && answer.Error == nil; i++ {
			answer.Decisions = append(answer.Decisions, &varcov1.Decision{Allowed: true})
		}
		if err := stream.Send(answer); err != nil {
			return err
		}
	}
}

// onTwoSheddingNodes runs a test on virtual time.
func onTwoSheddingNodes(t *testing.T, refusals int64, test func(*testing.T, *client.Client, *sheddingNodes)) {
	synctest.Test(t, func(t *testing.T) {
		nodes, port, server := new(sheddingNodes), bufconn.Listen(1<<16), grpc.NewServer()
		nodes.refusals.Store(refusals)
		varcov1.RegisterLimiterServer(server, nodes)
		go func() { _ = server.Serve(port) }()
		defer server.Stop()
		dial := grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return port.DialContext(ctx) })
		c := must(client.New(client.Config{Addrs: []string{"127.0.0.1:1", "127.0.0.1:2"}, DialOptions: []grpc.DialOption{dial}}))
		defer c.Close()
		synctest.Wait()
		test(t, c, nodes)
	})
}

var callsThatAreShed = map[string]func(context.Context, *client.Client) error{
	"Check": func(ctx context.Context, c *client.Client) error {
		_, err := c.Check(ctx, client.Request{})
		return err
	},
	"CheckBatch": func(ctx context.Context, c *client.Client) error {
		_, err := c.CheckBatch(ctx, nil)
		return err
	},
	"Charge": func(ctx context.Context, c *client.Client) error {
		_, err := c.Charge(ctx, client.Request{})
		return err
	},
}

func TestAShedCallGoesToAnotherNodeAndThenWaits(t *testing.T) {
	for name, call := range callsThatAreShed {
		for refusals, least := range map[int64]time.Duration{1: 0, 2: time.Second} {
			onTwoSheddingNodes(t, refusals, func(t *testing.T, c *client.Client, nodes *sheddingNodes) {
				began := time.Now()
				err := call(t.Context(), c)
				if took := time.Since(began); err != nil || took < least || took > least*3/2 || nodes.asked.Load() != refusals+1 {
					t.Errorf("%s, shed %d times: %v after %v and %d calls", name, refusals, err, took, nodes.asked.Load())
				}
			})
		}
	}
}

func TestOverloadedNodesGetNoStormOfRetries(t *testing.T) {
	for name, call := range callsThatAreShed {
		onTwoSheddingNodes(t, 1<<30, func(t *testing.T, c *client.Client, nodes *sheddingNodes) {
			var callers sync.WaitGroup
			for range 200 {
				callers.Go(func() {
					if err := call(t.Context(), c); !errors.Is(err, client.ErrOverloaded) || !errors.Is(err, client.ErrUnanswered) {
						t.Errorf("%s: got %v", name, err)
					}
				})
				time.Sleep(10 * time.Millisecond)
			}
			callers.Wait()
			// That took five seconds at most, and each node is asked about once a second.
			if asked := nodes.asked.Load(); asked > 20 {
				t.Errorf("%s: the nodes were asked %d times", name, asked)
			}
		})
	}
}

func TestAShedBatchKeepsNoSettlementWaiting(t *testing.T) {
	onTwoSheddingNodes(t, 2, func(t *testing.T, c *client.Client, _ *sheddingNodes) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		if _, err := c.CheckBatch(ctx, nil); !errors.Is(err, client.ErrOverloaded) {
			t.Errorf("a batch with no time to wait: got %v", err)
		}
		if a, err := c.Settle(ctx, "reservation"); !a.Changed || time.Since(began) > 0 {
			t.Errorf("got %+v, %v, after %v", a, err, time.Since(began))
		}
	})
}
