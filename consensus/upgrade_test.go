package consensus

import (
	"testing"

	"github.com/varco-limiter/varco/consensus/state"
)

func TestTheLevelRisesOnlyOnceEveryoneCanBearIt(t *testing.T) {
	for name, c := range map[string]struct {
		members string
		change  func(b *Candidate)
		rises   bool
	}{
		"all can":                   {"a:voter b:voter", func(*Candidate) {}, true},
		"one is older":              {"a:voter b:voter", func(b *Candidate) { b.Bears = state.Level1 }, false},
		"one holds":                 {"a:voter b:voter", func(b *Candidate) { b.Holds = true }, false},
		"one is down":               {"a:voter b:voter,down", func(*Candidate) {}, false},
		"one is stopping":           {"a:voter b:voter,stopping", func(*Candidate) {}, false},
		"gossip lacks one":          {"a:voter b:voter", func(b *Candidate) { b.ID = "x" }, false},
		"gossip has an earlier run": {"a:voter b:voter", func(b *Candidate) { b.Incarnation = 0 }, false},
	} {
		r := rosterOf(c.members)
		for _, m := range r.view.Members {
			r.candidates = append(r.candidates, Candidate{Process: m.Process, Bears: state.NewestLevel})
		}
		r.view.Cluster = "founded"
		c.change(&r.candidates[1])
		if rises := r.raise() != nil; rises != c.rises {
			t.Errorf("%s: it rises: %v", name, rises)
		}
	}
}

func TestAMemberThatHasJustDiedHoldsTheLevel(t *testing.T) {
	r := rosterOf("a:voter b:voter")
	r.view.Cluster, r.watch.unready = "founded", r.watch.last-1
	for _, m := range r.view.Members {
		r.candidates = append(r.candidates, Candidate{Process: m.Process, Bears: state.NewestLevel})
	}
	r.watch.members["b"].renewed = r.watch.unready
	if r.raise() != nil {
		t.Error("it rises, though b has not renewed since all seemed ready")
	}
}

func TestANodeThatCannotBearTheLevelIsNotAdmitted(t *testing.T) {
	r := rosterOf("a:voter b:outside")
	r.view.Raised = state.Level2
	if act, _ := r.next(); act != nothing {
		t.Errorf("an older node: action %d", act)
	}
	r.candidates[0].Bears = state.Level2
	if act, _ := r.next(); act != admit {
		t.Errorf("a node that can bear it: action %d", act)
	}
}
