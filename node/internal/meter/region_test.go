package meter_test

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/meter"
	"github.com/varco-limiter/varco/node/internal/rig"
	"github.com/varco-limiter/varco/node/internal/rpc"
)

func TestEveryMembersCountsLineUpWithThisNodesRules(t *testing.T) {
	meterOf := func(source string) (*meter.Meter, *policy.Policy) {
		p, err := policy.Parse([]byte(source))
		rig.Must(t, err)
		return meter.New(func() *policy.Policy { return p }), p
	}
	ours, _ := meterOf(`limits: [{name: first, per: x, rate: 1/s}, {name: plan, per: user, rate: 1/s}]`)
	theirs, p := meterOf(`limits: [{name: plan, per: user, rate: 1/s}]`)
	theirs.CountBlock([]bucket.Draw{{Rule: p.Limits[0].Rules[0]}}, 7)
	server := rpc.Server{}
	theirs.Register(server)

	members := []state.Member{{Process: rig.Self}, {Process: state.Process{ID: "near"}}, {Process: state.Process{ID: "far"}}}
	all := ours.Gather(t.Context(), rig.Peers{"near": server}.Client(), rig.Self.ID, members)
	rig.Equal(t, "answered", [3]bool{all[0].Answered, all[1].Answered, all[2].Answered}, [3]bool{true, true, false})
	rig.Equal(t, "their first rule", all[1].Rules[0], meter.RuleTraffic{RuleName: meter.RuleName{Limit: "first"}})
	rig.Equal(t, "their plan", all[1].Rules[1].Total.Allowed, 7)
}
