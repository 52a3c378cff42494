package bucket_test

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

// trial runs one bucket as an owner does, with a record that lags by up to an allowance and
// crashes that go back to it. Beside it run two models. The twin is told of the crashes, and
// must agree with the bucket exactly. The truth is told only what callers were, and must never
// find an admission beyond the limit.
type trial struct {
	rule      *bucket.Rule
	allowance int64
	now       bucket.Instant

	bucket, record   bucket.Bucket
	twin, twinRecord *model
	truth            *model
	unlogged         int64
	lastHold         bucket.HoldID
}

func TestEveryAlgorithmAgreesWithItsDefinition(t *testing.T) {
	for _, algorithm := range bucket.Algorithms() {
		t.Run(algorithm.String(), rapid.MakeCheck(func(t *rapid.T) {
			r := newTrial(t, algorithm)
			t.Repeat(map[string]func(*rapid.T){
				"wait": r.wait, "check": r.check, "check again": r.check, "reserve": r.reserve, "settle": r.settle,
				"commit": func(*rapid.T) { r.commit() }, "crash": r.crash, "": r.compare,
			})
		}))
	}
}

func newTrial(t *rapid.T, algorithm bucket.Algorithm) *trial {
	m := &model{algorithm: algorithm, holds: map[bucket.HoldID]charge{}}
	m.count = rapid.Int64Range(1, 30).Draw(t, "count")
	m.period = rapid.SampledFrom([]time.Duration{7 * ms, second, 3 * second, minute}).Draw(t, "period")
	m.capacity = m.count
	if algorithm.Refills() {
		m.capacity = rapid.Int64Range(1, 40).Draw(t, "burst")
	}
	l := &bucket.Limit{Algorithm: algorithm, Unit: "tokens"}
	l.Rules = []*bucket.Rule{{Limit: l, Rate: bucket.Rate{Count: bucket.Units(m.count), Period: m.period}, Capacity: bucket.Units(m.capacity)}}
	r := &trial{rule: l.Rules[0], now: start, twin: m, twinRecord: m.clone(), truth: m.clone()}
	if algorithm != bucket.Concurrency {
		r.allowance = rapid.Int64Range(0, m.capacity).Draw(t, "allowance")
	}
	return r
}

func (r *trial) wait(t *rapid.T) {
	// Fractions of the period land on window edges and whole units; the rest lands between.
	step := r.twin.period / time.Duration(rapid.SampledFrom([]int64{1, 2, 10, r.twin.count, 997}).Draw(t, "part"))
	r.now = r.now.Add(step.Truncate(time.Microsecond) * time.Duration(rapid.IntRange(1, 3).Draw(t, "times")))
}

// decide checks a draw's verdict against the twin, and an admission against the truth.
func (r *trial) decide(t *rapid.T, act *bucket.Act) (cost int64, admitted bool) {
	cost = rapid.Int64Range(1, r.twin.capacity+1).Draw(t, "cost") / rapid.Int64Range(1, 4).Draw(t, "divided by")
	cells := []bucket.Cell{{Draw: bucket.Draw{Rule: r.rule, Need: bucket.Units(cost), Cost: bucket.Units(cost)}, Bucket: r.bucket}}
	cells[0].Bucket.Advance(r.rule, r.now)
	if cells[0].Bucket.Full(r.rule) {
		r.unlogged = 0
	}
	admitted = bucket.Judge(cells)
	bucket.Apply(cells, admitted, act)
	r.bucket = cells[0].Bucket

	v, fits := cells[0].Verdict, func(at bucket.Instant) bool { return r.twin.available(at) >= cost }
	switch retry := r.now.Add(v.Retry); {
	case admitted != fits(r.now):
		t.Fatalf("admitted is %v with %s left", admitted, r.twin.room(r.now))
	case (v.Reason == bucket.TooLarge) != (cost > r.twin.capacity):
		t.Fatalf("the reason is %q", v.Reason)
	case v.Reason == bucket.Exhausted && (!fits(retry) || fits(retry-1)):
		t.Fatalf("%s is not the earliest that it passes", v.Retry)
	case admitted && cost > 0 && r.truth.available(r.now) < cost:
		t.Fatalf("admitted beyond the limit, which has %s left", r.truth.room(r.now))
	}
	return cost, admitted
}

func (r *trial) check(t *rapid.T) {
	cost, admitted := r.decide(t, &bucket.Act{})
	if !admitted {
		return
	}
	r.twin.charge(r.now, cost)
	r.truth.charge(r.now, cost)
	r.unlogged += cost
	if r.unlogged > r.allowance {
		r.commit()
	}
}

func (r *trial) reserve(t *rapid.T) {
	r.lastHold += bucket.HoldIDStep
	deadline := r.now.Add(r.twin.period / 4 * time.Duration(rapid.IntRange(1, 8).Draw(t, "ttl")))
	if cost, admitted := r.decide(t, &bucket.Act{Hold: r.lastHold, ReserveUntil: deadline}); admitted {
		r.twin.holds[r.lastHold], r.truth.holds[r.lastHold] = charge{deadline, whole(cost)}, charge{deadline, whole(cost)}
		r.commit()
	}
}

func (r *trial) settle(t *rapid.T) {
	id := r.lastHold - bucket.HoldID(rapid.IntRange(0, 2).Draw(t, "back"))*bucket.HoldIDStep
	used := rapid.Int64Range(0, 2*r.twin.capacity).Draw(t, "used")
	found := r.bucket.Amend(r.rule, bucket.Amendment{Hold: id, Used: bucket.Units(used), At: r.now})
	if want := r.twin.settle(r.now, id, used); found != want {
		t.Fatalf("the hold was found: %v", found)
	}
	r.truth.settle(r.now, id, used)
	if found {
		r.commit()
	}
}

// commit goes through the stored form, as a record does.
func (r *trial) commit() {
	reader := wire.Read(wire.Bucket(nil, &r.bucket))
	r.record = reader.Bucket()
	if reader.End() != nil {
		panic(fmt.Sprintf("%+v does not come back from its stored form", r.bucket))
	}
	r.twinRecord, r.unlogged = r.twin.clone(), 0
}

func (r *trial) crash(*rapid.T) {
	r.record.Lose(r.rule, r.now, bucket.Units(r.allowance))
	r.twinRecord.lose(r.now, r.allowance)
	r.bucket, r.twin, r.unlogged = r.record.Clone(), r.twinRecord.clone(), 0
}

func (r *trial) compare(t *rapid.T) {
	b := r.bucket
	b.Advance(r.rule, r.now)
	if got, want := int64(b.Available(r.rule)), r.twin.available(r.now); got != want {
		t.Fatalf("%d are available, want %d", got, want)
	}
	full := func(at bucket.Instant) bool { return r.twin.available(at) == r.twin.capacity }
	if reset := b.Standing(r.rule).Reset; !full(r.now.Add(reset)) || len(b.Holds) == 0 && reset > 0 && full(r.now.Add(reset-1)) {
		t.Fatalf("it is not first full in %s", reset)
	}
}
