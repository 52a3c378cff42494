package adaptive

import (
	"context"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/adapt"
	"github.com/varco-limiter/varco/consensus/state"
	"github.com/varco-limiter/varco/node/internal/fail"
)

// Limit is one adaptive limit. Nothing in it may be changed.
type Limit struct {
	Limit *bucket.Limit
	// Home is the region that decides the limit, if that is another. Its Model is nil then.
	Home bucket.Region
	adapt.Tuner
}

// List returns the policy's adaptive limits, in its order.
func (s *Service) List() (all []Limit) {
	v := s.Replica.View()
	if v.Policies.Current == nil {
		return nil
	}
	for _, l := range v.Policies.Current.Limits {
		t := v.Tuned[l.ID]
		if l.Tuning == nil || t == nil {
			continue
		}
		limit := Limit{Limit: l, Tuner: t.Tuner}
		if t.Away {
			limit.Home = v.Homed[l.ID].Holder
		}
		all = append(all, limit)
	}
	return all
}

// Named returns the adaptive limit that has a name.
func (s *Service) Named(name string) (Limit, error) {
	for _, a := range s.List() {
		if a.Limit.Name == name {
			return a, nil
		}
	}
	if p := s.Replica.Policy(); p == nil || p.Named(name) == nil {
		if _, err := s.Replica.Select(name, nil); err != nil { // It says what is missing.
			return Limit{}, err
		}
	}
	return Limit{}, bucket.Invalid("limit", "%q is not adaptive", name)
}

// Freeze holds a rate where it is, or with reset at the policy's. It reports whether that changed
// anything.
func (s *Service) Freeze(ctx context.Context, name string, reset bool) (changed bool, _ error) {
	return s.setFrozen(ctx, "adaptive freeze", name, state.Freeze{Frozen: true, Reset: reset})
}

// Resume lets a rate that was frozen move again, and reports whether it was.
func (s *Service) Resume(ctx context.Context, name string) (changed bool, _ error) {
	return s.setFrozen(ctx, "adaptive resume", name, state.Freeze{})
}

func (s *Service) setFrozen(ctx context.Context, action state.Action, name string, f state.Freeze) (changed bool, _ error) {
	a, err := s.Named(name)
	if err != nil {
		return false, err
	}
	if a.Home != "" {
		return false, bucket.Invalid("limit", "%q moves at its home: ask a node of the region %s", name, a.Home)
	}
	f.Limit, f.By = a.Limit.ID, s.Replica.Name
	result, err := s.Replica.Change(ctx, state.Command{Tune: &state.Tune{Freeze: &f}}, state.AuditEntry{Action: action, Limit: name})
	switch {
	case err != nil:
		return false, err
	case result.Refusal == "":
		return true, nil
	case result.Refusal == state.Unchanged:
		return false, nil
	}
	return false, fail.Unchanged(fail.Unavailable("the policy of %q changed meanwhile; try again", name))
}
