package client_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/varco-limiter/varco/api/client"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// heat repeats a check until a block decides it, and returns how many were allowed.
func heat(t testing.TB, c *client.Client, r client.Request) (allowed int64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		d := must(c.Check(t.Context(), r))
		allowed++
		if !d.Allowed {
			t.Fatalf("denied before any block: %+v", d)
		} else if d.FromBlock {
			return allowed
		}
	}
	t.Fatal("no block came")
	return 0
}

// returns watches a client's ReturnBlocks calls.
type returns struct {
	// late says that one ended after the nodes may have charged its blocks in full.
	late  atomic.Bool
	asked atomic.Pointer[time.Time]
}

func (r *returns) option() grpc.DialOption {
	return grpc.WithUnaryInterceptor(func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, o ...grpc.CallOption) error {
		if method == varcov1.Limiter_TakeBlocks_FullMethodName {
			r.asked.CompareAndSwap(nil, new(time.Now()))
		}
		err := invoke(ctx, method, in, out, conn, o...)
		if asked := r.asked.Load(); asked != nil && time.Since(*asked) >= 2*bucket.BlockLasts {
			r.late.Store(true)
		}
		return err
	})
}

func TestUnusedUnitsComeBack(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	observer := connect(t, client.Config{Addrs: addrs})
	for _, ending := range []string{"closing", "going cold"} {
		// A machine so busy that a block runs out proves nothing, so that try is repeated.
		for try := 0; ; try++ {
			var watch returns
			c := connect(t, client.Config{Addrs: addrs, Blocks: true, DialOptions: []grpc.DialOption{watch.option()}})
			r := request("batch", fmt.Sprint(ending, try))
			r.Cost = 3
			want := 30000 - 3*heat(t, c, r)
			if ending == "closing" {
				watch.late.CompareAndSwap(false, c.Close() != nil)
			}
			eventually(t, "the block is back", func() bool { return remaining(t, observer, r) == want || watch.late.Load() })
			if remaining(t, observer, r) == want {
				break
			} else if try == 10 {
				t.Fatalf("after %s, %d are left, want %d", ending, remaining(t, observer, r), want)
			}
		}
	}
}

func TestABlockIsNotSpentPastItsTime(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	w := newWires()
	c := connect(t, client.Config{Addrs: addrs, Blocks: true, DialOptions: w.options()})
	r := request("hot", "h")
	heat(t, c, r)
	// No later block can arrive, and the refiller is stuck waiting for one.
	w.mute(addrs[0], true)
	muted := time.Now()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	time.Sleep(time.Until(muted.Add(bucket.BlockLasts)))
	if d, err := c.Check(ended, r); err == nil {
		t.Errorf("got %+v", d)
	}
}

func TestBlocksNeverAdmitBeyondTheLimit(t *testing.T) {
	t.Parallel()
	const subjects, limit = 4, 30000
	members, addrs := startCluster(t, 3)
	var (
		admitted          [subjects]atomic.Int64
		total, fromBlocks atomic.Int64
		callers           sync.WaitGroup
	)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	// The owner of the first subject dies with blocks out.
	owner := must(members[0].node.Bucket(ctx, "bulk", []bucket.Attribute{{Name: "batch", Value: "0"}})).Owner
	victim := members[owner[1]-'0']
	for i := range 3 {
		// One client starts on that node, whichever it is, and so loses it.
		cfg := client.Config{Addrs: addrs, Blocks: true}
		if i == 0 {
			cfg.Addrs, cfg.WhenUnanswered = []string{victim.addr}, client.Deny
		}
		c := connect(t, cfg)
		for subject := range subjects {
			callers.Go(func() {
				for r := request("batch", fmt.Sprint(subject)); ; {
					d, err := c.Check(ctx, r)
					switch {
					case err != nil:
						t.Errorf("client %d did not fail over: %v", i, err)
						return
					case d.Allowed:
						total.Add(1)
						if d.FromBlock {
							fromBlocks.Add(1)
						}
						if admitted[subject].Add(1) == limit/3 && subject == 0 {
							victim.kill()
						}
					case d.Unanswered, d.Reason == client.Exhausted && !d.Degraded:
						return
					default:
						time.Sleep(10 * time.Millisecond) // its partition has no owner yet
					}
				}
			})
		}
	}
	callers.Wait()
	for subject := range subjects {
		// A loss costs one allowance, the blocks that were out another, and each lost grant less.
		if n := admitted[subject].Load(); n > limit || n < limit/2 {
			t.Errorf("subject %d: %d admitted under a limit of %d", subject, n, limit)
		}
	}
	if fromBlocks.Load() < total.Load()/10 {
		t.Errorf("only %d of %d came from blocks", fromBlocks.Load(), total.Load())
	}
}

func TestALimitWithoutBlocksIsExact(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	c := connect(t, client.Config{Addrs: addrs, Blocks: true})
	// A concurrency limit gives none, and so the check gets none for its other limit.
	r := request("user", "ada", "viewer", "v")
	for i := range 1001 {
		if d := must(c.Check(t.Context(), r)); d.FromBlock || d.Allowed != (i < 1000) {
			t.Fatalf("check %d: %+v", i, d)
		}
	}
}

func TestOneBadBlockFailsAlone(t *testing.T) {
	t.Parallel()
	_, addrs := startCluster(t, 1)
	conn := must(grpc.NewClient(addrs[0], grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	limiter, check := varcov1.NewLimiterClient(conn), &varcov1.CheckRequest{Attributes: map[string]string{"batch": "b"}}
	blocks := must(limiter.TakeBlocks(t.Context(), &varcov1.TakeBlocksRequest{Blocks: []*varcov1.WantedBlock{
		{Check: &varcov1.CheckRequest{Cost: new(int64(-1))}, Checks: 5}, {Check: check}, {Check: check, Checks: 70},
	}})).Blocks
	if blocks[0].Error.GetField() != "check.cost" || blocks[1].Error == nil || blocks[2].Checks != 70 || blocks[2].Decision.Limits[0].Remaining != 29930 {
		t.Fatalf("got %v", blocks)
	}
	_, err := limiter.ReturnBlocks(t.Context(), &varcov1.ReturnBlocksRequest{Blocks: []*varcov1.SpentBlock{{Token: blocks[2].Token}, {Token: "forged"}}})
	if want := "rpc error: code = InvalidArgument desc = blocks[1].token: not a block of this region"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if _, err := limiter.TakeBlocks(t.Context(), &varcov1.TakeBlocksRequest{Blocks: make([]*varcov1.WantedBlock, 1001)}); err == nil {
		t.Error("1001 blocks were accepted")
	}
}

func BenchmarkCheck(b *testing.B) {
	_, addrs := startCluster(b, 1)
	var subjects [100]string
	for i := range subjects {
		subjects[i] = fmt.Sprint("subject-", i)
	}
	for _, blocks := range []bool{false, true} {
		c := connect(b, client.Config{Addrs: addrs, Blocks: blocks})
		b.Run(fmt.Sprint("blocks=", blocks), func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(32)
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					d, err := c.Check(context.Background(), client.Request{Attributes: []client.Attribute{{Name: "hot", Value: subjects[i%len(subjects)]}}})
					if err != nil || !d.Allowed {
						b.Error(d, err)
					}
				}
			})
		})
	}
}
