package regions

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/ring"
)

// after returns revisions that follow a stamp. Each is written as "origin: list".
func after(parent state.Stamp, texts ...string) (all []state.Revision) {
	for _, text := range texts {
		origin, regions, _ := strings.Cut(text, ":")
		source := "limits: []\n"
		if regions != "" {
			source += "regions: [" + regions + "]\n"
		}
		r := state.Revision{Stamp: state.Stamp{Number: parent.Number + 1, Region: bucket.Region(origin)}, Parent: parent, Source: []byte(source)}
		all, parent = append(all, r), r.Stamp
	}
	return all
}

// viewOf returns region b with a history.
func viewOf(t *testing.T, texts ...string) *state.View {
	history := after(state.Stamp{}, texts...)
	current, err := policy.Parse(history[len(history)-1].Source)
	if err != nil {
		t.Fatal(err)
	}
	return &state.View{Founding: state.Founding{Region: "b"}, Policies: &state.Policies{Current: current, History: history}}
}

func TestWhichRevisionsAreTaken(t *testing.T) {
	established := viewOf(t, "b:", "b: a, b")
	ours, none, far := established.Policies.Stamp(), state.Stamp{}, state.Stamp{Number: 50, Region: "a"}
	for name, c := range map[string]struct {
		view      *state.View
		from      bucket.Region
		revisions []state.Revision
		taken     int
		reissued  bool
	}{
		"with no list in force":                      {viewOf(t, "b:"), "x", after(none, "x: x", "x: x"), 2, false},
		"through a listed region":                    {established, "a", after(ours, "a: a", "a:"), 2, false},
		"through one that is listed on the way":      {established, "x", after(ours, "a: a, b, x", "x: a, b, x"), 2, false},
		"through one that lists itself":              {established, "x", after(ours, "x: a, b, x"), 0, false},
		"the same, passed on by a listed region":     {established, "a", after(ours, "x: a, b, x"), 0, true},
		"a listed region's own history":              {established, "a", after(none, "a:", "a:", "a:"), 0, true},
		"the same, closed to this region":            {established, "a", after(none, "a: a", "a: a", "a: a"), 0, false},
		"the same, begun apart from one file":        {established, "a", after(none, "a: a, b", "a: a, b", "a: a, b"), 3, false},
		"after a long gap":                           {established, "a", after(far, "a: a, b"), 1, false},
		"after a long gap in which x was listed":     {established, "a", after(far, "x: a, b, x"), 0, false},
		"an open revision that loses opens nothing":  {viewOf(t, "b: a, b"), "x", append(after(none, "a:"), after(far, "x:")...), 1, false},
		"by a newcomer, from those that it lists":    {viewOf(t, "b: a, b"), "a", after(none, "a:", "a: a"), 2, false},
		"a listed region's first, without an origin": {viewOf(t, "b: a, b"), "a", after(none, ": a, b"), 1, false},
		"an added region's first revision":           {viewOf(t, "b: b"), "x", after(none, "x:"), 0, true},
	} {
		taken, declined := sift(c.view, c.from, c.revisions)
		theirs := c.revisions[len(c.revisions)-1].Stamp
		again, reissued := reissue(c.view, c.from, theirs, declined)
		if len(taken) != c.taken || len(taken)+len(declined) != len(c.revisions) || reissued != c.reissued {
			t.Errorf("%s: %d taken, %d declined, reissued %v", name, len(taken), len(declined), reissued)
		}
		if reissued && (again.Stamp.Compare(theirs) <= 0 || string(again.Source) != string(c.view.Policies.Current.Source)) {
			t.Errorf("%s: reissued as %+v", name, again)
		}
	}
}

func TestWhichClusterSpeaksForARegion(t *testing.T) {
	known := state.Abroad{Progress: state.Progress{Cluster: "old"}, Heritage: "same"}
	for name, c := range map[string]struct {
		digest state.Digest
		want   string
	}{
		"the known one": {state.Digest{Cluster: "old", Heritage: "same"}, "true true true"},
		"its recovery":  {state.Digest{Cluster: "new", Heritage: "same"}, "false true true"},
		"another":       {state.Digest{Cluster: "new", Heritage: "other"}, "false false true"},
	} {
		got := fmt.Sprint(answering.accepts(known, &c.digest), mute.accepts(known, &c.digest), gone.accepts(known, &c.digest))
		if got != c.want {
			t.Errorf("%s, while the known one answers, is mute and is gone: %s", name, got)
		}
	}
}

func TestANodeWhoseAddressWasTakenNoLongerRuns(t *testing.T) {
	old := ring.Member{Cluster: "old", GossipAddr: "127.0.0.1:1"}
	if !gossips([]ring.Member{old, {Cluster: "new", GossipAddr: "127.0.0.1:2"}}, "old") {
		t.Error("it does not run beside another cluster")
	}
	if gossips([]ring.Member{old, {Cluster: "new", GossipAddr: old.GossipAddr}}, "old") {
		t.Error("it runs at another cluster's address")
	}
}
