package state_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// The tests use one bucket, of a limit whose allowance is 10, in partition 7.
const (
	partition = 7
	daily     = `limits: [{name: daily, rate: 100/day, allowance: 10}]`
)

var subject = bucket.Subject{Hi: partition, Lo: 1}

// region is a machine and the log that it has applied.
type region struct {
	*state.Machine
	t        testing.TB
	now      bucket.Instant
	log      [][]byte
	sequence state.Sequence
}

// newRegion has members a and b, and a owns the partition.
func newRegion(t testing.TB) *region {
	r := &region{Machine: state.NewMachine(), t: t, now: bucket.At(time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC))}
	r.policy(daily)
	r.accepts(r.renewal("a", 1))
	r.accepts(r.renewal("b", 1))
	r.claim("a")
	return r
}

func (r *region) append(p state.Proposal) state.Result {
	r.t.Helper()
	r.log = append(r.log, p.Entry(r.now))
	result, err := r.Apply(state.Index(len(r.log)), r.log[len(r.log)-1])
	if err != nil {
		r.t.Fatal(err)
	}
	return result
}

func (r *region) accepts(c state.Command) { r.t.Helper(); r.refuses(c, "") }

func (r *region) refuses(c state.Command, want state.Refusal) {
	r.t.Helper()
	equal(r.t, "refusal", r.append(c.Proposal()).Refusal, want)
}

func (r *region) policy(source string) {
	r.t.Helper()
	r.accepts(state.Command{Policy: &state.SetPolicy{Source: []byte(source), Over: r.View().Policies.Number}})
}

func (r *region) renewal(id state.MemberID, incarnation state.Incarnation) state.Command {
	r.sequence++
	renew := &state.Renew{
		Process: state.Process{ID: id, Incarnation: incarnation}, Contact: state.Contact{Name: string(id)},
		Sequence: r.sequence, Intent: state.Serving, Seen: r.View().At, Flushed: r.View().Policies.Number,
	}
	if m := r.View().Member(id); m != nil {
		renew.TermsEnded = m.TermsEnded
	}
	return state.Command{Renew: renew}
}

func (r *region) process(id state.MemberID) state.Process { return r.View().Member(id).Process }

func (r *region) claim(id state.MemberID) {
	r.t.Helper()
	r.accepts(state.Command{Claim: &state.Claim{Process: r.process(id), Partitions: []bucket.Partition{partition}}})
}

func (r *region) end(id state.MemberID) state.Command {
	return state.Command{End: &state.End{Process: r.process(id), Renewal: r.View().Member(id).Renewal}}
}

func (r *region) rule() *bucket.Rule { return r.View().Policies.Current.Limits[0].Rules[0] }
func (r *region) key() bucket.Key    { return bucket.Key{Limit: r.rule().Limit.ID, Subject: subject} }

func (r *region) used(n bucket.Units) (b bucket.Bucket) {
	b.Advance(r.rule(), r.now)
	b.Charge(r.rule(), n)
	return b
}

// commit returns a commit, from the current owner, of a record with some units used.
func (r *region) commit(used bucket.Units, change func(*state.Part, *state.Record)) state.Proposal {
	r.sequence++
	owner := r.View().Owners[partition]
	part, record := state.Part{Partition: partition, Epoch: owner.Epoch}, state.Record{Key: r.key(), Bucket: r.used(used)}
	if change != nil {
		change(&part, &record)
	}
	part.Records = state.AppendRecord(nil, &record)
	return state.Proposal(state.NewCommit(r.process(owner.Owner), r.sequence).Add(&part))
}

func (r *region) left() bucket.Units { return leftIn(r.Machine, r.key(), r.rule(), r.now) }

func leftIn(m *state.Machine, key bucket.Key, rule *bucket.Rule, now bucket.Instant) bucket.Units {
	var b bucket.Bucket
	m.Shard(partition).Estimate(key, rule, now, &b)
	return b.Available(rule)
}

func (r *region) wait(d time.Duration) {
	r.now = r.now.Add(d)
	r.Sweep(partition, r.now)
}

func write(t testing.TB, s *state.Snapshot) []byte {
	var file bytes.Buffer
	if err := s.Write(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func (r *region) snapshot() *state.Snapshot {
	s, err := r.Snapshot()
	if err != nil {
		r.t.Fatal(err)
	}
	return s
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
