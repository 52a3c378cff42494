package bucket

import (
	"math"
	"time"
)

// Reputation is how far a subject's conduct may scale its refill.
type Reputation struct {
	Min, Max Scale
	// HalfLife is how long what was earned or lost takes to halve.
	HalfLife time.Duration
}

// The range of a half-life.
const (
	MinHalfLife = 10 * time.Second
	MaxHalfLife = 366 * Day
)

// Merit is a part of the way from an unscaled refill to a reputation's Max or Min, in
// millionths.
type Merit int32

const (
	wholeMerit Merit = 1_000_000
	// goodMerit is what good conduct tends to. It passes the whole after three half-lives.
	goodMerit = wholeMerit * 8 / 7
	// faintMerit is not worth a bucket.
	faintMerit = wholeMerit / 50
)

// Fraction returns m as a number, where 1 is all the way.
func (m Merit) Fraction() float64 { return float64(m) / float64(wholeMerit) }

func (m Merit) times(f float64) Merit { return Merit(math.Round(float64(m) * f)) }

// Conduct is what a limit with a reputation remembers of a subject. Its zero value is a new subject's. It
// holds no pointer.
//
// A subject earns merit for time in which it is not denied. A few denials cost it nothing more. Time is
// cut into slots, and a slot in which the subject is denied twice what it refills is a strike. Once
// strikes have gone on for longer than a burst of traffic would (see grace), each one loses merit.
type Conduct struct {
	// At is the last reckoning, which Earned and Lost are true of.
	At           Instant
	Earned, Lost Merit
	// Scale is in force until the next check, whatever has decayed meanwhile.
	Scale Scale
	// Denied is the last denial, and Heat the units denied in its slot, or struck.
	Denied Instant
	Heat   Units
	// Calm is when the strikes so far stop counting.
	Calm Instant
}

const (
	struck Units = -1
	// strikeDenials is the fewest denials that make a strike, however much each asks for.
	strikeDenials = 8
	// calmFactor is how many slots a strike counts for, so strikes add up when they take
	// more than that part of the time.
	calmFactor = 10
)

// absence is the longest gap between checks that earns in full. A subject with little
// to its name is forgotten after it.
func (r *Reputation) absence() time.Duration { return r.HalfLife / 4 }

// reckonEvery spaces the reckonings of a subject that does not hammer: each is a record.
func (r *Reputation) reckonEvery() time.Duration { return max(r.HalfLife/256, time.Second) }

// slot is long enough for a rate to refill half the denials of a strike.
func (r *Reputation) slot(rate Rate) time.Duration {
	return max(min(time.Second, r.HalfLife/32), strikeDenials/2*rate.Period/time.Duration(rate.Count))
}

// grace is how long a burst may go on. The shortest one may touch two slots.
func (r *Reputation) grace(slot time.Duration) time.Duration {
	return max(min(30*time.Second, r.HalfLife/8), 2*slot)
}

// penalty is what a strike loses after that.
func (r *Reputation) penalty(slot time.Duration) Merit {
	return wholeMerit.times(min(float64(slot)/float64(min(5*time.Minute, r.HalfLife/4)), 0.25))
}

func (r *Reputation) decay(d time.Duration) float64 {
	return math.Exp2(-float64(d) / float64(r.HalfLife))
}

func (r *Reputation) scaleFor(c *Conduct) Scale {
	net, room := min(max(c.Earned-c.Lost, -wholeMerit), wholeMerit), r.Max-Unscaled
	if net < 0 {
		room = Unscaled - r.Min
	}
	return Unscaled + room*Scale(net)/Scale(wholeMerit)
}

// scale returns the scale in force. A policy that lowers the most that it can be, or
// that has no reputation any more, does not wait for the next check.
func (c *Conduct) scale(r *Reputation) Scale {
	switch {
	case c.At == 0:
		return Unscaled
	case r == nil:
		return min(c.Scale, Unscaled)
	}
	return min(c.Scale, r.Max)
}

// fade forgets a subject that has stayed away until little is left of its conduct.
func (c *Conduct) fade(r *Reputation, now Instant) {
	gap := now.Sub(c.At)
	if c.At != 0 && (r == nil || gap > r.absence() && now > c.Calm && max(c.Earned, c.Lost).times(r.decay(gap)) < faintMerit) {
		*c = Conduct{}
	}
}

func (c *Conduct) reckon(r *Reputation, now Instant) {
	gap := now.Sub(c.At)
	c.Earned, c.Lost = c.Earned.times(r.decay(gap)), c.Lost.times(r.decay(gap))
	if c.Denied < c.At {
		c.Earned += goodMerit.times(1 - r.decay(min(gap, r.absence())))
	}
	c.At = now
}

// Observe adds a check that was judged to its subject's conduct, under a limit with a reputation. It
// reports whether the owner must log the bucket, which is after every change but one of Heat. room is
// false on a node that is at its limit of buckets: a subject with no conduct yet then gets none.
func (c *Cell) Observe(room bool) (due bool) {
	rule, b := c.Rule, &c.Bucket
	r, conduct := rule.Limit.Reputation, &b.Conduct
	if r == nil || !rule.counts() || rule.Rate.Count == 0 || conduct.At == 0 && (!room || rule.pacing != inForce) {
		return false
	}
	before := *conduct
	if conduct.At == 0 {
		*conduct = Conduct{At: b.At, Scale: Unscaled}
	} else if b.At.Sub(conduct.At) >= r.reckonEvery() {
		conduct.reckon(r, b.At)
	}
	counted := c.Verdict.Reason == Exhausted && !c.Verdict.Contended
	if counted {
		c.deny()
	}
	conduct.Scale = r.scaleFor(conduct)
	if rule.pacing == steady {
		conduct.Scale = Unscaled
	}
	if conduct.Scale != before.Scale {
		c.Judge() // The times move with the scale, and the reason does not.
	}
	c.Verdict.Watched = counted && conduct.Heat != struck
	firstDenial := counted && before.Denied < conduct.At
	return firstDenial || conduct.At != before.At || conduct.Scale != before.Scale || conduct.Calm != before.Calm
}

func (c *Cell) deny() {
	b, r, rate := &c.Bucket, c.Rule.Limit.Reputation, c.Rule.Rate
	conduct, now, slot := &b.Conduct, b.At, r.slot(rate)
	if now/Instant(slot) != conduct.Denied/Instant(slot) {
		conduct.Heat = 0
	}
	conduct.Denied = now
	if conduct.Heat == struck {
		return
	}
	// A client that waits as it is told is denied at most once for each time that it passes.
	refill := rate.Scaled(b.Scale(c.Rule)) * float64(slot) / float64(rate.Period)
	strike := Units(min(max(2*refill, strikeDenials), float64(MaxUnits)))
	conduct.Heat += min(max(c.Need, 1), strike/strikeDenials)
	if conduct.Heat < strike {
		return
	}
	grace := r.grace(slot)
	conduct.Heat = struck
	conduct.Calm = min(max(conduct.Calm, now).Add(calmFactor*slot), now.Add(calmFactor*grace).Add(calmFactor*slot))
	if conduct.Calm.Sub(now) > calmFactor*grace {
		conduct.reckon(r, now)
		conduct.Lost = min(conduct.Lost+r.penalty(slot), conduct.Earned+wholeMerit)
	}
}

// forgive forgets what a subject has lost.
func (c *Conduct) forgive(r *Reputation) {
	if r != nil && c.At != 0 {
		*c = Conduct{At: c.At, Earned: c.Earned}
		c.Scale = r.scaleFor(c)
	}
}

// Repute explains a subject's reputation.
type Repute struct {
	Under Reputation `json:"under"`
	// Scale is in force until the subject's next check.
	Scale Scale `json:"scale"`
	// Earned and Lost have decayed up to now.
	Earned Merit `json:"earned"`
	Lost   Merit `json:"lost"`
	// Known is false for a subject that has no history.
	Known bool `json:"known"`
	// Denied is the last denial, if any.
	Denied Instant `json:"denied"`
	// Calm is when its strikes stop counting, if any still do.
	Calm Instant `json:"calm"`
}

// Repute returns b's reputation, or nil if r's limit has none.
func (b *Bucket) Repute(r *Rule) *Repute {
	reputation, c := r.Limit.Reputation, &b.Conduct
	if reputation == nil {
		return nil
	}
	left := reputation.decay(b.At.Sub(c.At))
	repute := &Repute{
		Under: *reputation, Scale: c.scale(reputation), Earned: c.Earned.times(left), Lost: c.Lost.times(left),
		Known: c.At != 0, Denied: c.Denied,
	}
	if c.Calm > b.At {
		repute.Calm = c.Calm
	}
	return repute
}
