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
	// maxReturning is how many calls may be giving blocks back. Past it the refiller waits.
	maxReturning = 4
)

// refiller replaces blocks before they run out, all that are due in one call.
type refiller struct {
	*blocks
	pool      *link.Pool
	returning chan struct{}
	returns   sync.WaitGroup
}

func startBlocks(pool *link.Pool) *blocks {
	bs := &blocks{wake: make(chan struct{}, 1), seed: maphash.MakeSeed(), counts: map[uint64]int{}}
	bs.hot.Store(&map[string]*hotCheck{})
	r := &refiller{blocks: bs, pool: pool, returning: make(chan struct{}, maxReturning)}
	closing, closed := make(chan struct{}), make(chan error)
	go func() { closed <- r.run(closing) }()
	bs.close = sync.OnceValue(func() error {
		close(closing)
		return <-closed
	})
	return bs
}

func (r *refiller) run(closing <-chan struct{}) error {
	tick := time.NewTicker(round)
	defer tick.Stop()
	for {
		select {
		case <-r.wake:
			r.refill(false)
		case <-tick.C:
			r.refill(true)
		case <-closing:
			var spent []*varcov1.SpentBlock
			for _, p := range *r.hot.Swap(&map[string]*hotCheck{}) {
				spent = p.replace(nil, spent)
			}
			defer r.returns.Wait()
			return r.giveBack(spent)
		}
	}
}

// wanted is a block to ask for.
type wanted struct {
	hot    *hotCheck
	check  string
	checks int64
}

// refill replaces the blocks that are low or, at the end of a round, all of them.
func (r *refiller) refill(roundEnded bool) {
	now := time.Now()
	var (
		wants []wanted
		cold  []string
		spent []*varcov1.SpentBlock
	)
	for check, p := range r.promote(now, roundEnded) {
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
	r.forget(cold)
	for i, b := range r.take(wants) {
		p := wants[i].hot
		spent = p.replace(b, spent)
		if b == nil {
			p.retry = now.Add(refusalPause)
		}
	}
	if len(spent) > 0 {
		r.returning <- struct{}{}
		r.returns.Go(func() {
			_ = r.giveBack(spent) // If this fails, the nodes charge the blocks in full.
			<-r.returning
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

// promote makes the candidates hot, and returns all the hot checks.
func (r *refiller) promote(now time.Time, roundEnded bool) map[string]*hotCheck {
	r.mu.Lock()
	candidates := r.candidates
	r.candidates = nil
	if roundEnded {
		clear(r.counts)
	}
	r.mu.Unlock()
	hot := *r.hot.Load()
	if len(candidates) == 0 {
		return hot
	}
	hot = maps.Clone(hot)
	for _, check := range candidates {
		if hot[check] == nil && len(hot) < maxHot {
			hot[check] = &hotCheck{since: now.Add(-round)}
			hot[check].missed.Store(hotChecks)
		}
	}
	r.hot.Store(&hot)
	return hot
}

func (r *refiller) forget(cold []string) {
	if len(cold) == 0 {
		return
	}
	hot := maps.Clone(*r.hot.Load())
	for _, check := range cold {
		delete(hot, check)
	}
	r.hot.Store(&hot)
}

// replace puts next in place, and adds the block that was there to spent.
func (p *hotCheck) replace(next *block, spent []*varcov1.SpentBlock) []*varcov1.SpentBlock {
	old := p.block.Swap(next)
	if old != nil {
		return append(spent, &varcov1.SpentBlock{Token: old.token, Used: old.retire()})
	}
	return spent
}

// take returns a block, or nil, for each that is wanted. It asks one node only: a
// block whose grant was lost on the way is charged in full.
func (r *refiller) take(wants []wanted) []*block {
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
	err := r.call(1, varcov1.Limiter_TakeBlocks_FullMethodName, request, &answer)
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

func (r *refiller) giveBack(spent []*varcov1.SpentBlock) error {
	if len(spent) == 0 {
		return nil
	}
	request, err := (&varcov1.ReturnBlocksRequest{Blocks: spent}).MarshalVT()
	if err == nil {
		err = r.call(link.MaxTries, varcov1.Limiter_ReturnBlocks_FullMethodName, request, new(varcov1.ReturnBlocksResponse))
	}
	if err != nil {
		return fmt.Errorf("giving back blocks: %w", public(err))
	}
	return nil
}

// call waits as long as the nodes hold a block, whatever Config.Timeout says: a grant
// that is too late to spend can still be given back.
func (r *refiller) call(tries int, method string, request []byte, answer link.Answer) error {
	return r.pool.DoWithin(context.Background(), 2*blockLasts, tries, func(ctx context.Context, s *link.Session) error {
		return s.Invoke(ctx, method, request, answer)
	})
}
