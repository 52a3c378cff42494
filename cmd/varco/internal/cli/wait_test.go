package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/ring"
)

func settledStatus(names ...string) *varcov1.StatusResponse {
	s := &varcov1.StatusResponse{Node: names[0], Leader: names[0], Ready: true}
	for i, name := range names {
		s.Members = append(s.Members, &varcov1.Member{Name: name, State: "serving", Reachable: true, Voter: i < 5, Version: "v1"})
	}
	for _, i := range ring.Place(names, bucket.Partitions) {
		s.Members[i].Partitions++
	}
	return s
}

func TestWhatIsWaitedFor(t *testing.T) {
	for want, change := range map[string]func(s *varcov1.StatusResponse){
		"<nil>":                 func(*varcov1.StatusResponse) {},
		"a is not in service":   func(s *varcov1.StatusResponse) { s.Stale = true },
		"no leader":             func(s *varcov1.StatusResponse) { s.Leader = "" },
		"5 members, not 6":      func(s *varcov1.StatusResponse) { s.Members = s.Members[:5] },
		"b is stopping":         func(s *varcov1.StatusResponse) { s.Members[1].State = "stopping" },
		"c is out of reach":     func(s *varcov1.StatusResponse) { s.Members[2].Reachable = false },
		"yet to get its vote":   func(s *varcov1.StatusResponse) { s.Members[3].Voter = false },
		"f has 0 partitions, a": func(s *varcov1.StatusResponse) { s.Members[5].Partitions = 0 },
	} {
		s := settledStatus("a", "b", "c", "d", "e", "f")
		change(s)
		if !strings.Contains(fmt.Sprint(unsettled(s, 6)), want) {
			t.Errorf("got %v, want %s", unsettled(s, 6), want)
		}
	}
}

func TestStatusFollowsAnUpgrade(t *testing.T) {
	members := settledStatus("a", "b", "c").Members
	before := display.Versions(members)
	members[1].Version = "v2"
	if during := display.Versions(members); before != "v1" || during != "v1 on a, c; v2 on b" {
		t.Errorf("%q, then %q", before, during)
	}
}
