package faults

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/node"
)

// tide is a crowd whose demand the test sets, beside one subject that takes all it can. Beside
// that one runs a bucket that is refilled at the rate in force, and must never be overdrawn.
type tide struct {
	*cluster
	crowd []string
	// home is asked about the limit, and front takes the checks. Nil is any node that runs.
	home, front *process
	// grab has the greedy subject take some units, and returns how many.
	grab func(*process) int
	left float64
	at   bucket.Instant
	// inFlight is the refill that a full bucket loses between a decision and its answer.
	inFlight float64
	// took is what the greedy subject has taken.
	took int
}

const tideLimit = "rate: 100/s, allowance: 40, on_partition: deny, adaptive: {min: 50/s, max: 150/s, every: 1s, confidence: 0.8}"

func newTide(c *cluster) *tide {
	c.found(3, oneLimit(tideLimit))
	return tideOn(c)
}

// tideOn needs a limit of 100/s.
func tideOn(c *cluster) *tide {
	return &tide{cluster: c, crowd: users("u", 40), left: 100, at: bucket.At(epoch), inFlight: 3, grab: func(p *process) int {
		if c.check(p, "greedy", 20).Allowed {
			return 20
		}
		return 0
	}}
}

func (t *tide) limit() node.Adaptive {
	a, err := cmp.Or(t.home, t.running()[0]).AdaptiveNamed("l")
	t.must(err)
	return a
}

// flow has each of the crowd ask for some units twice a second, until a condition holds.
func (t *tide) flow(what string, units bucket.Units, holds func(node.Adaptive) bool) {
	t.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(t.limit()); {
		if time.Now().After(deadline) {
			t.t.Fatalf("never: %s: %+v, %+v", what, t.limit().Model.Last, t.limit().Changes)
		}
		time.Sleep(500*ms - (t.now()+250*ms)%(500*ms))
		p := cmp.Or(t.front, t.running()[0])
		t.batch(p, t.crowd, units)
		for n := t.grab(p); n > 0; n = t.grab(p) {
			t.take(n)
		}
	}
}

func (t *tide) take(units int) {
	t.t.Helper()
	for now, pace := bucket.At(epoch.Add(t.now())), t.limit().Pace; t.at < now; {
		scale, until := pace.At(t.at)
		until = min(until, now)
		t.left, t.at = min(t.left+100*scale.Factor()*until.Sub(t.at).Seconds(), 100), until
	}
	t.left, t.took = t.left-float64(units), t.took+units
	if t.left < -t.inFlight {
		t.t.Fatalf("at %v the rate in force is overdrawn by %.1f", t.now(), -t.left)
	}
}

// rate returns what the greedy subject takes in a second, once the last change has started.
func (t *tide) rate(units bucket.Units) int {
	lasts := func(d time.Duration) {
		end := t.now() + d
		t.flow("time passes", units, func(node.Adaptive) bool { return t.now() > end-100*ms })
	}
	lasts(bucket.PaceNotice + time.Second)
	before := t.took
	lasts(4 * time.Second)
	return (t.took - before) / 4
}

func atScale(scale bucket.Scale) func(node.Adaptive) bool {
	return func(a node.Adaptive) bool { return a.Scale == scale }
}

func TestARateFollowsDemandThroughFaults(t *testing.T) {
	scenario(t, func(c *cluster) {
		tide := newTide(c)
		tide.flow("it learns", 20, func(a node.Adaptive) bool { return a.Model.Forecast != nil })
		want(c, "the subjects of all owners", tide.limit().Model.Last.Subjects, 41)

		leader := c.roles()[0]
		c.crash(leader, true)
		c.awaitRest()
		tide.flow("the next leader raises it", 100, atScale(1500))
		want(c, "the first change", tide.limit().Changes[0].Cause, adapt.Surge)
		want(c, "logged with its reason", c.logged("times the usual"), true)
		want(c, "the rate in a surge", tide.rate(100), 150)

		changed, err := c.running()[1].Freeze(c.t.Context(), "l", false)
		want(c, "frozen", changed && err == nil, true)
		for _, p := range c.running() {
			c.crash(p, false)
		}
		for _, m := range c.all() {
			c.start(m)
		}
		c.awaitRest()
		want(c, "the rate that was frozen, after every node crashed", tide.rate(20), 150)

		changed, err = c.running()[2].Resume(c.t.Context(), "l")
		want(c, "resumed", changed && err == nil, true)
		tide.flow("it returns", 20, atScale(bucket.Unscaled))
		want(c, "the rate after the surge", tide.rate(20), 100)
		tide.flow("a lull lowers it", 2, atScale(500))
		c.crash(c.roles()[0], false)
		c.awaitRest()
		want(c, "the rate in a lull", tide.rate(2), 50)

		_, err = c.running()[0].Freeze(c.t.Context(), "other", false)
		_, invalid := errors.AsType[*bucket.InputError](err)
		want(c, "freezing no limit is a mistake", invalid, true)
	})
}

func TestALeaseRefillsAtTheLowestRateThatCouldBeInForce(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 12/s, burst: 300, adaptive: {min: 6/s, max: 60/s}, reputation: {min: 0.5}"))
		c.strand(nodes[0])
		c.passes("ada", 100, nodes[0])
		before := c.passes("ada", 10, nodes[0])
		time.Sleep(10 * time.Second)
		want(c, "a third of half of the min", before+c.passes("ada", 50, nodes[0]), 10)
	})
}

func TestAReputationOutlivesItsOwners(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes := c.found(3, oneLimit("rate: 10/s, reputation: {half_life: 40s}"))
		names, front := c.ownedBy(nodes[0], 3), nodes[1]
		good, bad, stranger := names[0], names[1], names[2]
		scale := func(name string) bucket.Scale {
			b, err := c.running()[0].Bucket(c.t.Context(), "l", user(name))
			c.must(err)
			return b.Repute.Scale
		}
		// The flood goes to a node that would otherwise repeat its denials by itself.
		for range 200 {
			c.passes(bad, 6, front)
			c.check(front, good, 1)
			time.Sleep(100 * ms)
		}
		earned := scale(good)
		want(c, "good conduct has earned", earned > 1300, true)
		expect := func(when string) {
			c.awaitRest()
			want(c, "the scales "+when, [...]bucket.Scale{scale(good), scale(bad), scale(stranger)}, [...]bucket.Scale{earned, 500, 1000})
		}
		expect("at first")
		c.crash(nodes[0], false)
		expect("after a crash")
		c.start(nodes[0].machine)
		expect("after a handover")
		time.Sleep(10 * time.Second)
		expect("after their buckets were swept")

		b, err := front.ResetBucket(c.t.Context(), "l", user(bad))
		want(c, "a reset pardons", err == nil && b.Scale >= bucket.Unscaled, true)
	})
}

func TestScoresDoNotCrowdOutBuckets(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.settings = func(cfg *node.Config) { cfg.MaxBuckets = 200 }
		p := c.found(1, oneLimit("rate: 10/s, reputation: {half_life: 4m}"))[0]
		for wave := range 5 {
			want(c, "passed", c.batch(p, users(string(rune('a'+wave)), 90), 10), 90)
			time.Sleep(6 * time.Second)
		}
		want(c, "overflows", p.Vitals().Overflows, 0)
		want(c, "scores kept", p.Status().Buckets, 100)
		c.await("the visitors are forgotten", 70*time.Second, func() bool { return p.Status().Buckets == 0 })
	})
}
