package format1

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

// A prover finds conditions that no request fits together, whose shares can then have the
// same lots. It has a fixed number of steps for the whole policy, and proves nothing after
// them. So each step that it counts, and the order of its questions, is part of the meaning.
type prover struct{ steps int }

func (p *prover) spend(steps int) bool {
	p.steps += steps
	return p.steps <= 5_000_000
}

// spendOnWarnings asks what the parser asked in order to warn of a limit or a variant that
// no request reaches. The answers are of no use, but the steps are lost to later shares.
func (p *prover) spendOnWarnings(l *compiled.Limit) {
	if p.covers(l.Except, l.Match) {
		return
	}
	var earlier compiled.Condition
	for _, v := range l.Variants {
		_ = p.disjoint(l.Match, v.Match) || p.covers(l.Except, v.Match) || p.covers(v.Except, v.Match) ||
			p.covers(earlier, v.Match) || p.covers(earlier, l.Match)
		switch {
		case v.Except != nil, v.Arm != nil && v.Arm.End-v.Arm.Start < allSubjects:
		case v.Match == nil:
			earlier = append(earlier, nil)
		default:
			earlier = append(earlier, v.Match...)
		}
	}
}

// disjoint reports that no request fits both a and b. A nil one fits any.
func (p *prover) disjoint(a, b compiled.Condition) bool {
	return a != nil && b != nil && every(a, func(x compiled.Clause) bool {
		return every(b, func(y compiled.Clause) bool { return p.clausesDisjoint(x, y) })
	})
}

func (p *prover) clausesDisjoint(x, y compiled.Clause) bool {
	return slices.ContainsFunc(x, func(t compiled.Test) bool {
		others := valuesOf(y, t.Attribute)
		return p.spend(len(y)) && others != nil && every(t.Values, func(v compiled.Value) bool {
			return every(others, func(w compiled.Value) bool { return p.spend(cost(v, w)) && !mayOverlap(v, w) })
		})
	})
}

// covers reports that every request that fits inner fits a clause of outer. A nil inner
// fits any request.
func (p *prover) covers(outer, inner compiled.Condition) bool {
	if inner == nil {
		inner = compiled.Condition{nil}
	}
	return every(inner, func(c compiled.Clause) bool {
		if len(c) == 0 {
			return p.anyCovers(outer, c, "", nil)
		}
		return slices.ContainsFunc(c, func(split compiled.Test) bool {
			return every(split.Values, func(v compiled.Value) bool {
				return p.anyCovers(outer, c, split.Attribute, []compiled.Value{v})
			})
		})
	})
}

// anyCovers reports that one clause of outer covers c, where the attribute split has only
// the given values.
func (p *prover) anyCovers(outer compiled.Condition, c compiled.Clause, split string, only []compiled.Value) bool {
	return p.spend(len(outer)) && slices.ContainsFunc(outer, func(o compiled.Clause) bool {
		return every(o, func(wide compiled.Test) bool {
			narrow := valuesOf(c, wide.Attribute)
			if wide.Attribute == split {
				narrow = only
			}
			return p.spend(len(c)) && narrow != nil && every(narrow, func(v compiled.Value) bool {
				return p.spend(len(wide.Values)) &&
					slices.ContainsFunc(wide.Values, func(w compiled.Value) bool { return p.spend(cost(v, w)) && takesIn(w, v) })
			})
		})
	})
}

func valuesOf(c compiled.Clause, attribute string) []compiled.Value {
	for _, t := range c {
		if t.Attribute == attribute {
			return t.Values
		}
	}
	return nil
}

func textOf(v compiled.Value) string {
	if v.Network.IsValid() {
		return v.Network.String()
	}
	return string(v.Text)
}

// cost is the steps that comparing two values counts for.
func cost(v, w compiled.Value) int { return 1 + (len(textOf(v))+len(textOf(w)))/32 }

func isPattern(v compiled.Value) bool { return strings.Contains(string(v.Text), "*") }

func isExact(v compiled.Value) bool { return !isPattern(v) && !v.Network.IsValid() }

// takesIn reports that whatever fits w fits v.
func takesIn(v, w compiled.Value) bool {
	switch {
	case textOf(v) == textOf(w):
		return true
	case v.Network.IsValid() && isExact(w):
		return v.Network.Contains(normalAddr(string(w.Text)))
	case v.Network.IsValid():
		return v.Network.Overlaps(w.Network) && v.Network.Bits() <= w.Network.Bits()
	case w.Network.IsValid():
		return v.Text == "*"
	}
	return isPattern(v) && fitsPattern(string(v.Text), string(w.Text))
}

func fitsPattern(pattern, s string) bool {
	parts := strings.Split(pattern, "*")
	rest, fits := strings.CutPrefix(s, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if fits {
			_, rest, fits = strings.Cut(rest, part)
		}
	}
	return s != "" && fits && strings.HasSuffix(rest, parts[len(parts)-1])
}

// mayOverlap is false only if nothing fits both v and w.
func mayOverlap(v, w compiled.Value) bool {
	switch {
	case isExact(v):
		return takesIn(w, v)
	case isExact(w):
		return takesIn(v, w)
	case !isPattern(v) && !isPattern(w):
		return v.Network.Overlaps(w.Network)
	case !isPattern(v) || !isPattern(w):
		return true
	}
	vStart, vEnd := ends(string(v.Text))
	wStart, wEnd := ends(string(w.Text))
	return (strings.HasPrefix(vStart, wStart) || strings.HasPrefix(wStart, vStart)) &&
		(strings.HasSuffix(vEnd, wEnd) || strings.HasSuffix(wEnd, vEnd))
}

// ends returns what a pattern has before its first star and after its last.
func ends(pattern string) (start, end string) {
	return pattern[:strings.Index(pattern, "*")], pattern[strings.LastIndex(pattern, "*")+1:]
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
