package state_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/consensus/state"
)

const (
	adaptive = `limits: [{name: api, per: user, rate: 1/s, burst: 1000, adaptive: {min: 1/2s, max: 3/s}}]`
	every    = 10 * time.Second
)

func newTunedRegion(t *testing.T) *region {
	r := newRegion(t)
	r.policy(adaptive)
	r.now = r.tuned().Model.Next
	return r
}

func (r *region) tuned() *state.Tuned { return r.View().Tuned[r.key().Limit] }

// count is one of two owners' part of the step that has just ended: fifty subjects.
func (r *region) count(owner bucket.Partition, each, denied float64) state.Command {
	c := state.Count{Limit: r.key().Limit, Step: r.now.Add(-every), Census: adapt.Census{
		Cohorts: map[adapt.Size]adapt.Cohort{1: {Subjects: 50, Units: 50 * each}}, Denied: denied, Weight: 1,
	}}
	for p := owner; p < bucket.Partitions; p += 2 {
		c.Partitions = append(c.Partitions, p)
	}
	return state.Command{Tune: &state.Tune{Counts: []state.Count{c}}}
}

func (r *region) steps(n int, each, denied float64) {
	for range n {
		r.now = r.now.Add(every)
		r.accepts(r.count(0, each, denied))
		r.accepts(r.count(1, each, denied))
	}
}

// surge returns the leader's first change in one.
func (r *region) surge() state.Command {
	r.steps(30, 5, 0)
	r.steps(4, 30, 50)
	t := r.tuned()
	move := &state.Move{Limit: r.key().Limit, Change: *t.Propose(r.rule().Limit), Next: t.Model.Next, Revision: r.View().Policies.Number}
	return state.Command{Tune: &state.Tune{Move: move}}
}

func (r *region) freeze(f state.Freeze) state.Command {
	f.Limit = r.key().Limit
	return state.Command{Tune: &state.Tune{Freeze: &f}}
}

func TestAStepIsLearntOnceAndOnlyWhole(t *testing.T) {
	r := newTunedRegion(t)
	r.now = r.now.Add(every)
	late := r.count(1, 9, 0)
	r.accepts(r.count(0, 9, 0))
	r.accepts(r.count(0, 9, 0))
	equal(t, "steps learnt from one owner", r.tuned().Model.Forecaster.Steps, 0)

	r.now = r.now.Add(every)
	early := r.count(1, 9, 0)
	early.Tune.Counts[0].Step += bucket.Instant(time.Hour)
	for _, c := range []state.Command{r.count(0, 5, 1), late, early, r.count(0, 5, 1), r.count(1, 5, 2), r.count(0, 5, 1), r.count(1, 5, 2)} {
		r.accepts(c)
	}
	equal(t, "steps learnt", r.tuned().Model.Forecaster.Steps, 1)
	equal(t, "demand", r.tuned().Model.Last, adapt.Demand{Units: 450, Core: 400, Subjects: 100, Heavy: 10, Denied: 3})
}

func TestAMoveCountsOnceAndAfterItsNotice(t *testing.T) {
	r := newTunedRegion(t)
	move := r.surge()
	r.append(r.commit(1000, nil))
	before := r.View()
	r.accepts(move)
	r.refuses(move, state.Stale)
	equal(t, "an earlier view", before.Tuned[r.key().Limit].Scale, bucket.Unscaled)
	if bucket.PaceNotice < state.Term+time.Second {
		t.Error("an owner in its term, with its clock off, might not have heard of a step")
	}
	r.wait(bucket.PaceNotice + 100*time.Second)
	equal(t, "left", r.left(), 3+125)

	restored := state.NewMachine()
	if err := restored.Restore(bytes.NewReader(write(t, r.snapshot()))); err != nil {
		t.Fatal(err)
	}
	l := restored.View().Policies.Current.Limits[0]
	equal(t, "left after a restart", leftIn(restored, r.key(), l.Rules[0], r.now), 3+125)
	equal(t, "the model after a restart", *restored.View().Tuned[l.ID].Model.Forecast, *r.tuned().Model.Forecast)

	r.policy(daily)
	r.wait(bucket.PaceNotice + 10*time.Second)
	r.policy(adaptive)
	equal(t, "left after it was out of the policy", r.left(), 3+125+13) // The notice at 1.25/s, then ten seconds.
	equal(t, "its scale then", r.tuned().Scale, bucket.Unscaled)
}

func TestAnOperatorOrAPolicyOvertakesAMove(t *testing.T) {
	r := newTunedRegion(t)
	move := r.surge()
	r.policy(adaptive + "\n# changed")
	r.refuses(move, state.Stale)
	equal(t, "a change of policy keeps the model", r.tuned().Model.Forecaster.Steps, 34)

	move = r.surge()
	r.accepts(r.freeze(state.Freeze{Frozen: true}))
	r.refuses(r.freeze(state.Freeze{Frozen: true, Reset: true}), state.Unchanged)
	r.refuses(move, state.Stale)
	r.steps(2, 30, 50)
	equal(t, "proposed while frozen", r.tuned().Propose(r.rule().Limit), nil)

	r.accepts(r.freeze(state.Freeze{}))
	r.accepts(r.surge())
	r.accepts(r.freeze(state.Freeze{Frozen: true, Reset: true}))
	pace, _ := r.rule().Limit.Pace().At(r.now.Add(bucket.PaceNotice))
	equal(t, "the pace after a reset", pace, bucket.Unscaled)

	r.policy(daily)
	r.refuses(r.freeze(state.Freeze{Frozen: true}), state.NotFound)
}

func TestARegionThatIsNotHomeTakesTheLowestRate(t *testing.T) {
	r := newRegion(t)
	r.accepts(state.Command{Found: &state.Founding{Cluster: "c", Region: "milano"}})
	r.policy("regions: [milano, roma]\nlimits: [{name: api, per: user, home: roma, rate: 1/s, burst: 1000, adaptive: {min: 1/2s, max: 3/s}}]")
	equal(t, "learning", r.View().Learning(r.key().Limit), nil)
	r.refuses(r.freeze(state.Freeze{Frozen: true}), state.Elsewhere)
	b := r.used(1000)
	b.Advance(r.rule(), r.now.Add(100*time.Second))
	equal(t, "left in a copy", b.Available(r.rule()), 50)

	b, r.now = r.used(1000), r.now.Add(100*time.Second)
	r.policy(adaptive)
	equal(t, "learning once it decides", r.View().Learning(r.key().Limit) != nil, true)
	b.Advance(r.rule(), r.now.Add(100*time.Second))
	equal(t, "left when the time before was another region's", b.Available(r.rule()), 50+100)
}

func TestASweepKeepsAScoreUntilItFades(t *testing.T) {
	r := newRegion(t)
	r.policy(`limits: [{name: api, per: user, rate: 1/s, reputation: {half_life: 1h}}]`)
	r.append(r.commit(1, func(_ *state.Part, record *state.Record) {
		record.Bucket.Conduct = bucket.Conduct{At: r.now, Lost: 1_000_000, Scale: 500}
	}))
	r.wait(5 * time.Hour)
	equal(t, "records after five half-lives", r.Records(), 1)
	r.wait(time.Hour)
	equal(t, "records after six", r.Records(), 0)
}
