package client

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/varco-limiter/varco/api/client/internal/link"
	"github.com/varco-limiter/varco/api/varcov1"
)

const (
	// maxGrowth bounds a block by the checks that it is sized from, so that a short
	// burst does not set aside what it would take if it went on.
	maxGrowth = 16
	// A block below smallBlock is not replaced before its round: it costs two commits,
	// and saves too few calls.
	smallBlock = 16
	// refusalPause keeps a limit that gives no blocks from being asked each round.
	refusalPause = time.Second
	// maxReturning calls give blocks back at a time. Then the keeper waits.
	maxReturning = 4
)

// keeper replaces blocks before they run out, all that are due in one call.
type keeper struct {
	*blocks
	pool      *link.Pool
	returning chan struct{}
	returns   sync.WaitGroup
}

func startBlocks(pool *link.Pool) *blocks {
	bs := &blocks{wake: make(chan struct{}, 1), seed: maphash.MakeSeed(), counts: map[uint64]int{}}
	bs.hot.Store(&map[string]*purse{})
	k := &keeper{blocks: bs, pool: pool, returning: make(chan struct{}, maxReturning)}
	closing, closed := make(chan struct{}), make(chan error)
	go func() { closed <- k.run(closing) }()
	bs.close = sync.OnceValue(func() error {
		close(closing)
		return <-closed
	})
	return bs
}

func (k *keeper) run(closing <-chan struct{}) error {
	tick := time.NewTicker(round)
	defer tick.Stop()
	for {
		select {
		case <-k.wake:
			k.tend(false)
		case <-tick.C:
			k.tend(true)
		case <-closing:
			var spent []*varcov1.SpentBlock
			for _, p := range *k.hot.Swap(&map[string]*purse{}) {
				spent = p.replace(nil, spent)
			}
			defer k.returns.Wait()
			return k.giveBack(spent)
		}
	}
}

// wanted is a block to ask for.
type wanted struct {
	purse  *purse
	check  string
	checks int64
}

// tend replaces the blocks that are low or, at the end of a round, all of them.
func (k *keeper) tend(roundEnded bool) {
	now := time.Now()
	var (
		wants []wanted
		cold  []string
		spent []*varcov1.SpentBlock
	)
	for check, p := range k.admit(now, roundEnded) {
		b, elapsed := p.block.Load(), now.Sub(p.since)
		low := b != nil && b.left.Load() <= b.low && b.low >= 0
		if now.Before(p.retry) || !low && elapsed < round && (!roundEnded || elapsed < round/4) {
			continue
		}
		demand := p.missed.Swap(0)
		if b != nil {
			demand += b.checks - max(b.left.Load(), 0)
		}
		p.since = now
		if checks := blockSize(demand, elapsed); checks > 0 {
			wants = append(wants, wanted{p, check, checks})
		} else {
			cold, spent = append(cold, check), p.replace(nil, spent)
		}
	}
	k.forget(cold)
	for i, b := range k.take(wants) {
		p := wants[i].purse
		if spent = p.replace(b, spent); b == nil {
			p.retry = now.Add(refusalPause)
		}
	}
	if len(spent) > 0 {
		k.returning <- struct{}{}
		k.returns.Go(func() {
			_ = k.giveBack(spent) // they run out, and are charged in full
			<-k.returning
		})
	}
}

// blockSize returns how many checks last for blockLasts at the pace of demand in
// elapsed, or zero if that pace is not hot.
func blockSize(demand int64, elapsed time.Duration) int64 {
	pace := float64(demand) / max(elapsed, time.Microsecond).Seconds()
	if pace*round.Seconds() < hotChecks/2 {
		return 0
	}
	return min(int64(pace*blockLasts.Seconds()), demand*maxGrowth)
}

// admit gives the nominees purses, and returns all the purses.
func (k *keeper) admit(now time.Time, roundEnded bool) map[string]*purse {
	k.mu.Lock()
	nominees := k.nominees
	if k.nominees = nil; roundEnded {
		clear(k.counts)
	}
	k.mu.Unlock()
	hot := *k.hot.Load()
	if len(nominees) == 0 {
		return hot
	}
	hot = maps.Clone(hot)
	for _, check := range nominees {
		if hot[check] == nil && len(hot) < maxHot {
			hot[check] = &purse{since: now.Add(-round)}
			hot[check].missed.Store(hotChecks)
		}
	}
	k.hot.Store(&hot)
	return hot
}

func (k *keeper) forget(cold []string) {
	if len(cold) == 0 {
		return
	}
	hot := maps.Clone(*k.hot.Load())
	for _, check := range cold {
		delete(hot, check)
	}
	k.hot.Store(&hot)
}

// replace puts next in the purse, and adds the block that was there to spent.
func (p *purse) replace(next *block, spent []*varcov1.SpentBlock) []*varcov1.SpentBlock {
	if old := p.block.Swap(next); old != nil {
		return append(spent, &varcov1.SpentBlock{Token: old.token, Used: old.retire()})
	}
	return spent
}

// take returns a block, or nil, for each that is wanted. It asks one node only: a
// block whose grant was lost on the way is charged in full.
func (k *keeper) take(wants []wanted) []*block {
	if len(wants) == 0 {
		return nil
	}
	var request, one []byte
	for _, w := range wants {
		one = link.AppendNumber(link.AppendField(one[:0], 1, w.check), 2, w.checks)
		request = link.AppendField(request, 1, one)
	}
	granted, asked := make([]*block, len(wants)), time.Now()
	var answer varcov1.TakeBlocksResponse
	err := k.call(1, varcov1.Limiter_TakeBlocks_FullMethodName, request, &answer)
	if err != nil || len(answer.Blocks) != len(wants) {
		return granted
	}
	for i, grant := range answer.Blocks {
		if grant.Checks <= 0 || !grant.Decision.GetAllowed() {
			continue
		}
		b := &block{low: grant.Checks / 2, checks: grant.Checks, asked: asked, token: grant.Token, decision: decisionOf(grant.Decision)}
		if b.checks < smallBlock {
			b.low = -1
		}
		b.decision.FromBlock = true
		b.left.Store(b.checks)
		granted[i] = b
	}
	return granted
}

func (k *keeper) giveBack(spent []*varcov1.SpentBlock) error {
	if len(spent) == 0 {
		return nil
	}
	request, err := (&varcov1.ReturnBlocksRequest{Blocks: spent}).MarshalVT()
	if err == nil {
		err = k.call(link.MaxTries, varcov1.Limiter_ReturnBlocks_FullMethodName, request, new(varcov1.ReturnBlocksResponse))
	}
	if err != nil {
		return fmt.Errorf("giving back blocks: %w", public(err))
	}
	return nil
}

// call waits as long as the nodes hold a block, whatever Config.Timeout says: a grant
// that is too late to spend can still be given back.
func (k *keeper) call(tries int, method string, request []byte, answer link.Answer) error {
	return k.pool.DoWithin(context.Background(), 2*blockLasts, tries, func(ctx context.Context, s *link.Session) error {
		return s.Invoke(ctx, method, request, answer)
	})
}
