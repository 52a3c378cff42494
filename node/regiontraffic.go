package node

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
)

const (
	// trafficPatience is how long a member has to say what it has counted.
	trafficPatience = 2 * time.Second
	// maxTrafficBytes has room for thousands of rules in use, and keeps well within a frame.
	maxTrafficBytes = 2 << 20
)

// MemberTraffic is what one member has counted, if it answered.
type MemberTraffic struct {
	Name     string
	Answered bool
	Traffic
}

// RegionTraffic returns what each member has counted, in order of name. All have this
// node's rules.
func (n *Node) RegionTraffic(ctx context.Context) []MemberTraffic {
	members, own := n.view().Members, n.Traffic()
	all := make([]MemberTraffic, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		if all[i].Name = m.Name; m.ID == n.self.ID {
			all[i].Traffic, all[i].Answered = own, true
		} else {
			asking.Go(func() { all[i].Traffic, all[i].Answered = n.askTraffic(ctx, m.ID, own.Rules) })
		}
	}
	asking.Wait()
	return all
}

func (n *Node) askTraffic(ctx context.Context, of state.MemberID, rules []RuleTraffic) (t Traffic, answered bool) {
	x := &op.Op{Request: op.Request{Kind: op.Traffic}, Due: n.now().Mono + trafficPatience}
	if n.mesh.Link(of).Call(ctx, x) != nil || x.Outcome != op.Done || json.Unmarshal(x.Payload, &t) != nil {
		return Traffic{}, false
	}
	told := map[RuleName]RuleTraffic{}
	for _, r := range t.Rules {
		told[r.RuleName] = r
	}
	t.Rules = make([]RuleTraffic, len(rules))
	for i := range rules {
		t.Rules[i] = told[rules[i].RuleName]
		t.Rules[i].RuleName = rules[i].RuleName
	}
	return t, true
}

// serveTraffic leaves out the rules that no check has met.
func (n *Node) serveTraffic(x *op.Op) {
	t := n.Traffic()
	t.Rules = slices.DeleteFunc(t.Rules, func(r RuleTraffic) bool { return r.Total == Outcomes{} })
	x.Payload, _ = json.Marshal(t) // It has only numbers and strings.
	if len(x.Payload) > maxTrafficBytes {
		x.Outcome, x.Payload = op.Refused, []byte("too many rules are in use")
	}
	x.Sink.Finish(x)
}
