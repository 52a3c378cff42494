package filter

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket/policy/internal/normal"
)

// Prover finds conditions that no request can fit. What it reports is certain,
// but it may miss some: it gives up after a fixed number of steps in all, since
// it compares conditions in pairs.
type Prover struct{ steps int }

const maxSteps = 5_000_000

func (p *Prover) spend(steps int) bool {
	p.steps += steps
	return p.steps <= maxSteps
}

// Disjoint reports that no request fits both a and b. A nil one fits any.
func (p *Prover) Disjoint(a, b Condition) bool {
	return a != nil && b != nil && every(a, func(x Clause) bool {
		return every(b, func(y Clause) bool { return p.clausesDisjoint(x, y) })
	})
}

func (p *Prover) clausesDisjoint(x, y Clause) bool {
	return slices.ContainsFunc(x, func(s *Test) bool {
		t := y.test(s.Slot)
		return p.spend(len(y)) && t != nil && every(s.Values, func(v Value) bool {
			return every(t.Values, func(w Value) bool { return p.spend(cost(v, w)) && !v.MayOverlap(w) })
		})
	})
}

// Covers reports that every request that fits inner fits a clause of outer. A
// nil inner fits any request.
func (p *Prover) Covers(outer, inner Condition) bool {
	if inner == nil {
		inner = Condition{nil}
	}
	return every(inner, func(c Clause) bool {
		if len(c) == 0 {
			return p.anyCovers(outer, c, nil, nil)
		}
		// Each value of one test may be covered by a different clause.
		return slices.ContainsFunc(c, func(split *Test) bool {
			return every(split.Values, func(v Value) bool { return p.anyCovers(outer, c, split, []Value{v}) })
		})
	})
}

// anyCovers reports that one clause of outer covers c, where the test split has
// only the given values.
func (p *Prover) anyCovers(outer Condition, c Clause, split *Test, only []Value) bool {
	return p.spend(len(outer)) && slices.ContainsFunc(outer, func(o Clause) bool {
		return every(o, func(wide *Test) bool {
			narrow := c.test(wide.Slot)
			if !p.spend(len(c)) || narrow == nil {
				return false
			}
			values := narrow.Values
			if narrow == split {
				values = only
			}
			return every(values, func(v Value) bool {
				return p.spend(len(wide.Values)) &&
					slices.ContainsFunc(wide.Values, func(w Value) bool { return p.spend(cost(v, w)) && w.covers(v) })
			})
		})
	})
}

// cost is the steps that comparing two values counts for.
func cost(v, w Value) int { return 1 + (len(v.Text)+len(w.Text))/32 }

func (c Clause) test(slot Slot) *Test {
	for _, t := range c {
		if t.Slot == slot {
			return t
		}
	}
	return nil
}

func (v Value) exact() bool { return v.parts == nil && !v.Network.IsValid() }

// covers reports that whatever fits w fits v.
func (v Value) covers(w Value) bool {
	switch {
	case v.Text == w.Text:
		return true
	case v.Network.IsValid() && w.exact():
		return v.Network.Contains(normal.Addr(w.Text))
	case v.Network.IsValid():
		return v.Network.Overlaps(w.Network) && v.Network.Bits() <= w.Network.Bits()
	case w.Network.IsValid():
		return v.Text == "*"
	}
	// No part of v has a star, so w's stars can only fall within v's.
	return v.parts != nil && fitsPattern(v.parts, w.Text)
}

// MayOverlap is false only if nothing fits both v and w.
func (v Value) MayOverlap(w Value) bool {
	switch {
	case v.exact():
		return w.covers(v)
	case w.exact():
		return v.covers(w)
	case v.parts == nil && w.parts == nil:
		return v.Network.Overlaps(w.Network)
	case v.parts == nil || w.parts == nil:
		return true
	}
	vEnd, wEnd := v.parts[len(v.parts)-1], w.parts[len(w.parts)-1]
	return (strings.HasPrefix(v.parts[0], w.parts[0]) || strings.HasPrefix(w.parts[0], v.parts[0])) &&
		(strings.HasSuffix(vEnd, wEnd) || strings.HasSuffix(wEnd, vEnd))
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
