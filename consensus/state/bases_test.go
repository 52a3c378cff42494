package state_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
	"github.com/varco-limiter/varco/consensus/state"
)

// logLimit has no allowance, so that a loss leaves its records as they were written.
func logLimit(rate string) string {
	return `regions: [roma, milano]
limits: [{name: log, algorithm: sliding_log, unit: tokens, allowance: 0, rate: ` + rate + `,
  variants: [{name: brief, match: {plan: brief}, rate: 5000/s}]}]`
}

// sender is the owner of one bucket. It keeps its side of Bases' invariants, and no more.
type sender struct {
	*region
	limit  bucket.LimitID
	bases  state.Bases
	bucket bucket.Bucket
	view   *state.View
	ids    bucket.HoldID
	number state.Sequence
}

// sentCommit is a commit, and the record that its owner meant.
type sentCommit struct {
	proposal state.Proposal
	meant    []byte
	isDelta  bool
}

func newSender(t *testing.T, level state.Level) *sender {
	r := newRegion(t)
	r.accepts(state.Command{Found: &state.Founding{Region: "roma", Cluster: "ours"}})
	if level > state.Level1 {
		r.accepts(state.Command{Raise: &state.Raise{To: level, Bearers: []state.Process{r.process("a"), r.process("b")}}})
	}
	r.policy(logLimit("5000/minute"))
	return &sender{region: r, limit: r.rule().Limit.ID, view: r.View()}
}

func (s *sender) key() bucket.Key { return bucket.Key{Limit: s.limit, Subject: subject} }

func (s *sender) ruleOf(variant int) *bucket.Rule {
	return s.view.Policies.Known(s.limit).Rules[variant]
}

// take makes so many checks, or with a ttl reservations.
func (s *sender) take(variant, checks int, ttl time.Duration) {
	for range checks {
		s.ids += bucket.HoldIDStep
		act := bucket.Act{Hold: s.ids}
		if ttl > 0 {
			act.ReserveUntil = s.now.Add(ttl)
		}
		cells := []bucket.Cell{{Draw: bucket.Draw{Rule: s.ruleOf(variant), Need: 2, Cost: 2}, Bucket: s.bucket}}
		cells[0].Bucket.Advance(cells[0].Rule, s.now)
		bucket.Apply(cells, true, &act)
		s.bucket = cells[0].Bucket
	}
}

func (s *sender) send(following bool) sentCommit {
	part := state.Part{Partition: partition, Epoch: s.view.Owners[partition].Epoch}
	record := state.Record{Key: s.key(), Bucket: s.bucket.PeekRecorded()}
	s.bases.Add(&part, &record, s.view, s.Shard(partition))
	s.number++
	commit := state.NewCommit(s.process("a"), s.number)
	if following {
		commit = commit.Following()
	}
	return sentCommit{state.Proposal(commit.Add(&part)), wire.Bucket(nil, &record.Bucket), len(part.Deltas) > 0}
}

// tick lets the region's time pass, and the owner see that.
func (s *sender) tick(d time.Duration) {
	s.now = s.now.Add(d)
	s.accepts(s.renewal("b", 1))
	s.view = s.View()
}

// recordIn returns a replica's record as it is stored, or nil.
func (s *sender) recordIn(m *state.Machine) []byte {
	var b bucket.Bucket
	if !m.Shard(partition).Load(s.key(), s.ruleOf(0), nil, &b) {
		return nil
	}
	return wire.Bucket(nil, &b)
}

// withBase returns a sender whose large record is in the log.
func withBase(t *testing.T) *sender {
	s := newSender(t, state.Level2)
	s.take(0, 50, 0)
	first := s.send(false)
	equal(t, "the first record is a delta", first.isDelta, false)
	s.append(first.proposal)
	s.take(0, 1, 0)
	return s
}

func TestOnlyALargeRecordAtLevel2IsADelta(t *testing.T) {
	for _, c := range []struct {
		level  state.Level
		checks int
		want   bool
	}{{state.Level2, 50, true}, {state.Level2, 5, false}, {state.Level1, 50, false}} {
		s := newSender(t, c.level)
		s.take(0, c.checks, 0)
		s.append(s.send(false).proposal)
		s.take(0, 1, 0)
		equal(t, fmt.Sprintf("%+v", c), s.send(false).isDelta, c.want)
	}
	_, refusal := newSender(t, state.Level1).View().Admit(withBase(t).send(false).proposal, 1)
	equal(t, "a delta at level 1", refusal, state.Early)
}

func TestADeltaIsRefusedOnceItsBaseMayHaveChanged(t *testing.T) {
	for name, meanwhile := range map[string]func(*sender){
		"it may have been swept": func(s *sender) { s.tick(2 * time.Minute) },
		"the policy is another":  func(s *sender) { s.policy(logLimit("5000/hour")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := withBase(t)
			before, late := s.recordIn(s.Machine), s.send(false)
			meanwhile(s)
			equal(t, "refusal", s.append(late.proposal).Refusal, state.Stale)
			equal(t, "the commit behind it", s.append(s.send(true).proposal).Refusal, state.Stale)
			equal(t, "the record is as it was", bytes.Equal(s.recordIn(s.Machine), before), true)
		})
	}
}

func TestNoDeltaIsTakenWhileThePartitionTurns(t *testing.T) {
	s := newSender(t, state.Level2)
	s.policy(`regions: [roma, milano]
limits: [{name: log, algorithm: sliding_log, unit: tokens, rate: 5000/minute, home: roma}]`)
	s.tick(0)
	s.take(0, 50, 0)
	s.append(s.send(false).proposal)
	late := s.send(false)
	equal(t, "a delta", late.isDelta, true)
	s.accepts(state.Command{Import: &state.Import{Digest: state.Digest{
		Region: "milano", Cluster: "theirs", Policy: s.View().Policies.Stamp(),
		Custody: map[bucket.LimitID]state.Custody{s.limit: {Holder: "milano", Generation: 9}},
	}}})
	equal(t, "refusal", s.append(late.proposal).Refusal, state.Stale)
	s.tick(0)
	equal(t, "an owner that knows sends a delta", s.send(false).isDelta, false)
}

func TestASweepKeepsARecordForAsLongAsADeltaMayCome(t *testing.T) {
	s := withBase(t)
	late := s.send(false)
	s.tick(time.Minute + 2*time.Second)
	s.Sweep(partition, s.now)
	equal(t, "a delta to a record that has refilled", s.append(late.proposal).Refusal, "")
	equal(t, "the record", bytes.Equal(s.recordIn(s.Machine), late.meant), true)
	s.tick(3 * time.Second)
	s.Sweep(partition, s.now)
	equal(t, "records in the end", s.Records(), 0)
}

func TestADeltaThatDoesNotFitIsNotAcknowledged(t *testing.T) {
	s := withBase(t)
	before := s.recordIn(s.Machine)
	s.send(false) // It is lost, and the owner fails to forget it.
	s.take(0, 1, 0)
	equal(t, "refusal", s.append(s.send(false).proposal).Refusal, state.Unmatched)
	equal(t, "the record is as it was", bytes.Equal(s.recordIn(s.Machine), before), true)
	_, unmatched := s.Deltas()
	equal(t, "counted", unmatched, 1)
}

func TestALoadedBucketSharesNothingThatADeltaWritesIn(t *testing.T) {
	s := withBase(t)
	for id := range bucket.ChargeID(3) {
		s.bucket.Remember(id + 1)
	}
	s.append(s.send(false).proposal)
	var loaded bucket.Bucket
	s.Shard(partition).Load(s.key(), s.ruleOf(0), nil, &loaded)
	before := wire.Bucket(nil, &loaded)
	s.bucket.Past.Charges[1].ID, s.bucket.Log[49].Units = 9, 9
	equal(t, "refusal", s.append(s.send(false).proposal).Refusal, "")
	equal(t, "the loaded bucket is as it was", bytes.Equal(wire.Bucket(nil, &loaded), before), true)
}

// network is a sender whose commits are lost, late and repeated, and a second replica that lags,
// sweeps at other moments, and starts again from snapshots.
type network struct {
	*sender
	// unanswered has the commits in flight, and all every one that was sent.
	unanswered, all []*flight
	// meant has the record that the log has after each entry that brought one.
	meant    map[state.Index][]byte
	follower *state.Machine
	begun    *state.Snapshot
}

type flight struct {
	sentCommit
	taken bool
}

func (n *network) change(t *rapid.T) {
	variant, b := rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "variant"), &n.bucket
	rule, ttl := n.ruleOf(variant), rapid.SampledFrom([]time.Duration{time.Second, 3 * time.Second, time.Minute}).Draw(t, "ttl")
	b.Advance(rule, n.now)
	n.ids += bucket.HoldIDStep
	switch what := rapid.IntRange(0, 7).Draw(t, "change"); {
	case what == 0:
		n.take(variant, rapid.IntRange(1, 30).Draw(t, "checks"), 0)
	case what == 1:
		n.take(variant, rapid.IntRange(1, 30).Draw(t, "reservations"), ttl)
	case what == 2:
		b.Charge(rule, rapid.SampledFrom([]bucket.Units{-3, -100, 5001}).Draw(t, "charge"))
	case what == 3:
		b.Remember(bucket.ChargeID(n.ids))
	case what == 4:
		_, _ = b.Grant(bucket.Credit{ID: bucket.CreditID(n.ids), Left: 3, Expires: n.now.Add(ttl)})
	case len(b.Holds) > 0:
		a := bucket.Amendment{Hold: rapid.SampledFrom(b.Holds).Draw(t, "hold").ID, Used: 1, At: n.now}
		if what == 5 {
			a.Deadline = n.now.Add(ttl)
		}
		b.Amend(rule, a)
	}
}

func (n *network) start(t *rapid.T) {
	if len(n.unanswered) == 2 {
		n.answer(t)
	}
	n.change(t)
	f := &flight{sentCommit: n.send(len(n.unanswered) > 0)}
	n.unanswered, n.all = append(n.unanswered, f), append(n.all, f)
	if rapid.IntRange(0, 3).Draw(t, "delay") < 3 {
		n.arrive(t, f)
	}
}

func (n *network) arrive(t *rapid.T, f *flight) {
	result := n.append(f.proposal)
	if result.Refusal == state.Unmatched {
		t.Fatal("a delta did not fit")
	}
	if result.Refusal == "" {
		f.taken, n.meant[result.Index] = true, f.meant
		n.expect(t, n.Machine)
	}
}

// expect looks at a replica that has just applied an entry.
func (n *network) expect(t *rapid.T, m *state.Machine) {
	if want := n.meant[m.Applied()]; want != nil && !bytes.Equal(n.recordIn(m), want) {
		t.Fatalf("after entry %d a replica has\n%x, and the owner meant\n%x", m.Applied(), n.recordIn(m), want)
	}
}

func (n *network) answer(t *rapid.T) {
	if len(n.unanswered) > 0 && n.unanswered[0].taken && rapid.IntRange(0, 7).Draw(t, "answer") < 7 {
		n.unanswered = n.unanswered[1:]
	} else if len(n.unanswered) > 0 {
		n.unanswered = nil
		n.bases.Forget(n.key())
	}
}

// catchUp has the follower apply the log. Entries up to ahead may be in its shard already.
func (n *network) catchUp(t *rapid.T, ahead state.Index) {
	for i := n.follower.Applied() + 1; int(i) <= len(n.log); i++ {
		result, err := n.follower.Apply(i, n.log[i-1])
		if err != nil || result.Refusal == state.Unmatched {
			t.Fatalf("entry %d on the follower: %q, %v", i, result.Refusal, err)
		}
		if i > ahead {
			n.expect(t, n.follower)
		}
	}
}

// snapshot begins one, or else finishes it and starts the follower from that.
func (n *network) snapshot(t *rapid.T) {
	if n.begun == nil {
		n.begun = n.region.snapshot()
		return
	}
	n.follower = state.NewMachine()
	if err := n.follower.Restore(bytes.NewReader(write(n.t, n.begun))); err != nil {
		t.Fatal(err)
	}
	n.begun = nil
	n.catchUp(t, n.Applied())
}

func (n *network) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"send": n.start, "send too": n.start, "send again": n.start, "answer": n.answer, "snapshot": n.snapshot,
		"arrive": func(t *rapid.T) {
			if len(n.all) > 0 {
				n.arrive(t, rapid.SampledFrom(n.all[max(0, len(n.all)-4):]).Draw(t, "commit"))
			}
		},
		"wait": func(t *rapid.T) {
			seen := n.view
			n.tick(rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, 3 * time.Second, 61 * time.Second, 6 * time.Minute}).Draw(t, "for"))
			if rapid.Bool().Draw(t, "the owner lags") {
				n.view = seen
			}
			if rapid.Bool().Draw(t, "the leader sweeps") {
				n.Sweep(partition, n.now)
			}
		},
		"revise": func(t *rapid.T) {
			if rapid.IntRange(0, 3).Draw(t, "revise") == 3 {
				n.policy(logLimit(fmt.Sprintf("%d/%s", 5000+len(n.log), rapid.SampledFrom([]string{"s", "minute"}).Draw(t, "period"))))
			}
		},
		"sweep": func(t *rapid.T) {
			m := rapid.SampledFrom([]*state.Machine{n.Machine, n.follower}).Draw(t, "replica")
			m.Sweep(partition, m.View().At)
		},
		"follow": func(t *rapid.T) { n.catchUp(t, 0) },
		"trim": func(*rapid.T) {
			n.bases.Trim(n.view, func(bucket.Key) bool { return len(n.unanswered) > 0 })
		},
	}
}

func TestEveryReplicaHasTheRecordThatItsOwnerMeant(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		n := &network{sender: newSender(t, state.Level2), meant: map[state.Index][]byte{}, follower: state.NewMachine()}
		variant := rapid.IntRange(0, 1).Draw(rt, "variant")
		// Every run starts with a base in the log, and a delta on its way.
		n.take(variant, 20, 0)
		n.arrive(rt, &flight{sentCommit: n.send(false)})
		n.take(variant, 1, 0)
		first := &flight{sentCommit: n.send(false)}
		if !first.isDelta {
			rt.Fatal("the second record is whole")
		}
		n.unanswered, n.all = []*flight{first}, []*flight{first}
		rt.Repeat(n.actions())
		n.catchUp(rt, 0)
	})
}
