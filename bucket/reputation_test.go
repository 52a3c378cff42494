package bucket_test

import (
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/wire"
)

const day = bucket.Day

// A citizen is a subject whose checks are observed, as an owner does it.
type citizen struct {
	*subject
	now     time.Duration
	records int
}

func newCitizen(t *testing.T, rate string) *citizen {
	return &citizen{subject: newSubject(t, "per: user, rate: "+rate+", burst: 10, reputation: {min: 0.5, max: 2, half_life: 7d}")}
}

func (c *citizen) ask(cost bucket.Units) bucket.Verdict {
	cells := []bucket.Cell{{Draw: bucket.Draw{Rule: c.rule, Need: cost, Cost: cost}, Bucket: c.Bucket}}
	cells[0].Bucket.Advance(c.rule, start.Add(c.now))
	passed := bucket.Judge(cells)
	if cells[0].Observe(true) {
		c.records++
	}
	bucket.Apply(cells, passed, &bucket.Act{})
	c.Bucket = cells[0].Bucket
	return cells[0].Verdict
}

// send makes a check every so often for a time, and returns how many pass.
func (c *citizen) send(every, lasts time.Duration) (passed int) {
	for end := c.now + lasts; c.now < end; c.now += every {
		if c.ask(1).Reason == bucket.Fits {
			passed++
		}
	}
	return passed
}

func (c *citizen) expect(t *testing.T, what string, least, most bucket.Scale) {
	t.Helper()
	if scale := c.Repute(c.rule).Scale; scale < least || scale > most {
		t.Errorf("%s: the scale is %d, want %d to %d", what, scale, least, most)
	}
}

func TestGoodConductEarnsSlowly(t *testing.T) {
	for _, every := range []time.Duration{minute, day} {
		c := newCitizen(t, "1/s")
		c.ask(1)
		c.expect(t, "a new identity", 1000, 1000)
		c.send(every, 7*day+1)
		c.expect(t, "after a half-life", 1565, 1572)
		if c.records > 260 {
			t.Errorf("%d records in a half-life", c.records)
		}
		c.send(every, 60*day)
		c.expect(t, "after long", 2000, 2000)
		equal(t, "ten seconds at twice the rate", c.send(100*ms, 10*second+1), 10+20)
	}
}

func TestHammeringLosesItAndOneBurstDoesNot(t *testing.T) {
	c := newCitizen(t, "1/s")
	c.send(hour, 40*day)
	for range 10_000 {
		c.ask(1)
	}
	c.now += hour
	c.send(10*ms, 25*second)
	c.send(minute, hour)
	c.expect(t, "after a burst at once, and one of 25 s", 2000, 2000)

	c.send(100*ms, 7*minute)
	c.expect(t, "after seven minutes of hammering", 850, 1000)
	c.send(100*ms, 10*minute)
	c.expect(t, "after more", 500, 500)
	equal(t, "a minute at half the rate", c.send(100*ms, minute), 30)
	equal(t, "strikes count", c.Repute(c.rule).Calm > start.Add(c.now), true)

	pardoned := *c.subject
	pardoned.Reset(c.rule)
	equal(t, "after a reset", pardoned.Repute(c.rule).Scale, 2000)

	c.send(hour, 7*day)
	c.expect(t, "after a good half-life", 1000, 1150)
}

func TestHammeringCountsAtAnyRate(t *testing.T) {
	for rate, every := range map[string]time.Duration{"100/s": 2 * ms, "5/minute": 2 * second, "10/day": 20 * minute} {
		c := newCitizen(t, rate)
		c.send(every, 30_000*every)
		c.expect(t, rate, 500, 960)
	}
}

func TestBeingDeniedPolitelyNeitherEarnsNorLoses(t *testing.T) {
	for _, cost := range []bucket.Units{1, 10} {
		c := newCitizen(t, "1/s")
		for c.now < 6*hour {
			c.now += c.ask(cost).Retry
		}
		c.expect(t, "waiting as told", 1000, 1000)
	}
}

func TestDenialsAreWatchedOnlyUntilTheyMakeAStrike(t *testing.T) {
	c, watched := newCitizen(t, "10/s"), 0
	for range 1000 {
		if c.ask(1).Watched {
			watched++
		}
	}
	equal(t, "watched", watched, 19)
}

func TestAnAbsentSubjectDecaysAndIsForgotten(t *testing.T) {
	kept := func(c *citizen, after time.Duration) bool {
		var resting bucket.Rule
		b := c.Clone()
		c.rule.Limit.Resting(&b, nil, &resting)
		b.Advance(&resting, start.Add(c.now+after))
		return !b.Full(&resting)
	}
	c := newCitizen(t, "1/s")
	c.ask(1)
	equal(t, "one visit, a day later", kept(c, day), true)
	equal(t, "one visit, two days later", kept(c, 2*day), false)

	c.send(hour, 60*day)
	equal(t, "a good name, five half-lives later", kept(c, 35*day), true)
	equal(t, "a good name, six half-lives later", kept(c, 42*day), false)
	c.now += 14 * day
	c.ask(1)
	c.expect(t, "back after two half-lives", 1400, 1500)
}

func TestAScoreDoesNotApplyBackwards(t *testing.T) {
	c := &citizen{subject: newSubject(t, "per: user, rate: 1/minute, burst: 100000, reputation: {half_life: 1d}")}
	c.ask(100_000)
	c.now = 6 * hour
	equal(t, "refilled before it earned", c.ask(0).Before.Remaining, 360)
	c.expect(t, "earned", 1181, 1181)
	equal(t, "refilled since", c.left(c.now+1000*minute), 360+1181)

	c.Conduct.Scale = 500
	c.change(t, c.now+100*minute, "per: user, rate: 1/minute, burst: 100000")
	equal(t, "a policy without a reputation", c.left(c.now+100*minute), 360+50)
}

func TestConductIsStoredWithItsBucket(t *testing.T) {
	c := newCitizen(t, "1/s")
	c.send(hour, day)
	c.send(100*ms, minute)
	recorded := c.Recorded()
	stored := wire.Read(wire.Bucket(nil, &recorded))
	equal(t, "through a record", stored.Bucket().Conduct, c.Conduct)
	equal(t, "its end", stored.End(), nil)

	var table bucket.Table[struct{}]
	key := func(i int) bucket.Key { return bucket.Key{Limit: 5, Subject: bucket.Subject{Lo: uint64(i)}} }
	for i := range 1000 {
		table.Put(key(i), &c.Bucket)
	}
	for table.Len() > 1 {
		table.Delete(1)
	}
	var b bucket.Bucket
	table.Load(0, &b)
	equal(t, "through a table", b.Conduct, c.Conduct)
	table.Load(table.Insert(key(7)), &b)
	equal(t, "after its bucket was dropped", b.Conduct, bucket.Conduct{})
}

func TestWithoutRoomNobodyNewGetsAScore(t *testing.T) {
	cell := bucket.Cell{Draw: bucket.Draw{Rule: newCitizen(t, "1/s").rule}}
	cell.Bucket.Advance(cell.Rule, start)
	equal(t, "due", cell.Observe(false), false)
	equal(t, "full", cell.Bucket.Full(cell.Rule), true)
}
