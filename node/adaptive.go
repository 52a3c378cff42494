package node

import (
	"context"
	"maps"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// adaptEvery is how soon after a step ends it is reported, and then acted on.
const adaptEvery = 100 * time.Millisecond

// adapt puts this owner's part of each step's demand in the log. On the leader, it also
// proposes the changes that the region's demand calls for.
func (n *Node) adapt(ctx context.Context) {
	reported := map[bucket.LimitID]bucket.Instant{}
	for sleep(ctx, adaptEvery) {
		if v := n.view(); len(v.Tuned) > 0 && !n.Stale() {
			n.reportDemand(ctx, v, reported)
			if n.group.Leader() == n.self.ID {
				n.moveRates(ctx, n.view())
			}
		}
	}
}

// reportDemand tries each step until the next has ended. The log takes it once.
func (n *Node) reportDemand(ctx context.Context, v *state.View, reported map[bucket.LimitID]bucket.Instant) {
	maps.DeleteFunc(reported, func(id bucket.LimitID, _ bucket.Instant) bool { return v.Learning(id) == nil })
	var counts []state.Count
	for id, t := range v.Tuned {
		if t.Model == nil {
			continue
		}
		step := adapt.StepOf(n.now().Wall, t.Model.Every).Add(-t.Model.Every)
		if step < t.Model.Next || step == reported[id] {
			continue
		}
		if count := n.owner.Count(id, step); count.Partitions != nil {
			counts = append(counts, count)
		}
	}
	if counts != nil && n.tune(ctx, &state.Tune{Counts: counts}) {
		for _, c := range counts {
			reported[c.Limit] = c.Step
		}
	}
}

func (n *Node) moveRates(ctx context.Context, v *state.View) {
	for id, t := range v.Tuned {
		if t.Model == nil {
			continue
		}
		l := v.Policies.InForce(id)
		c := t.Propose(l)
		if c != nil && n.tune(ctx, &state.Tune{Move: &state.Move{Limit: id, Change: *c, Next: t.Model.Next, Revision: v.Policies.Number}}) {
			message := "an adaptive limit's rate has moved"
			if t.Watching {
				message = "an adaptive limit's rate would have moved"
			}
			n.cfg.Logger.Info(message, "limit", l.Name, "rate", adapt.RateOf(l, c.Scale), "cause", c.Cause, "reason", c.Reason)
		}
	}
}

// tune reports whether a command is known to have been accepted.
func (n *Node) tune(ctx context.Context, t *state.Tune) bool {
	result, err := n.command(ctx, state.Command{Tune: t})
	return err == nil && result.Refusal == ""
}

// Adaptive is one adaptive limit. Nothing in it may be changed.
type Adaptive struct {
	Limit *bucket.Limit
	// Home is the region that decides the limit, if that is another. Its Model is nil then.
	Home bucket.Region
	adapt.Tuner
}

// AdaptiveState is what an adaptive limit is doing.
type AdaptiveState string

// The states.
const (
	Learning  AdaptiveState = "learning"
	Acting    AdaptiveState = "acting"
	Watching  AdaptiveState = "watching"
	Frozen    AdaptiveState = "frozen"
	Elsewhere AdaptiveState = "elsewhere"
)

// AdaptiveStates has them all.
var AdaptiveStates = [...]AdaptiveState{Learning, Acting, Watching, Frozen, Elsewhere}

// State returns what a is doing.
func (a *Adaptive) State() AdaptiveState {
	switch {
	case a.Model == nil:
		return Elsewhere
	case a.Watching:
		return Watching
	case a.Frozen:
		return Frozen
	case a.Model.Forecast == nil:
		return Learning
	}
	return Acting
}

// Adaptive returns the policy's adaptive limits, in its order.
func (n *Node) Adaptive() (all []Adaptive) {
	v := n.view()
	if v.Policies.Current == nil {
		return nil
	}
	for _, l := range v.Policies.Current.Limits {
		if t := v.Tuned[l.ID]; l.Tuning != nil && t != nil {
			if all = append(all, Adaptive{Limit: l, Tuner: t.Tuner}); t.Away {
				all[len(all)-1].Home = v.Homed[l.ID].Holder
			}
		}
	}
	return all
}

// AdaptiveNamed returns the adaptive limit that has a name.
func (n *Node) AdaptiveNamed(limit string) (Adaptive, error) {
	for _, a := range n.Adaptive() {
		if a.Limit.Name == limit {
			return a, nil
		}
	}
	if p := n.Policy(); p == nil || p.Named(limit) == nil {
		if _, err := n.selectBucket(limit, nil); err != nil { // It says what is missing.
			return Adaptive{}, err
		}
	}
	return Adaptive{}, bucket.Invalid("limit", "%q is not adaptive", limit)
}

// Freeze holds an adaptive limit's rate where it is, or with reset at the policy's, and
// reports whether that changed anything. Its demand is still learnt.
func (n *Node) Freeze(ctx context.Context, limit string, reset bool) (changed bool, _ error) {
	return n.freeze(ctx, limit, state.Freeze{Frozen: true, Reset: reset})
}

// Resume lets a rate that was frozen move again, and reports whether it was.
func (n *Node) Resume(ctx context.Context, limit string) (changed bool, _ error) {
	return n.freeze(ctx, limit, state.Freeze{})
}

func (n *Node) freeze(ctx context.Context, limit string, f state.Freeze) (changed bool, _ error) {
	a, err := n.AdaptiveNamed(limit)
	if err != nil {
		return false, err
	}
	if a.Home != "" {
		return false, bucket.Invalid("limit", "%q moves at its home: ask a node of the region %s", limit, a.Home)
	}
	f.Limit, f.By = a.Limit.ID, n.cfg.Name
	result, err := n.command(ctx, state.Command{Tune: &state.Tune{Freeze: &f}})
	if err == nil && result.Refusal != "" && result.Refusal != state.Unchanged {
		err = fail.Unchanged(fail.Unavailable("the policy of %q changed meanwhile; try again", limit))
	}
	return err == nil && result.Refusal == "", err
}
