package consensus

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// Only the leader's answer reaches an owner, so nobody else would hear of it from a follower.
func TestAReplicaSaysOnceThatADeltaDidNotFit(t *testing.T) {
	var said bytes.Buffer
	f := &fsm{machine: state.NewMachine(), log: slog.New(slog.NewTextHandler(&said, nil)), fail: func(err error) { t.Fatal(err) }}
	now, self := bucket.At(time.Now()), state.Process{ID: "a", Incarnation: 1}
	apply := func(p state.Proposal, want state.Refusal) {
		t.Helper()
		got := f.Apply(&raft.Log{Index: uint64(f.machine.Applied()) + 1, Data: p.Entry(now)}).(applied)
		if got.result.Refusal != want {
			t.Fatalf("entry %d is answered %q, not %q", got.result.Index, got.result.Refusal, want)
		}
	}
	record := state.Record{Bucket: bucket.Bucket{Credits: make([]bucket.Credit, 20)}}
	partition := record.Key.Subject.Partition()
	for _, c := range []state.Command{
		{Raise: &state.Raise{To: state.Level2}},
		{Policy: &state.SetPolicy{Source: []byte(`limits: [{name: l, rate: 1/day}]`)}},
		{Renew: &state.Renew{Process: self, Sequence: 1, Intent: state.Serving, Seen: now}},
		{Claim: &state.Claim{Process: self, Partitions: []bucket.Partition{partition}}},
	} {
		apply(c.Proposal(), "")
	}
	v := f.machine.View()
	record.Key.Limit, record.Bucket.At = v.Policies.Current.Limits[0].ID, now

	var bases state.Bases
	commit := func(sequence state.Sequence) state.Proposal {
		part := state.Part{Partition: partition, Epoch: v.Owners[partition].Epoch}
		bases.Add(&part, &record, v, f.machine.Shard(partition))
		return state.Proposal(state.NewCommit(self, sequence).Add(&part))
	}
	commit(1) // This replica never gets the base.
	apply(commit(2), state.Unmatched)
	apply(commit(3), state.Unmatched)
	if strings.Count(said.String(), "level=ERROR") != 1 || !strings.Contains(said.String(), "entry=5") {
		t.Errorf("it said %q", said.String())
	}
}
