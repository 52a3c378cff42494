package admin

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/node"
)

func TestTrafficAddsUpRatesOverWindowsThatDiffer(t *testing.T) {
	heavy := func(subject uint64, limit, whose string, checks uint64) node.Heavy {
		return node.Heavy{Key: bucket.Key{Subject: bucket.Subject{Lo: subject}}, Limit: limit, Whose: whose, Checks: checks, Denied: checks / 2}
	}
	rules := []node.RuleTraffic{
		{RuleName: node.RuleName{Limit: "api", Variant: "vip"}, Total: node.Outcomes{Allowed: 100, Denied: 7}, Recent: node.Outcomes{Allowed: 20, Denied: 10, DeniedByOther: 10}},
		{RuleName: node.RuleName{Limit: "other"}},
	}
	recent := node.Decisions{Allowed: 20, Exhausted: 10, Partitioned: 10, Failed: 10, Forwarded: 30}
	got := addUp([]node.MemberTraffic{
		{Name: "a", Answered: true, Traffic: node.Traffic{Window: 5 * time.Second, Recent: recent, Rules: rules,
			Heaviest: []node.Heavy{heavy(1, "api", "user=local", 30), heavy(2, "api", "", 20), heavy(3, "other", "user=x", 99)}}},
		{Name: "b"},
		{Name: "c", Answered: true, Traffic: node.Traffic{Window: 10 * time.Second, Rules: rules,
			Heaviest: []node.Heavy{heavy(2, "api", "user=spread", 40)}}},
	}, &varcov1.TrafficRequest{Limit: "api", Subjects: 1})

	want := &varcov1.TrafficResponse{
		Nodes: []*varcov1.NodeTraffic{
			{Name: "a", Answered: true, CheckRate: 10, DeniedRate: 4, ForwardedRate: 6, FailedRate: 2}, {Name: "b"}, {Name: "c", Answered: true},
		},
		Rules:    []*varcov1.RuleTraffic{{Limit: "api", Variant: "vip", CheckRate: 12, DeniedRate: 3, Allowed: 200, Denied: 14}},
		Subjects: []*varcov1.SubjectTraffic{{Limit: "api", Subject: bucket.Subject{Lo: 2}.String(), Whose: "user=spread", CheckRate: 8, DeniedRate: 4}},
	}
	if !proto.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}
