package tokens

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/replica"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// news is a change to the tokens, by what it leaves in a view.
type news struct {
	Serials []state.Serial `json:"serials"`
	Revoked []rights.Hash  `json:"revoked,omitempty"`
}

func (n news) isIn(v *state.View) bool {
	unknown := slices.ContainsFunc(n.Serials, func(s state.Serial) bool { return !v.Tokens.Knows(s) })
	return !unknown && !slices.ContainsFunc(n.Revoked, func(hash rights.Hash) bool {
		_, live := v.Tokens.Live[hash]
		return live
	})
}

// awaitNews is answered once the node has a change, or has waited long enough for it. It changes
// nothing, so it may be repeated.
var awaitNews = rpc.Method[news, bool]{Kind: op.AwaitTokens, Timeout: state.Term}

// Register has a server tell its peers whether it has a change.
func (s *Service) Register(server rpc.Server) {
	awaitNews.Handle(server, func(_ context.Context, n news) (bool, error) {
		return s.Replica.Await(replica.Courtesy, n.isIn), nil
	})
}

// spread waits for every other node, in every region, to have a change. It names those that did
// not say so in time.
func (s *Service) spread(ctx context.Context, n news) (unconfirmed []string) {
	var mu sync.Mutex
	var asks sync.WaitGroup
	ask := func(id state.MemberID, name string, understands bool) {
		asks.Go(func() {
			has := false
			if understands {
				has, _ = awaitNews.Call(ctx, s.Peers, id, n) // Without an answer, it has not.
			}
			mu.Lock()
			defer mu.Unlock()
			if !has {
				unconfirmed = append(unconfirmed, name)
			}
		})
	}
	v := s.Replica.View()
	for _, m := range v.Members {
		if m.ID != s.Replica.Self.ID {
			ask(m.ID, m.Name, true)
		}
	}
	for region, abroad := range v.Abroad {
		for _, peer := range abroad.Peers {
			// A node of the first release would break its stream at a call that it does not know.
			ask(peer.ID, fmt.Sprintf("%s in %s", peer.Name, region), v.LevelOf(region) >= state.Level2)
		}
	}
	asks.Wait()
	slices.Sort(unconfirmed)
	return unconfirmed
}
