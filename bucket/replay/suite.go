package replay

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/bucket/policy"
)

// TestResult is how one test of a policy went.
type TestResult struct {
	Name  string `json:"name"`
	Calls int    `json:"calls"`
	// Failure is the first call that was not decided as expected, if any. The test ends there,
	// since its buckets are no longer what the later checks assume.
	Failure *TestFailure `json:"failure,omitempty"`
}

// TestFailure is one call, and how its decision differed.
type TestFailure struct {
	Line int `json:"line"`
	// Call says which of its step's Times it was, from 1.
	Call        int          `json:"call"`
	Times       int          `json:"times"`
	At          time.Time    `json:"at"`
	Differences []Difference `json:"differences"`
	// Decided is the whole decision in a sentence, or why there was none.
	Decided string `json:"decided"`
}

// Difference is one expectation that was not met.
type Difference struct {
	Key  string `json:"key"`
	Want string `json:"want"`
	Got  string `json:"got"`
}

// RunTests decides each test's calls on its own clock. enrich adds the attributes that a node would
// derive.
func RunTests(p *policy.Policy, suite policy.Suite, enrich func(*bucket.Check)) (results []TestResult) {
	for _, test := range suite {
		run := testRun{policy: p, book: adapt.NewBook(p.Limits), reservations: map[string][]bucket.Reservation{}}
		run.room = newRoom(run.book)
		result := TestResult{Name: test.Name}
		for _, step := range test.Steps {
			step.Check.Attributes = slices.Clip(step.Check.Attributes)
			enrich(&step.Check)
			for i := 0; i < step.Times && run.failure == nil; i++ {
				result.Calls++
				run.call(&step, i)
			}
		}
		run.room.runUntil(bucket.Never)
		result.Failure = run.failure
		results = append(results, result)
	}
	return results
}

type testRun struct {
	policy       *policy.Policy
	book         *adapt.Book
	reservations map[string][]bucket.Reservation
	draws        []bucket.Draw
	decision     bucket.Decision
	room         *room
	// failure is the first call that was not answered as expected.
	failure *TestFailure
}

// call makes one of a step's calls. The test goes on beside one that waits, which is judged once
// it is answered.
func (r *testRun) call(step *policy.Step, i int) {
	now := bucket.At(timeOf(step, i))
	r.room.runUntil(now)
	answered := func(d *bucket.Decision, err error) { r.failure = cmp.Or(r.failure, judge(step, i, d, err)) }
	if step.Check.Wait == 0 {
		answered(&r.decision, r.decide(step, now))
		if step.Call == policy.Settle || step.Call == policy.Charge {
			r.room.wakeAll()
		}
		return
	}
	draws, err := r.policy.Match(&step.Check, nil)
	if err != nil {
		answered(nil, err)
		return
	}
	r.room.admit(&waiter{draws: draws, ttl: step.TTL, wait: step.Check.Wait, answered: func(w *waiter) {
		if step.Call == policy.Reserve {
			r.reservations[step.Reservation] = append(r.reservations[step.Reservation], w.reservation.Of(&step.Check))
		}
		answered(&w.decision, nil)
	}})
}

func timeOf(step *policy.Step, i int) time.Time { return step.At.Add(time.Duration(i) * step.Every) }

// judge returns nil if one of a step's calls went as expected.
func judge(step *policy.Step, i int, d *bucket.Decision, err error) *TestFailure {
	failure := &TestFailure{Line: step.Line, Call: i + 1, Times: step.Times, At: timeOf(step, i), Differences: []Difference{}}
	if err != nil {
		failure.Decided = "refused: " + err.Error()
		return failure
	}
	expected := step.Each
	if i == step.Times-1 {
		expected = slices.Concat(expected, step.Last)
	}
	for _, e := range expected {
		if got := describe(d, e); got != e.Value {
			key := strings.TrimSuffix(string(e.Fact)+"."+e.Limit, ".")
			failure.Differences = append(failure.Differences, Difference{key, cmp.Or(e.Value, "none"), cmp.Or(got, "none")})
		}
	}
	// Whatever meets no limit is allowed, so that would pass and prove nothing.
	if step.Call != policy.Settle && len(d.Limits) == 0 && !step.NamesLimits() {
		failure.Differences = append(failure.Differences, Difference{string(policy.FactMeets), "some limit (write meets: [] if none is meant)", "none"})
	}
	if len(failure.Differences) == 0 {
		return nil
	}
	failure.Decided = strings.Join(append([]string{sentence(d)}, step.Unused...), "; ")
	return failure
}

func (r *testRun) decide(step *policy.Step, now bucket.Instant) (err error) {
	if step.Call == policy.Settle {
		return r.settle(step, now)
	}
	match := r.policy.Match
	if step.Call == policy.Charge {
		match = r.policy.MatchCharge
	}
	r.draws, err = match(&step.Check, r.draws[:0])
	if err != nil {
		return err
	}
	r.book.Metering(now, func() {
		switch step.Call {
		case policy.Reserve:
			made := r.book.Reserve(r.draws, now, step.TTL, &r.decision).Of(&step.Check)
			r.reservations[step.Reservation] = append(r.reservations[step.Reservation], made)
		case policy.Charge:
			r.book.Charge(r.draws, now, &r.decision)
		default:
			r.book.Book.Decide(r.draws, now, &r.decision)
		}
	})
	return nil
}

// settle settles every reservation of a name.
func (r *testRun) settle(step *policy.Step, now bucket.Instant) error {
	for _, reservation := range r.reservations[step.Reservation] {
		if err := r.book.Settle(reservation, step.Check.Units, now); err != nil {
			return err
		}
	}
	delete(r.reservations, step.Reservation)
	return nil
}

// describe returns the fact that e is about, spelt as e would be. Waits are in whole milliseconds,
// rounded up, as callers are told them.
func describe(d *bucket.Decision, e policy.Expectation) string {
	millis := func(wait time.Duration) string {
		return (wait + time.Millisecond - 1).Truncate(time.Millisecond).String()
	}
	switch e.Fact {
	case policy.FactVerdict:
		return map[bool]string{true: "allowed", false: "denied"}[d.Allowed]
	case policy.FactDeniedBy:
		if d.Cause < 0 {
			return ""
		}
		return d.Limits[d.Cause].Rule.Limit.Name
	case policy.FactStatus:
		return strconv.Itoa(int(d.Status))
	case policy.FactReason:
		return d.Reason.String()
	case policy.FactSubreason:
		return d.Subreason.String()
	case policy.FactMessage:
		return d.Detail
	case policy.FactRetryAfter:
		return millis(d.RetryAfter)
	case policy.FactDelay:
		return millis(d.Delay)
	case policy.FactWaited:
		return millis(d.Waited)
	case policy.FactMeets:
		var names []string
		for _, o := range d.Limits {
			names = append(names, o.Rule.Limit.Name)
		}
		slices.Sort(names)
		return strings.Join(names, ", ")
	}
	return describeLimit(d, e)
}

func describeLimit(d *bucket.Decision, e policy.Expectation) string {
	i := slices.IndexFunc(d.Limits, func(o bucket.Outcome) bool { return o.Rule.Limit.Name == e.Limit })
	switch {
	case i < 0:
		return "a check that does not meet this limit"
	case e.Fact == policy.FactVariant:
		return d.Limits[i].Rule.Variant
	case d.Limits[i].Rule.Unlimited:
		return "unlimited"
	}
	return d.Limits[i].Rule.Limit.Currency.Amount(d.Limits[i].Remaining)
}

func sentence(d *bucket.Decision) string {
	fact := func(f policy.Fact, limit string) string {
		return describe(d, policy.Expectation{Fact: f, Limit: limit})
	}
	text := "allowed"
	if !d.Allowed {
		text = "denied by " + fact(policy.FactDeniedBy, "") + " (" + fact(policy.FactReason, "") + ")"
	}
	if d.Waited > 0 {
		text += ", having waited " + fact(policy.FactWaited, "")
	}
	if d.RetryAfter > 0 {
		text += ", retry after " + fact(policy.FactRetryAfter, "")
	}
	if len(d.Limits) == 0 {
		return text + "; it met no limit"
	}
	var left []string
	for _, o := range d.Limits {
		name := o.Rule.Limit.Name
		left = append(left, strings.TrimSuffix(name+"/"+o.Rule.Variant, "/")+" "+fact(policy.FactRemaining, name))
	}
	return text + "; remaining: " + strings.Join(left, ", ")
}
