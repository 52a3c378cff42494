package replay

import (
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
)

// maxMoves is how many of a limit's changes of rate a summary lists.
const maxMoves = 1000

// Adaptation is what demand did to an adaptive limit's rate, or would have but for Watch.
type Adaptation struct {
	Watch bool `json:"watch"`
	// Lowest and Highest are scales of the policy's rate.
	Lowest  float64 `json:"lowest"`
	Highest float64 `json:"highest"`
	// Count is how many changes there were, and Moves has the first of them.
	Count int    `json:"count"`
	Moves []Move `json:"moves"`
}

// Move is one change of rate.
type Move struct {
	At    time.Time `json:"at"`
	Scale float64   `json:"scale"`
	// Rate is what that makes of the limit's first adaptive rule.
	Rate   string      `json:"rate"`
	Cause  adapt.Cause `json:"cause"`
	Reason string      `json:"reason"`
}

func newAdaptation(l *bucket.Limit) *Adaptation {
	if l.Tuning == nil {
		return nil
	}
	return &Adaptation{Watch: l.Tuning.Watch, Lowest: 1, Highest: 1, Moves: []Move{}}
}

func (t *tally) changed(l *bucket.Limit, c adapt.Change) {
	a, scale := t.limits[l.ID].adaptation, c.Scale.Factor()
	a.Count, a.Lowest, a.Highest = a.Count+1, min(a.Lowest, scale), max(a.Highest, scale)
	if a.Count <= maxMoves {
		a.Moves = append(a.Moves, Move{At: c.At.Time(), Scale: scale, Rate: adapt.RateOf(l, c.Scale), Cause: c.Cause, Reason: c.Reason})
	}
}
