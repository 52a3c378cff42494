package meter

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

// askTraffic returns what a member has counted, without the rules that no check has met. Its
// answer has room for thousands of rules in use, and keeps well within a frame.
var askTraffic = rpc.Method[rpc.None, Traffic]{Kind: op.Traffic, Timeout: 2 * time.Second, MaxAnswerBytes: 2 << 20}

// MemberTraffic is what one member has counted, if it answered.
type MemberTraffic struct {
	Name     string
	Answered bool
	Traffic
}

// Gather returns what each of the members has counted, in their order. Each has this meter's
// rules, so that a reader can add them up by index.
func (m *Meter) Gather(ctx context.Context, peers rpc.Client, self state.MemberID, members []state.Member) []MemberTraffic {
	own := m.Traffic()
	all := make([]MemberTraffic, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		all[i].Name = member.Name
		if member.ID == self {
			all[i].Traffic, all[i].Answered = own, true
			continue
		}
		asking.Go(func() {
			if theirs, err := askTraffic.Call(ctx, peers, member.ID, rpc.None{}); err == nil {
				theirs.Rules = aligned(theirs.Rules, own.Rules)
				all[i].Traffic, all[i].Answered = theirs, true
			}
		})
	}
	asking.Wait()
	return all
}

// aligned returns another member's counts for exactly this node's rules.
func aligned(theirs, own []RuleTraffic) []RuleTraffic {
	told := map[RuleName]RuleTraffic{}
	for _, r := range theirs {
		told[r.RuleName] = r
	}
	all := make([]RuleTraffic, len(own))
	for i, r := range own {
		all[i] = told[r.RuleName]
		all[i].RuleName = r.RuleName
	}
	return all
}

// Register has a server tell peers what this meter has counted.
func (m *Meter) Register(server rpc.Server) {
	askTraffic.Handle(server, func(context.Context, rpc.None) (Traffic, error) {
		t := m.Traffic()
		t.Rules = slices.DeleteFunc(t.Rules, func(r RuleTraffic) bool { return r.Total == Outcomes{} })
		return t, nil
	})
}
