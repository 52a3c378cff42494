package state_test

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// A snapshot's shards are written later than its head, so the replay repeats entries that
// they already have.
func TestASnapshotAndTheLogAfterItGiveTheSameState(t *testing.T) {
	r := newRegion(t)
	r.accepts(state.Command{Override: state.OverrideOf(r.key(), &bucket.Override{Note: "kept"})})
	r.append(r.commit(30, nil))
	snapshot, taken := r.snapshot(), len(r.log)
	r.append(state.Proposal(state.NewReport(r.process("b"), 1).Add(&state.Usage{Key: r.key(), Used: r.used(20)})))
	r.accepts(r.end("a"))
	file := write(t, snapshot)
	r.claim("b")

	restored := state.NewMachine()
	if err := restored.Restore(bytes.NewReader(file)); err != nil {
		t.Fatal(err)
	}
	for i := taken; i < len(r.log); i++ {
		if _, err := restored.Apply(state.Index(i+1), r.log[i]); err != nil {
			t.Fatal(err)
		}
	}
	got, want := restored.View(), r.View()
	equal(t, "left", leftIn(restored, r.key(), got.Policies.Current.Limits[0].Rules[0], r.now), 100-30-20-10)
	equal(t, "owners", got.Owners, want.Owners)
	equal(t, "members", reflect.DeepEqual(got.Members, want.Members), true)
	equal(t, "history", reflect.DeepEqual(got.Policies.History, want.Policies.History), true)
	equal(t, "override", got.Override(r.key(), r.now).Note, "kept")
	equal(t, "records", restored.Records(), 1)
}

func TestABadSnapshotChangesNothing(t *testing.T) {
	r := newRegion(t)
	r.append(r.commit(30, nil))
	file := write(t, r.snapshot())
	r.append(r.commit(40, nil))

	newer := bytes.Clone(file)
	newer[len("varco snapshot\n")] = state.Format + 1
	for name, c := range map[string]struct {
		file []byte
		want error
	}{
		"empty": {nil, state.ErrDamaged}, "cut in the head": {file[:100], state.ErrDamaged},
		"cut at the end": {file[:len(file)-1], state.ErrDamaged}, "newer": {newer, state.ErrNewerFormat}, "older than the replica": {file, nil},
	} {
		if err := r.Restore(bytes.NewReader(c.file)); !errors.Is(err, c.want) {
			t.Errorf("%s: %v", name, err)
		}
		equal(t, name, r.left(), 60)
	}
}

func TestAnEntryThatCannotBeReadStopsTheReplica(t *testing.T) {
	flipped := state.Command{Found: &state.Founding{Cluster: "x"}}.Proposal().Entry(1)
	flipped[len(flipped)-3]++
	for name, c := range map[string]struct {
		entry []byte
		want  error
	}{
		"a flipped bit":      {flipped, state.ErrDamaged},
		"an unknown kind":    {state.Proposal("?").Entry(1), state.ErrNewerFormat},
		"an unknown command": {state.Proposal(`c{"teleport":{}}`).Entry(1), state.ErrNewerFormat},
	} {
		m := state.NewMachine()
		_, err := m.Apply(1, c.entry)
		_, later := m.Apply(2, state.Command{Found: &state.Founding{Cluster: "x"}}.Proposal().Entry(1))
		if !errors.Is(err, c.want) || !errors.Is(later, c.want) || m.View().Cluster != "" {
			t.Errorf("%s: %v, then %v", name, err, later)
		}
	}
}

func TestSecedingChargesEveryPartition(t *testing.T) {
	r := newRegion(t)
	r.append(r.commit(30, nil))
	r.Secede("new", r.now)
	equal(t, "left", r.left(), 60)
	equal(t, "members", len(r.View().Members), 0)
	equal(t, "unowned", r.View().Owned(""), bucket.Partitions)
}

func TestAShardThatIsAheadOfTheViewIsNotSwept(t *testing.T) {
	r := newRegion(t)
	snapshot, taken := r.snapshot(), len(r.log)
	r.policy(`limits: [{name: added, rate: 100/day}]`)
	r.append(r.commit(30, nil))

	restored := state.NewMachine()
	if err := restored.Restore(bytes.NewReader(write(t, snapshot))); err != nil {
		t.Fatal(err)
	}
	restored.Sweep(partition, r.now)
	for i := taken; i < len(r.log); i++ {
		_, _ = restored.Apply(state.Index(i+1), r.log[i])
	}
	equal(t, "left", leftIn(restored, r.key(), r.rule(), r.now), 70)
}

func TestALeaderCanTellWhatNoReplicaCouldRead(t *testing.T) {
	setPolicy := func(source string) string {
		return string(state.Command{Policy: &state.SetPolicy{Source: []byte(source)}}.Proposal())
	}
	for proposal, want := range map[string]bool{
		"": false, "?x": false, "c{}": false, `c{"teleport":{}}`: false, setPolicy("teleport: true"): false,
		setPolicy(daily): true, string(state.NewCommit(state.Process{ID: "a"}, 1)): true,
	} {
		equal(t, proposal, state.Proposal(proposal).Readable(), want)
	}
}
