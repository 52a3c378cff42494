package health_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/health"
	"github.com/varco-limiter/varco/ring"
)

// regionOf has a member for each letter, named a, b, c and so on: p is present, u unreachable, d
// down, l lapsed, w wiped, and f a follower that is down.
func regionOf(letters string) (*state.View, health.Attendance) {
	v := &state.View{Founding: state.Founding{Region: "roma"}}
	var servers []consensus.Server
	var seen []ring.Member
	reached := map[state.MemberID]bool{}
	for i, letter := range letters {
		name := string(rune('a' + i))
		id := state.MemberID("id of " + name)
		v.Members = append(v.Members, state.Member{
			Process: state.Process{ID: id}, Contact: state.Contact{Name: name}, Live: strings.ContainsRune("puw", letter),
		})
		servers = append(servers, consensus.Server{ID: id, Voter: letter != 'f'})
		reached[id] = letter == 'p' || letter == 'l'
		if letter == 'w' {
			seen = append(seen, ring.Member{ID: "new", Name: name, Region: "roma", Fresh: true})
		}
	}
	return v, health.Attend(v, servers, seen, func(id state.MemberID) bool { return reached[id] })
}

func TestWhatARegionCanBearAndWhatToDoNext(t *testing.T) {
	for _, c := range []struct {
		members  string
		cutOff   bool
		bearable int
		says     []string
	}{
		{"p", false, 0, nil},
		{"ppp", false, 1, nil},
		{"pppp", false, 1, nil},
		{"ppppp", false, 2, nil},
		{"ppu", false, 0, nil}, // Its partitions' outage is the problem, until its term has ended.
		{"ppd", false, 0, []string{"c is down", "no further loss", "varco node remove c"}},
		{"ppppd", false, 1, []string{"e is down", "the loss of 1 more"}},
		{"pppppf", false, 2, []string{"f is down", "the loss of 2 more"}},
		{"plp", false, 0, []string{"b runs but does not renew", "`varco status` on b"}},
		{"ppp", true, 1, nil},
		{"puu", true, -1, []string{"reaches 1 of the 3 voters", "start b and c with the old data", "only if those are lost"}},
		{"pwu", true, -1, []string{"start c with the old data"}},
		{"pww", true, -1, []string{"b and c came back with an empty data directory", "varco recover"}},
		{"pwwud", true, -2, []string{"needs 3", "start d and e"}},
	} {
		v, attendance := regionOf(c.members)
		if got := attendance.Bearable(); got != c.bearable {
			t.Errorf("%s can bear %d, want %d", c.members, got, c.bearable)
		}
		var said string
		for _, p := range (&health.Condition{View: v, Attendance: attendance, Stale: c.cutOff}).Problems() {
			if p.Kind != "cut off" {
				said += p.Text
			}
		}
		for _, words := range c.says {
			if !strings.Contains(said, words) {
				t.Errorf("%s: %q lacks %q", c.members, said, words)
			}
		}
		if c.says == nil && said != "" {
			t.Errorf("%s has a problem: %s", c.members, said)
		}
	}
}
