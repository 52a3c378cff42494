package upgrade_test

import (
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/upgrade"
	"github.com/varco-limiter/varco/ring"
)

func member(name string, live bool) state.Member {
	return state.Member{Process: state.Process{ID: state.MemberID(name)}, Contact: state.Contact{Name: name}, Live: live}
}

func roma(members ...state.Member) *state.View {
	return &state.View{Founding: state.Founding{Region: "roma"}, Members: members, Policies: &state.Policies{}}
}

func TestARefusalNamesEveryoneWhoIsBehind(t *testing.T) {
	v := roma(member("a", true), member("b", true), member("c", true), member("d", false))
	seen := []ring.Member{{ID: "a", Bears: 2}, {ID: "b", Version: "v1"}, {ID: "c", Bears: 2, Holds: true}, {ID: "d", Bears: 2}}
	got := upgrade.Of(v, []consensus.Server{{ID: "a"}, {ID: "e"}}, seen).Lacks(state.Level2, "roma", upgrade.ThisRegion)
	want := `needs feature level 2, and level 1 is in force: b in region roma runs an older Varco ("v1"); c in region roma runs with --hold-upgrade; ` +
		`d in region roma is down; e in region roma went down while it was joining, and is removed after --remove-after`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOnlyWhatCrossesRegionsWaitsForTheOthers(t *testing.T) {
	v := roma(member("a", true))
	v.Raised, v.Abroad = state.Level2, map[bucket.Region]state.Abroad{"milano": {Level: state.Level2}, "napoli": {}}
	status := upgrade.Of(v, nil, nil)
	if lacks := status.Lacks(state.Level2, "roma", upgrade.ThisRegion); lacks != "" {
		t.Errorf("within the region: %s", lacks)
	}
	if got, want := status.Lacks(state.Level2, "roma", upgrade.EveryRegion), "needs feature level 2 in every region: region napoli is at level 1"; got != want {
		t.Errorf("across regions: %s", got)
	}
}
