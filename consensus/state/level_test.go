package state_test

import (
	"bytes"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/consensus/state"
)

func (r *region) raising() state.Command {
	raise := &state.Raise{To: state.Level2}
	for _, m := range r.View().Members {
		raise.Bearers = append(raise.Bearers, m.Process)
	}
	return state.Command{Raise: raise}
}

func parsed(t *testing.T, source string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestARaiseIsRefusedOnceAMemberHasStartedAgain(t *testing.T) {
	r := newRegion(t)
	late := r.raising()
	r.accepts(r.renewal("b", 2))
	r.refuses(late, state.Stale)
	equal(t, "level", r.View().Level(), state.Level1)
	r.accepts(r.raising())
	r.refuses(r.raising(), state.Unchanged)
	equal(t, "level", r.View().Level(), state.Level2)
}

func TestALeaderWritesTheFormatOfItsLevel(t *testing.T) {
	const formatAt = 4
	r := newRegion(t)
	format := func(p state.Proposal) byte {
		entry, refusal := r.View().Admit(p, r.now)
		equal(t, "refusal", refusal, "")
		return entry[formatAt]
	}
	equal(t, "a record", format(r.commit(1, nil)), 1)
	equal(t, "a snapshot", write(t, r.snapshot())[len("varco snapshot\n")], 1)
	equal(t, "the raise", format(r.raising().Proposal()), 2)
	r.accepts(r.raising())
	equal(t, "a record afterwards", format(r.commit(1, nil)), 2)
	equal(t, "a snapshot afterwards", write(t, r.snapshot())[len("varco snapshot\n")], 2)
}

func TestALeaderAppendsNothingAheadOfItsLevel(t *testing.T) {
	r := newRegion(t)
	marked := bucket.Bucket{Past: &bucket.Past{Whole: true}}
	revision := state.Revision{Source: []byte(daily), Compiled: parsed(t, daily).Compiled()}
	for name, p := range map[string]state.Proposal{
		"a record":                  r.commit(1, func(_ *state.Part, record *state.Record) { record.Bucket = marked }),
		"a report":                  state.Proposal(state.NewReport(r.process("a"), 1).Add(&state.Usage{Used: marked})),
		"a policy":                  state.Command{Policy: &state.SetPolicy{Source: revision.Source, Compiled: revision.Compiled}}.Proposal(),
		"another region's revision": state.Command{Adopt: &state.Adopt{Revisions: []state.Revision{revision}}}.Proposal(),
		"another region's level":    state.Command{Import: &state.Import{Digest: state.Digest{Level: state.Level2}}}.Proposal(),
	} {
		_, refusal := r.View().Admit(p, r.now)
		equal(t, name, refusal, state.Early)
	}
	_, refusal := r.View().Admit(state.Command{Raise: &state.Raise{To: state.NewestLevel + 1}}.Proposal(), r.now)
	equal(t, "a level that this version lacks", refusal, state.Unreadable)
}

// laterPolicy stands for one that a later parser made: its source says something else, or
// nothing, in format 1.
func laterPolicy(t *testing.T, source string) state.Revision {
	return state.Revision{Source: []byte(source), Compiled: parsed(t, "limits: [{name: daily, rate: 7/day}]").Compiled()}
}

func TestARevisionMeansWhatItWasCompiledTo(t *testing.T) {
	for _, source := range []string{daily, "limits: [{name: daily, invented_later: 7}]"} {
		r := newRegion(t)
		r.accepts(r.raising())
		later := laterPolicy(t, source)
		r.accepts(state.Command{Policy: &state.SetPolicy{Source: later.Source, Compiled: later.Compiled, Over: 1}})
		equal(t, "capacity", r.rule().Capacity, 7)
		equal(t, "the level that it needs", state.PolicyLevel(r.View().Policies.Current), state.Level2)

		restored := state.NewMachine()
		if err := restored.Restore(bytes.NewReader(write(t, r.snapshot()))); err != nil {
			t.Fatal(err)
		}
		equal(t, "capacity after a snapshot", restored.View().Policies.Current.Limits[0].Rules[0].Capacity, 7)
	}
}

func TestARegionAtLevel1TakesOnlyRevisionsThatMeanTheSameThere(t *testing.T) {
	r := newRegion(t)
	admit := func(revision state.Revision) state.Refusal {
		adopt := state.Command{Adopt: &state.Adopt{Revisions: []state.Revision{revision}}}
		_, refusal := r.View().Admit(adopt.Within(state.Level1).Proposal(), r.now)
		return refusal
	}
	equal(t, "the same", admit(state.Revision{Source: []byte(daily), Compiled: parsed(t, daily).Compiled()}), "")
	equal(t, "another meaning", admit(laterPolicy(t, daily)), state.Early)
}

func TestASnapshotIsGivenUpIfTheLevelRisesMeanwhile(t *testing.T) {
	r := newRegion(t)
	snapshot := r.snapshot()
	r.accepts(r.raising())
	if snapshot.Write(new(bytes.Buffer)) == nil {
		t.Error("it was written as format 1, though its shards may be newer")
	}
}
