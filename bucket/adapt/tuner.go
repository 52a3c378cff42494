package adapt

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	// maxMove is the most that one step multiplies or divides the rate by.
	maxMove = 1.25
	// margin is how far demand must be from the usual, and the rate from where it should
	// be, for that to matter.
	margin = 1.1
	// evidenceSteps is how many steps in a row must show a surge, so that a spike does not.
	evidenceSteps = 2
	// quietSteps is how long none but the heavy must have run out before the rate goes below the
	// policy's. Without it a lull would lower and restore the rate by turns.
	quietSteps = 60
	// usualMemory is about how long the usual demand is the mean of.
	usualMemory = bucket.Week
	// silentSteps is how many steps in a row without any demand are learnt. Every move
	// that those lead to is made by then, so a replay may skip the rest.
	silentSteps = 120
	// KeptChanges is how many changes a tuner remembers the reasons for.
	KeptChanges = 32
)

// Cause is why a rate moved.
type Cause string

// The causes.
const (
	Surge    Cause = "surge"
	Lull     Cause = "lull"
	Return   Cause = "return"
	Operator Cause = "operator"
	Policy   Cause = "policy"
)

// Change is one move of a limit's rate.
type Change struct {
	// At is when it starts.
	At    bucket.Instant `json:"at"`
	Scale bucket.Scale   `json:"scale"`
	Cause Cause          `json:"cause"`
	// Reason is one printable line.
	Reason string `json:"reason"`
	// Watched says that it was only reported.
	Watched bool `json:"watched,omitempty"`
}

// Tuner is all that is known of one limit's demand, and what was done about it.
type Tuner struct {
	// Scale is the last change's, or Unscaled. Pace has those that were made.
	Scale   bucket.Scale `json:"scale"`
	Pace    bucket.Pace  `json:"pace,omitempty"`
	Changes []Change     `json:"changes,omitempty"`
	// Moves counts all changes, the forgotten ones too.
	Moves uint64 `json:"moves,omitempty"`
	// Moved is the model's Next as of the last change, so that a step makes at most one.
	Moved bucket.Instant `json:"moved,omitempty"`
	// Watching says that changes are only reported, and Frozen that there are none.
	Watching bool `json:"watching,omitempty"`
	Frozen   bool `json:"frozen,omitempty"`
	// Model is nil once the limit is no longer adaptive.
	Model *Model `json:"model,omitempty"`
}

// Model is what a tuner has learnt.
type Model struct {
	Every time.Duration `json:"every_ns"`
	Unit  string        `json:"unit,omitempty"`
	// Next is the earliest step that is still to be learnt, and Last the latest that was.
	Next bucket.Instant `json:"next"`
	Last Demand         `json:"last"`
	// Forecast is for the step after Last. It is nil until there is enough to go by.
	Forecast   *Forecast  `json:"forecast,omitempty"`
	Forecaster Forecaster `json:"forecaster"`
	// Usual is the mean of the Busy steps: those that had any demand.
	Usual float64 `json:"usual"`
	Busy  int     `json:"busy"`
	// These count steps in a row: that showed a surge, in which no more ran out than are
	// heavy, and without demand.
	Surging int `json:"surging"`
	Quiet   int `json:"quiet"`
	Silent  int `json:"silent"`
}

// NewTuner returns one that has yet to follow a limit.
func NewTuner() *Tuner { return &Tuner{Scale: bucket.Unscaled} }

// Clone returns a copy of t that may learn. For any other change a plain copy will do.
func (t *Tuner) Clone() *Tuner {
	c := *t
	if t.Model != nil {
		c.Model = new(*t.Model)
		c.Model.Forecaster = t.Model.Forecaster.clone()
	}
	return &c
}

// Follow puts t under the limit that a policy has from the given time.
func (t *Tuner) Follow(l *bucket.Limit, at bucket.Instant) {
	tuning, scale := l.Tuning, bucket.Unscaled
	watching := tuning != nil && tuning.Watch
	if watching == t.Watching {
		scale = confine(l, float64(t.Scale))
	}
	if scale != t.Scale {
		t.Move(Change{Scale: scale, Cause: Policy, Reason: "the policy has changed"}, at)
	}
	t.Watching = watching
	switch {
	case tuning == nil:
		t.Model, t.Frozen = nil, false
	case t.Model == nil || t.Model.Every != tuning.Every || t.Model.Unit != l.Unit:
		// Its first step is the first that every owner counts from the start.
		first := StepOf(at.Add(bucket.PaceNotice-1), tuning.Every).Add(tuning.Every)
		t.Model = &Model{Every: tuning.Every, Unit: l.Unit, Next: first, Forecaster: NewForecaster(tuning.Every)}
	}
}

// confine returns a scale within the ranges of l's rules.
func confine(l *bucket.Limit, scale float64) bucket.Scale {
	low, high := bucket.Unscaled, bucket.Unscaled
	for _, r := range l.Rules {
		if a := r.Adaptive; a != nil {
			low, high = min(low, a.Low), max(high, a.High)
		}
	}
	return bucket.Scale(min(max(math.Round(scale), float64(low)), float64(high)))
}

// Move makes a change that was decided at the given time. It starts once every owner has
// had notice.
func (t *Tuner) Move(c Change, at bucket.Instant) {
	c.At, c.Watched = at.Add(bucket.PaceNotice), t.Watching
	if c.Scale != t.Scale {
		t.Scale, t.Moves = c.Scale, t.Moves+1
		if !t.Watching {
			t.Pace = t.Pace.Then(bucket.Step{Since: c.At, Scale: c.Scale})
		}
	}
	if t.Model != nil {
		t.Moved = t.Model.Next
	}
	t.Changes = append(slices.Clip(t.Changes[max(0, len(t.Changes)-KeptChanges+1):]), c)
}

// Freeze stops t's changes, or lets them go on, and reports whether that is one itself. With
// reset, the rate goes back to the policy's at once.
func (t *Tuner) Freeze(frozen, reset bool, by string, at bucket.Instant) bool {
	c := Change{Scale: t.Scale, Cause: Operator, Reason: "resumed through " + by}
	if frozen {
		c.Reason = "frozen through " + by
	}
	if reset {
		c.Scale = bucket.Unscaled
	}
	if frozen == t.Frozen && c.Scale == t.Scale {
		return false
	}
	t.Frozen = frozen
	t.Move(c, at)
	return true
}

// Due reports whether the last step may still move the rate.
func (t *Tuner) Due() bool { return !t.Frozen && t.Moved != t.Model.Next }

// Learn takes the demand of a step, which is no earlier than the model's Next.
func (t *Tuner) Learn(l *bucket.Limit, step bucket.Instant, d Demand) {
	m := t.Model
	m.Next, m.Last = step.Add(m.Every), d
	m.Silent = inARow(m.Silent, d.Subjects == 0)
	if m.Silent > silentSteps {
		return
	}
	zone := cmp.Or(l.Zone, time.UTC)
	m.Forecaster.Learn(step.Time().In(zone), d.Units)
	if d.Units > 0 {
		// A young mean moves fast, and would soon take a surge for the usual.
		memory := int(usualMemory / m.Every)
		m.Busy++
		if m.Busy <= fewestErrors || t.Scale == bucket.Unscaled && d.Units < maxMove*m.Usual && m.Usual < maxMove*d.Units {
			memory = min(memory, m.Busy)
		}
		m.Usual += (d.Units - m.Usual) / float64(memory)
	}
	m.Forecast = nil
	if f, ok := m.Forecaster.Forecast(m.Next.Time().In(zone), l.Tuning.Confidence); ok && m.Busy > fewestErrors {
		m.Forecast = &f
	}
	m.Surging = inARow(m.Surging, m.Forecast != nil && min(m.Forecast.Low, d.Core) > margin*m.Usual && d.Crowd)
	m.Quiet = inARow(m.Quiet, d.Denied <= d.Heavy)
}

func inARow(count int, again bool) int {
	if !again {
		return 0
	}
	return count + 1
}

// Propose returns the change that the last step calls for, if any.
func (t *Tuner) Propose(l *bucket.Limit) *Change {
	m := t.Model
	if !t.Due() || m.Forecast == nil || m.Silent > silentSteps {
		return nil
	}
	now := t.Scale.Factor()
	want, cause := m.want(now)
	scale := confine(l, min(max(want, now/maxMove), now*maxMove)*float64(bucket.Unscaled))
	if scale == t.Scale {
		return nil
	}
	f, about := m.Forecast, l.Currency.Estimate
	reason := fmt.Sprintf("demand is forecast at %s a step (%g%%: %s to %s), %.2f times the usual %s; %.0f of %.0f subjects ran out",
		about(f.Expected), math.Round(l.Tuning.Confidence*1000)/10, about(f.Low), about(f.High), f.Expected/m.Usual, about(m.Usual),
		m.Last.Denied, m.Last.Subjects)
	return &Change{Scale: scale, Cause: cause, Reason: reason}
}

// want returns the scale to move towards. The rate follows demand's ratio to the usual,
// and leaves the policy's only as far as the near end of the interval. It comes back
// without such proof once demand looks usual, and stays while the interval has it.
func (m *Model) want(now float64) (scale float64, _ Cause) {
	low, expected, high := m.Forecast.Low/m.Usual, m.Forecast.Expected/m.Usual, m.Forecast.High/m.Usual
	switch {
	case now < 1 && (m.Quiet == 0 || expected*margin >= 1), now > 1 && (expected <= margin || m.Last.Core <= m.Usual):
		return 1, Return
	case m.Surging >= evidenceSteps && low > now*margin:
		return low, Surge
	case now > 1 && high*margin < now:
		return high, Return
	// Where most steps have too few subjects to show any demand, none of them is a lull.
	case now <= 1 && m.Quiet >= quietSteps && 2*m.Busy > m.Forecaster.Steps && high*margin < now:
		return high, Lull
	case now < 1 && low > now*margin:
		return low, Return
	}
	return now, ""
}

// RateOf spells what a scale makes of the first of l's rules that is adaptive, if any.
func RateOf(l *bucket.Limit, scale bucket.Scale) string {
	for _, r := range l.Rules {
		if r.Adaptive != nil {
			return r.Rate.Under(r.Adaptive.Confine(scale))
		}
	}
	return ""
}
