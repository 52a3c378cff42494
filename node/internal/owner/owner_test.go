package owner_test

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varco-limiter/varco/node/internal/rig"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/op"
	"github.com/varco-limiter/varco/node/internal/owner"
)

const (
	roomy = 1 << 30
	daily = `limits: [{name: daily, per: user, rate: 100/day, allowance: 10}]`
)

func onVirtualTime(t *testing.T, policy string, f func(t *testing.T, r *bench)) {
	synctest.Test(t, func(t *testing.T) { f(t, newBench(t, policy, roomy)) })
}

func TestLightTrafficWritesNoRecords(t *testing.T) {
	onVirtualTime(t, `limits: [{name: api, per: user, rate: 120/s, burst: 250}]`, func(t *testing.T, r *bench) {
		for range 300 { // Each of 20 users sends 50 a second, in fives, for half a minute.
			for user := range 20 {
				rig.Equal(t, "passed", r.passes(strconv.Itoa(user), 5), 5)
			}
			r.pass(100 * time.Millisecond)
		}
		rig.Equal(t, "commits", r.log.Proposals(), 0)

		r.passes("heavy", 13)
		r.pass(50 * time.Millisecond)
		rig.Equal(t, "records once somebody uses half an allowance", r.Machine.Records(), 1)
	})
}

func TestOnlyACheckPastTheAllowanceWaits(t *testing.T) {
	onVirtualTime(t, daily, func(t *testing.T, r *bench) {
		for i := 1; i <= 11; i++ {
			_, waited := r.check("u")
			rig.Equal(t, "check "+strconv.Itoa(i)+" waited", waited, i == 11)
		}
		rig.Equal(t, "logged", r.logged("u"), 11)
		r.passes("u", 89)
		r.log.Fail(rig.Lost)
		x, waited := r.check("u")
		rig.Equal(t, "a denial never waits", !x.Passed && !waited, true)
	})
}

func TestWithoutCommitsOneAllowanceIsAdmittedAndTheRestGivenBack(t *testing.T) {
	for name, fault := range map[string]rig.Fault{"commits fail": rig.Lost, "their answers are lost": rig.Unanswered} {
		t.Run(name, func(t *testing.T) {
			onVirtualTime(t, daily, func(t *testing.T, r *bench) {
				r.log.Fail(fault)
				rig.Equal(t, "passed", r.passes("u", 50), 10)
				r.log.Fail(rig.Healthy)
				r.pass(time.Second)
				rig.Equal(t, "logged afterwards", r.logged("u"), 10)
				rig.Equal(t, "passed afterwards", r.passes("u", 200), 90)
			})
		})
	}
}

func TestALapsedTermAdmitsNothingAndResumesUncharged(t *testing.T) {
	onVirtualTime(t, daily, func(t *testing.T, r *bench) {
		r.passes("u", 3)
		time.Sleep(state.Term)
		x, _ := r.check("u")
		rig.Equal(t, "outcome", x.Outcome, op.NoOwner)
		r.renew()
		rig.Equal(t, "passed afterwards", r.passes("u", 200), 97)
	})
}

func TestAPauseAfterTheClockWasReadAdmitsNothing(t *testing.T) {
	onVirtualTime(t, daily, func(t *testing.T, r *bench) {
		d, before := r.draw("u"), r.Now()
		time.Sleep(state.Term)
		x := &op.Op{Request: op.Request{Draws: []op.Draw{op.DrawOf(&d)}}}
		r.Do(x, before)
		rig.Equal(t, "outcome", x.Outcome, op.NoOwner)

		var batch owner.Batch
		r.renew()
		r.DoIn(&batch, x, r.Now())
		rig.Equal(t, "within a batch", x.Outcome, op.Done)
		time.Sleep(state.Term)
		r.renew()
		r.End(&batch)
		rig.Equal(t, "once that has outlasted its term", x.Outcome, op.NoOwner)
	})
}

func TestAHandoverCommitsWhatIsUnlogged(t *testing.T) {
	onVirtualTime(t, daily, func(t *testing.T, r *bench) {
		r.passes("u", 3)
		r.pass(time.Second)
		rig.Equal(t, "logged before", r.logged("u"), 0)
		r.placement = owner.Placement{}
		r.renew()
		r.pass(time.Second)
		rig.Equal(t, "logged after", r.logged("u"), 3)
		rig.Equal(t, "partitions still owned", r.View().Owned(self.ID), 0)
		x, _ := r.check("u")
		rig.Equal(t, "outcome", x.Outcome, op.Moving)
	})
}

func TestALowerAllowanceIsAcknowledgedOnlyOnceItHolds(t *testing.T) {
	onVirtualTime(t, daily, func(t *testing.T, r *bench) {
		r.passes("u", 4)
		r.pass(time.Second)
		r.log.Fail(rig.Lost)
		r.setPolicy(`limits: [{name: daily, per: user, rate: 100/day, allowance: 2}]`)
		r.pass(time.Second)
		rig.Equal(t, "flushed while commits fail", r.Flushed(), 1)
		r.log.Fail(rig.Healthy)
		r.pass(time.Second)
		rig.Equal(t, "flushed", r.Flushed(), 2)
		rig.Equal(t, "logged", r.logged("u"), 4)
	})
}

func TestASweepDropsOnlyWhatHasRefilledOrIsOnRecord(t *testing.T) {
	onVirtualTime(t, `limits: [{name: hourly, per: user, rate: 100/hour, allowance: 10}]`, func(t *testing.T, r *bench) {
		sweeper := r.Sweeper()
		sweep := func(after time.Duration) {
			r.pass(after)
			sweeper.Sweep(r.Now().Wall)
			sweeper.Sweep(r.Now().Wall)
		}
		r.passes("light", 2)
		r.passes("heavy", 100)
		sweep(time.Second)
		rig.Equal(t, "buckets", r.Buckets(), 2)
		rig.Equal(t, "the heavy user", r.passes("heavy", 1), 0)
		x, _ := r.check("light")
		rig.Equal(t, "the light user", x.Verdicts[0].After.Remaining, 97)
		sweep(2 * time.Minute)
		rig.Equal(t, "buckets once the light one has refilled", r.Buckets(), 1)
	})
}

func TestPastTheMostBucketsNewSubjectsShareOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newBench(t, `limits: [{name: daily, per: user, rate: 10/day}]`, 1)
		rig.Equal(t, "the first", r.passes("first", 11), 10)
		var neighbours []string
		for i := 0; len(neighbours) < 3; i++ {
			if user := strconv.Itoa(i); r.draw(user).Subject.Partition() == 0 {
				neighbours = append(neighbours, user)
			}
		}
		rig.Equal(t, "a new subject", r.passes(neighbours[0], 6), 6)
		rig.Equal(t, "another in its partition", r.passes(neighbours[1], 6), 4)
		rig.Equal(t, "the first is still exhausted", r.passes("first", 1), 0)
		r.MaxBuckets = roomy
		rig.Equal(t, "with room again, a new bucket is a copy", r.passes(neighbours[2], 1), 0)
	})
}

// decider returns a function that matches, hashes and decides one check of two limits.
func decider(r *bench, subjects int) func(i int) bool {
	users := make([]string, subjects)
	for i := range users {
		users[i] = "user-" + strconv.Itoa(i)
	}
	check := bucket.Check{Cost: 1, Attributes: []bucket.Attribute{{Name: "user"}, {Name: "path", Value: "/api/orders?page=2"}}}
	x := &op.Op{Sink: make(op.Signal, 1)}
	var draws []bucket.Draw
	return func(i int) bool {
		check.Attributes[0].Value = users[i%subjects]
		v := r.View()
		draws, _ = v.Policies.Current.Match(&check, draws[:0])
		x.Clear()
		x.Revision = v.Policies.Number
		for i := range draws {
			x.Draws = append(x.Draws, op.DrawOf(&draws[i]))
		}
		return r.Do(x, r.Now()) && x.Outcome == op.Done && x.Passed
	}
}

const twoLimits = `limits:
  - {name: api, match: {path: /api/*}, per: user, rate: 100000000/s}
  - {name: daily, per: user, algorithm: fixed_window, rate: 100000000000000/day}`

func TestADecisionAllocatesNothing(t *testing.T) {
	onVirtualTime(t, twoLimits, func(t *testing.T, r *bench) {
		decide := decider(r, 1)
		allocations := make([]float64, 1000)
		for i := range allocations {
			allocations[i] = testing.AllocsPerRun(1, func() {
				if !decide(0) {
					t.Fatal("not admitted at once")
				}
			})
		}
		// Not the mean: under the race detector a sync.Pool drops a quarter of what it is given.
		slices.Sort(allocations)
		rig.Equal(t, "the median of allocations", allocations[len(allocations)/2], 0)
	})
}

func BenchmarkDecision(b *testing.B) {
	r := newBench(b, twoLimits, roomy)
	decide := decider(r, 10_000)
	for i := range 10_000 {
		decide(i)
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i%10_000 == 0 {
			r.Renewed(r.Now())
		}
		if !decide(i) {
			b.Fatal("not admitted at once")
		}
	}
}
