package state_test

import (
	"slices"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
)

// refill is how long the test's limit takes to give back one unit.
const refill = bucket.Day / 100

func TestACommitThatArrivesLateIsRefused(t *testing.T) {
	r := newRegion(t)
	first, second := r.commit(10, nil), r.commit(20, nil)
	r.append(second)
	equal(t, "refusal", r.append(first).Refusal, state.Stale)
	equal(t, "left", r.left(), 80)
}

func TestAReleaseCostsNothingAndEndsTheEpoch(t *testing.T) {
	r := newRegion(t)
	release := r.commit(30, func(p *state.Part, _ *state.Record) { p.Release, p.Heir = true, "b" })
	after := r.commit(0, nil)
	r.append(release)
	equal(t, "owner", r.View().Owners[partition], state.Ownership{Owner: "b", Epoch: 2})
	equal(t, "disowned", slices.Equal(r.append(after).Disowned, []bucket.Partition{partition}), true)
	r.accepts(r.end("a"))
	equal(t, "left", r.left(), 70)
}

func TestAReleaseToAMemberThatHasGoneIsToNobody(t *testing.T) {
	r := newRegion(t)
	r.accepts(r.end("b"))
	r.append(r.commit(0, func(p *state.Part, _ *state.Record) { p.Release, p.Heir = true, "b" }))
	equal(t, "owner", r.View().Owners[partition].Owner, "")
}

func TestALossIsChargedOnceToEveryBucket(t *testing.T) {
	r := newRegion(t)
	r.append(r.commit(30, nil))
	r.accepts(r.end("a"))
	equal(t, "one with a record", r.left(), 60)
	unseen := bucket.Key{Limit: r.key().Limit, Subject: bucket.Subject{Hi: partition, Lo: 2}}
	equal(t, "one never seen", leftIn(r.Machine, unseen, r.rule(), r.now), 90)
	equal(t, "which refills from the time of the loss", leftIn(r.Machine, unseen, r.rule(), r.now.Add(4*refill)), 94)

	r.claim("b")
	r.append(r.commit(41, nil))
	equal(t, "after the next owner's record", r.left(), 59)
}

func TestALossIsChargedAtTheLargestAllowanceSinceTheLastFlush(t *testing.T) {
	const lowered = `limits: [{name: daily, rate: 100/day, allowance: 2}]`
	r := newRegion(t)
	unflushed := r.renewal("a", 1)
	r.policy(lowered)
	r.accepts(unflushed)
	r.accepts(r.end("a"))
	equal(t, "before the flush", r.left(), 90)

	r = newRegion(t)
	r.policy(lowered)
	r.accepts(r.renewal("a", 1))
	r.accepts(r.end("a"))
	equal(t, "after it", r.left(), 98)
}

func TestARecordIsDroppedOnlyOnceItAndItsLossHaveRefilled(t *testing.T) {
	r := newRegion(t)
	r.append(r.commit(30, nil))
	r.accepts(r.end("a"))
	r.wait(39 * refill)
	equal(t, "the loss still counts against the record", r.left(), 99)
	equal(t, "records", r.Records(), 1)
	r.wait(refill)
	equal(t, "records in the end", r.Records(), 0)

	// With the loss gone too, the shard is as it was before either.
	empty := newRegion(t)
	empty.accepts(empty.end("a"))
	with := len(write(t, empty.snapshot()))
	empty.wait(10 * refill)
	if without := len(write(t, empty.snapshot())); without >= with {
		t.Errorf("a spent loss is kept: %d bytes, then %d", with, without)
	}
}

func TestAResetBringsNoLossBack(t *testing.T) {
	r := newRegion(t)
	r.accepts(r.end("a"))
	r.claim("b")
	r.append(r.commit(0, nil))
	r.wait(time.Minute)
	equal(t, "left", r.left(), 100)
}

func TestARollbackForgivesNobody(t *testing.T) {
	r := newRegion(t)
	r.append(r.commit(100, nil))
	r.policy(`limits: [{name: other, rate: 1/s}]`)
	r.wait(5 * refill)
	r.policy(daily)
	equal(t, "left", r.left(), 5)
}

func TestAReportCountsOnceUntilARecordIncludesIt(t *testing.T) {
	r := newRegion(t)
	report := state.Proposal(state.NewReport(r.process("b"), 1).Add(&state.Usage{Key: r.key(), Used: r.used(20)}))
	r.append(report)
	id := r.Shard(partition).Reports(r.View().Decides)[r.key()][0].ID
	equal(t, "repeated", r.append(report).Refusal, state.Stale)
	r.append(r.commit(5, nil))
	equal(t, "beside a record without it", r.left(), 75)
	r.append(r.commit(25, func(_ *state.Part, record *state.Record) { record.Folded = id }))
	equal(t, "in one with it", r.left(), 75)
	equal(t, "waiting", r.Shard(partition).HasReports(), false)
}

func TestASettlementReportedDuringAnOutageIsNotLate(t *testing.T) {
	r := newRegion(t)
	r.append(r.commit(0, func(_ *state.Part, record *state.Record) {
		record.Bucket.Holds = []bucket.Hold{{ID: 4, Units: 50, Deadline: r.now.Add(time.Second)}}
	}))
	settled := bucket.Amendment{Hold: 4, Used: 3, At: r.now}
	r.wait(state.Term)
	r.accepts(r.end("a"))
	r.append(state.Proposal(state.NewReport(r.process("b"), 1).Add(&state.Usage{Key: r.key(), Amendments: []bucket.Amendment{settled}})))
	equal(t, "left", r.left(), 100-3-10)
}

func TestARefilledRecordDoesNotHideTheOverflowBucket(t *testing.T) {
	r := newRegion(t)
	r.append(r.commit(1, nil))
	r.now = r.now.Add(2 * refill) // This replica has yet to sweep it.
	r.append(r.commit(60, func(_ *state.Part, record *state.Record) { record.Key = record.Key.Overflow() }))
	equal(t, "left", r.left(), 40)
}
