package state

import (
	"fmt"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/format1"
)

// Policy returns what r means, with new limits on every call. The parser of the day has no
// part in that: a revision has its compiled form, or else is one of format 1.
func (r *Revision) Policy() (_ *policy.Policy, err error) {
	compiled := r.Compiled
	if compiled == nil {
		compiled, err = format1.Compile(r.Source)
	}
	var p *policy.Policy
	if err == nil {
		p, err = policy.Load(compiled, r.Source)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: revision %d of the policy: %w", ErrNewerFormat, r.Stamp.Number, err)
	}
	return p, nil
}

// PolicyLevel returns the level that a policy needs: level 1 if its source alone means the same
// in format 1.
func PolicyLevel(p *policy.Policy) Level {
	if old, err := (&Revision{Source: p.Source}).Policy(); err == nil && old.SameMeaning(p) {
		return Level1
	}
	return Level2
}

// inFormat1 returns r without its compiled form, unless it would then mean something else.
func (r Revision) inFormat1() Revision {
	if r.Compiled == nil {
		return r
	}
	if p, err := r.Policy(); err == nil && PolicyLevel(p) == Level1 {
		r.Compiled = nil
	}
	return r
}
