package policy

import (
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// defaultShare is the percentage of a part that states none.
const defaultShare = 5

// A size measures a policy in each way in which the largest is bounded. Replicas judge a part by
// it, so what it counts can never change.
type size [len(measures)]int

var measures = [...]struct {
	what string
	most int
}{
	{"bytes", MaxSourceBytes},
	{"bytes of conditions with its aliases written out", 4 * MaxSourceBytes},
	{"limits", MaxLimits},
	{"different attributes", maxAttributeNames},
	{"adaptive limits", maxAdaptive},
}

func (p *Policy) measure() size {
	expanded, adaptive := 0, 0
	for _, s := range p.selectors {
		if s.limit.Tuning != nil {
			adaptive++
		}
		expanded += len(s.variants)
		for t := range s.tests {
			for _, v := range t.Values {
				expanded += 1 + len(v.Text)
			}
		}
	}
	return size{len(p.Source), expanded, len(p.Limits), len(p.slots), adaptive}
}

// tests yields every test of a limit and its variants.
func (s *selector) tests(yield func(*filter.Test) bool) {
	for _, f := range append([]filter.Filter{s.filter}, s.variants...) {
		for _, clause := range slices.Concat(f.Match, f.Except) {
			for _, t := range clause {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// room returns how large a part may be.
func (d *Part) room() (room size) {
	for i, m := range measures {
		room[i] = m.most * d.Share / 100
	}
	return room
}

// excess describes the first way in which s is larger than room, if it is.
func (s size) excess(room size) string {
	for i, m := range measures {
		if s[i] > room[i] {
			return fmt.Sprintf("has %d %s, and room for %d", s[i], m.what, room[i])
		}
	}
	return ""
}

// checkShares keeps a main policy within what its parts leave. So whatever a team does within its
// share, the whole is no larger than the largest policy.
func (p *parser) checkShares(parts field) {
	if p.faults > 0 || p.policy.Parts == nil {
		return
	}
	left, given := (&Part{Share: 100}).room(), 0
	for _, d := range p.policy.Parts {
		given += d.Share
		for i, n := range d.room() {
			left[i] -= n
		}
	}
	if given >= 100 {
		p.fail(parts.Line, "parts: their shares add up to %d%%, which leaves the main policy nothing; each has %d%% unless it states a share", given, defaultShare)
	} else if excess := p.policy.measure().excess(left); excess != "" {
		p.fail(parts.Line, "parts: they have %d%% of the largest policy, so the main policy %s", given, excess)
	}
}
