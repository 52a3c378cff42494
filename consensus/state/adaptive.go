package state

import (
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
)

// adaptiveFeature is what adaptive limits have learnt, and the pace that each runs at.
var adaptiveFeature = feature{
	saved: []string{"Tuned"},
	apply: func(_ *Machine, v *View, c *Command) (Refusal, error) {
		if c.Tune == nil {
			return "", errNotMine
		}
		return v.tune(c.Tune), nil
	},
	afterCommand: func(_ *Machine, v, before *View) {
		if v.Policies != before.Policies || v.Regrouped == v.Index {
			v.syncTuners()
		}
	},
	load: func(head *snapshotHead) error {
		err := noEmptyLimit(head.View.Tuned)
		if err == nil {
			head.View.setPaces()
		}
		return err
	},
}

// Tuned is a limit that is adaptive, or was. It never changes.
//
// Every replica learns from the same censuses, so any can lead next. Their models may differ
// in the last bits, which changes no answer: a rate moves only by a [Move].
type Tuned struct {
	adapt.Tuner
	// Away says that another region decides the limit. Its pace is not known here, and so
	// is taken to be the lowest.
	Away bool `json:"away,omitempty"`
	// Open is the step that the owners are reporting.
	Open Count `json:"open,omitzero"`
}

// Count is the census of some partitions in one step of one limit.
type Count struct {
	Limit      bucket.LimitID     `json:"limit"`
	Step       bucket.Instant     `json:"step"`
	Partitions []bucket.Partition `json:"partitions"`
	Census     adapt.Census       `json:"census"`
}

// Tune is a command about adaptive limits: exactly one field is set.
type Tune struct {
	// Counts are one owner's. One that is repeated or late is left out. A step is learnt once
	// every partition is in it, so an owner that was lost does not look like a lull.
	Counts []Count `json:"counts,omitempty"`
	Move   *Move   `json:"move,omitempty"`
	Freeze *Freeze `json:"freeze,omitempty"`
}

// Move changes a limit's rate. Repeated, late, or overtaken by an operator or a policy, it
// is refused.
type Move struct {
	Limit  bucket.LimitID `json:"limit"`
	Change adapt.Change   `json:"change"`
	// Next is the model's, and Revision the policy, when the change was proposed.
	Next     bucket.Instant `json:"next"`
	Revision RevisionNumber `json:"revision"`
}

// Freeze stops a limit's rate from moving, or lets it again. Repeated, it is Unchanged.
type Freeze struct {
	Limit  bucket.LimitID `json:"limit"`
	Frozen bool           `json:"frozen"`
	// Reset puts the rate back to the policy's.
	Reset bool   `json:"reset,omitempty"`
	By    string `json:"by"`
}

// Learning returns a limit whose demand this region learns, or nil.
func (v *View) Learning(id bucket.LimitID) *Tuned {
	if t := v.Tuned[id]; t != nil && t.Model != nil {
		return t
	}
	return nil
}

func (v *View) tune(t *Tune) Refusal {
	v.Tuned = maps.Clone(v.Tuned)
	switch {
	case t.Move != nil:
		return v.move(t.Move)
	case t.Freeze != nil:
		return v.freeze(t.Freeze)
	}
	for i := range t.Counts {
		v.count(&t.Counts[i])
	}
	return ""
}

func (v *View) count(c *Count) {
	old := v.Learning(c.Limit)
	// A step that has yet to end would shut out all those before it.
	if old == nil || c.Step < max(old.Model.Next, old.Open.Step) || c.Step.Add(old.Model.Every) > v.At.Add(Term) ||
		c.Step != adapt.StepOf(c.Step, old.Model.Every) {
		return
	}
	t := *old
	if t.Open.Step != c.Step {
		t.Open = Count{Limit: c.Limit, Step: c.Step}
	}
	counted := slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Open.Partitions, c.Partitions))))
	if len(counted) != len(t.Open.Partitions)+len(c.Partitions) {
		return
	}
	t.Open.Partitions, t.Open.Census = counted, t.Open.Census.Plus(c.Census)
	if len(counted) == bucket.Partitions {
		l := v.Policies.InForce(c.Limit)
		t.Tuner = *old.Clone()
		t.Learn(l, c.Step, t.Open.Census.Demand(l.Tuning.Few))
		t.Open = Count{}
	}
	v.Tuned[c.Limit] = &t
}

func (v *View) move(m *Move) Refusal {
	old := v.Learning(m.Limit)
	if old == nil || !old.Due() || old.Model.Next != m.Next || v.Policies.Number != m.Revision {
		return Stale
	}
	t := *old
	t.Move(m.Change, v.At)
	v.setTuned(m.Limit, &t)
	return ""
}

func (v *View) freeze(f *Freeze) Refusal {
	old := v.Learning(f.Limit)
	switch {
	case !v.Decides(f.Limit):
		return Elsewhere
	case old == nil:
		return NotFound
	}
	t := *old
	changed := t.Freeze(f.Frozen, f.Reset, f.By, v.At)
	if !changed {
		return Unchanged
	}
	v.setTuned(f.Limit, &t)
	return ""
}

func (v *View) setTuned(id bucket.LimitID, t *Tuned) {
	v.Tuned[id] = t
	v.Policies.Known(id).SetPace(t.Pace)
}

// syncTuners follows a change of the policy, or of who decides its limits.
func (v *View) syncTuners() {
	before := v.Tuned
	v.Tuned = map[bucket.LimitID]*Tuned{}
	for id, t := range before {
		if v.Policies.Known(id) != nil {
			v.syncTuner(id, *t)
		}
	}
	if v.Policies.Current == nil {
		return
	}
	for _, l := range v.Policies.Current.Limits {
		if l.Tuning != nil && before[l.ID] == nil {
			v.syncTuner(l.ID, Tuned{Tuner: *adapt.NewTuner()})
		}
	}
}

func (v *View) syncTuner(id bucket.LimitID, t Tuned) {
	l, away, model := v.Policies.InForce(id), !v.Decides(id), t.Model
	if l == nil || away {
		l = &bucket.Limit{}
	}
	t.Follow(l, v.At)
	if t.Model != model {
		t.Open = Count{}
	}
	switch {
	case away && !t.Away:
		t.Pace = t.Pace.Then(bucket.Step{Since: v.At, Scale: bucket.MinScale})
	case !away && t.Away:
		t.Pace = t.Pace.Then(bucket.Step{Since: v.At, Scale: bucket.Unscaled})
	}
	t.Away = away
	v.setTuned(id, &t)
}

// setPaces gives a snapshot's limits their paces.
func (v *View) setPaces() {
	for id, t := range v.Tuned {
		if l := v.Policies.Known(id); l != nil {
			l.SetPace(t.Pace)
		} else {
			delete(v.Tuned, id)
		}
	}
}
