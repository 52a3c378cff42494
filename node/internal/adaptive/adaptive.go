// Package adaptive runs the limits whose rate follows demand. Package bucket/adapt has the
// forecast and the rules; this one takes their inputs and results through the log.
//
// Time is divided into steps. When one ends, each owner reports the demand that its partitions
// had. The leader then proposes whatever change the region's total calls for.
package adaptive

import (
	"context"
	"maps"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/clock"
	"github.com/varco-limiter/varco/node/internal/replica"
)

// pollEvery is how soon after a step ends it is reported, and then acted on.
const pollEvery = 100 * time.Millisecond

// Owner counts the demand of this node's partitions.
type Owner interface {
	Count(limit bucket.LimitID, step bucket.Instant) state.Count
}

// Service is one node's part in adapting rates.
type Service struct {
	Replica *replica.Replica
	Owner   Owner
}

// Run reports demand, and on the leader moves rates, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	reported := map[bucket.LimitID]bucket.Instant{}
	for clock.Sleep(ctx, pollEvery) {
		v := s.Replica.View()
		if len(v.Tuned) == 0 || s.Replica.Stale() {
			continue
		}
		s.reportDemand(ctx, v, reported)
		if s.Replica.Leads() {
			s.moveRates(ctx, s.Replica.View())
		}
	}
}

// reportDemand reports each limit's last whole step, unless that is the one in reported. A report
// that fails is sent again until the next step has ended; the log counts it once.
func (s *Service) reportDemand(ctx context.Context, v *state.View, reported map[bucket.LimitID]bucket.Instant) {
	maps.DeleteFunc(reported, func(id bucket.LimitID, _ bucket.Instant) bool { return v.Learning(id) == nil })
	var counts []state.Count
	for id, t := range v.Tuned {
		if t.Model == nil {
			continue
		}
		step := adapt.StepOf(s.Replica.Now().Wall, t.Model.Every).Add(-t.Model.Every)
		if step < t.Model.Next || step == reported[id] {
			continue
		}
		if count := s.Owner.Count(id, step); count.Partitions != nil {
			counts = append(counts, count)
		}
	}
	if counts == nil {
		return
	}
	if accepted := s.propose(ctx, &state.Tune{Counts: counts}); accepted {
		for _, c := range counts {
			reported[c.Limit] = c.Step
		}
	}
}

func (s *Service) moveRates(ctx context.Context, v *state.View) {
	for id, t := range v.Tuned {
		if t.Model == nil {
			continue
		}
		l := v.Policies.InForce(id)
		change := t.Propose(l)
		if change == nil {
			continue
		}
		move := &state.Move{Limit: id, Change: *change, Next: t.Model.Next, Revision: v.Policies.Number}
		if accepted := s.propose(ctx, &state.Tune{Move: move}); !accepted {
			continue
		}
		message := "an adaptive limit's rate has moved"
		if t.Watching {
			message = "an adaptive limit's rate would have moved"
		}
		s.Replica.Logger.Info(message, "limit", l.Name, "rate", adapt.RateOf(l, change.Scale), "cause", change.Cause, "reason", change.Reason)
	}
}

// propose reports whether the log is known to have accepted a command.
func (s *Service) propose(ctx context.Context, t *state.Tune) bool {
	result, err := s.Replica.Command(ctx, state.Command{Tune: t})
	return err == nil && result.Refusal == ""
}
