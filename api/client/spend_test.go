package client

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
)

// lasting returns a block that no slow machine outlives.
func lasting(checks int64) *block {
	b := &block{checks: checks, asked: time.Now().Add(time.Hour), decision: Decision{Allowed: true}}
	b.left.Store(checks)
	return b
}

func withHotCheck(check string) (*blocks, *hotCheck) {
	bs, p := &blocks{seed: maphash.MakeSeed(), counts: map[uint64]int{}}, new(hotCheck)
	bs.hot.Store(&map[string]*hotCheck{check: p})
	return bs, p
}

func TestABlockLastsAsLongAsTheNodesThink(t *testing.T) {
	b := &block{asked: time.Now()}
	if !b.live(b.asked.Add(bucket.BlockLasts-1)) || b.live(b.asked.Add(bucket.BlockLasts)) {
		t.Errorf("the nodes' term is %v, and the client's %v", bucket.BlockLasts, blockLasts)
	}
	bs, p := withHotCheck("c")
	old := lasting(10)
	old.asked = time.Now().Add(-bucket.BlockLasts)
	p.block.Store(old)
	if bs.spend([]byte("c")) != nil {
		t.Error("a block was spent past its time")
	}
}

func TestACheckFromABlockAllocatesNothing(t *testing.T) {
	user := fmt.Sprint("user-", 7)
	bs, p := withHotCheck(string((&Request{Attributes: []Attribute{{"user", user}, {"path", "/"}}, Units: []Amount{{"tokens", 3}}}).appendTo(nil)))
	p.block.Store(lasting(1000))
	c := &Client{blocks: bs}
	if n := testing.AllocsPerRun(100, func() {
		if d, _ := c.Check(context.Background(), Request{Attributes: []Attribute{{"user", user}, {"path", "/"}}, Units: []Amount{{"tokens", 3}}}); !d.Allowed {
			t.Fatal("denied")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestWhatIsReportedIsWhatWasAdmitted(t *testing.T) {
	bs, p := withHotCheck("c")
	var (
		admitted atomic.Int64
		callers  sync.WaitGroup
		spent    []*varcov1.SpentBlock
		done     atomic.Bool
	)
	for range 4 {
		callers.Go(func() {
			for !done.Load() {
				if bs.spend([]byte("c")) != nil {
					admitted.Add(1)
				}
			}
		})
	}
	for len(spent) < 100_000 || admitted.Load() == 0 {
		spent = p.replace(lasting(3), spent)
	}
	spent = p.replace(nil, spent)
	done.Store(true)
	callers.Wait()
	var reported int64
	for _, b := range spent {
		reported += b.Used
		if b.Used > 3 {
			t.Fatalf("a block of 3 admitted %d", b.Used)
		}
	}
	if reported != admitted.Load() {
		t.Errorf("%d reported, %d admitted", reported, admitted.Load())
	}
}

func TestMemoryForHotChecksIsBounded(t *testing.T) {
	bs, _ := withHotCheck("c")
	for i := range 2 * maxCounted {
		for range hotChecks {
			bs.countAllowed(fmt.Append(nil, i))
		}
	}
	counted := len(bs.counts)
	if hot := (&refiller{blocks: bs}).promote(time.Now(), true); len(hot) != maxHot || counted != maxCounted || len(bs.counts) != 0 {
		t.Errorf("%d hot, %d counted, and %d after the round", len(hot), counted, len(bs.counts))
	}
}

func TestBlocksFollowDemand(t *testing.T) {
	for _, tc := range []struct {
		demand  int64
		elapsed time.Duration
		want    int64
	}{
		{1000, 250 * time.Millisecond, 2000},
		{1000, time.Millisecond, 16000}, // a burst
		{20, 250 * time.Millisecond, 40},
		{9, round, 0},
	} {
		if got := blockSize(tc.demand, tc.elapsed); got != tc.want {
			t.Errorf("%d checks in %v: got %d, want %d", tc.demand, tc.elapsed, got, tc.want)
		}
	}
}
