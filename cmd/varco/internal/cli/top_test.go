package cli

import (
	"strconv"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
)

func TestTopShowsUsersTextAsText(t *testing.T) {
	var got strings.Builder
	printTraffic(&got, &varcov1.TrafficResponse{
		Region: "eu",
		Nodes:  []*varcov1.NodeTraffic{{Name: "a", Answered: true, CheckRate: 1200.4, DeniedRate: 30, ForwardedRate: 0.01}, {Name: "b"}},
		Rules:  []*varcov1.RuleTraffic{{Limit: "idle"}, {Limit: "api", Variant: "vip", CheckRate: 99.96, DeniedRate: 99.96}},
		Subjects: []*varcov1.SubjectTraffic{
			{Limit: "api", Subject: "0123456789abcdef", Whose: "user=\x1b]0;x\a\r\n\t\u202e\u009b", CheckRate: 2.25}, {Limit: "api", Subject: "ff"},
		},
	}, "", 0)
	const want = `Region eu: 1200 checks/s, 2.5% denied
Not counted, for want of an answer: b

NODE  CHECKS/S  DENIED/S  FORWARDED/S  DEGRADED/S  FAILED/S
a         1200      30.0          0.1           0         0

LIMIT  VARIANT  CHECKS/S  DENIED/S  DENIED  WOULD DENY/S
api    vip           100       100    100%             0
idle   -               0         0      0%             0

LIMIT  HASH      CHECKS/S  DENIED/S  SUBJECT
api    01234567       2.2         0  user=\x1b]0;x\a\r\n\t\u202e\u009b
api    ff               0         0  ?
`
	if got.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &got, want)
	}
}

func TestTopFitsALargeRegionOnAnyScreen(t *testing.T) {
	traffic := new(varcov1.TrafficResponse)
	for i := range 64 {
		name := strconv.Itoa(i)
		traffic.Nodes = append(traffic.Nodes, &varcov1.NodeTraffic{Name: name, Answered: i > 0})
		traffic.Rules = append(traffic.Rules, &varcov1.RuleTraffic{Limit: name})
		traffic.Subjects = append(traffic.Subjects, &varcov1.SubjectTraffic{Whose: "user=" + name})
	}
	for height := 14; height < 190; height++ {
		var page strings.Builder
		printTraffic(&page, traffic, "", height)
		if text := page.String(); strings.Count(text, "\n") != height || !strings.Contains(text, "user=0\n") || !strings.Contains(text, " more)") {
			t.Fatalf("in %d lines:\n%s", height, text)
		}
	}
}
