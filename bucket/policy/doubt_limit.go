package policy

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// doubtLimit warns of keys that are each valid, but together do not do what they seem to.
func (p *parser) doubtLimit(s *selector, fs fields, variantLines []int) {
	for _, c := range s.per {
		if i := slices.IndexFunc(c, func(a attribute) bool { return a.slot == filter.IP }); i >= 0 && i < len(c)-1 {
			p.warn(fs["per"].Line, "per: %s counts by the first that is present, and a gateway always gives ip; write %s",
				c, slices.Concat(c[:i], c[i+1:], c[i:i+1]))
		}
		if len(c) == 1 && s.filter.Match != nil && all(s.filter.Match, func(clause filter.Clause) bool { return demandsAbsent(clause, c[0]) }) {
			p.warn(fs["per"].Line, "limit %q can never apply: it matches requests without %s, and counts per %[2]s; count them per ip", s.limit.Name, c[0].name)
		}
	}
	if unit := strings.ToLower(s.limit.Unit); slices.Contains([]string{"request", "requests", "second", "minute", "hour", "day"}, unit) {
		p.warn(fs["unit"].Line, "unit: this limit counts only the units.%s that a check carries; to count requests, leave unit out", s.limit.Unit)
	}
	p.doubtSharedBuckets(s, variantLines)
}

func demandsAbsent(clause filter.Clause, a attribute) bool {
	return slices.ContainsFunc(clause, func(t *filter.Test) bool {
		return t.Slot == a.slot && all(t.Values, func(v filter.Value) bool { return v.Text == "" })
	})
}

// doubtSharedBuckets finds a variant that reads as a budget for one route. A subject moves
// in and out of it with every request, in one bucket.
func (p *parser) doubtSharedBuckets(s *selector, lines []int) {
	counted := slices.Concat(s.per...)
	varies := func(t *filter.Test) bool {
		return (t.Slot == filter.Path || t.Slot == filter.Method) && !slices.ContainsFunc(counted, func(a attribute) bool { return a.slot == t.Slot })
	}
	own := s.limit.Rules[0]
	for i, r := range s.limit.Rules[1:] {
		tests := slices.Concat(s.variants[i].Match...)
		// What is unlimited or blocked counts nothing, so it has nothing to share.
		if j := slices.IndexFunc(tests, varies); j >= 0 && r.Rate != own.Rate && r.Capacity > 0 && own.Capacity > 0 {
			p.warn(lines[i], "variant %q has its own rate for a %s, but shares one bucket with the subject's other requests, which use it up too; "+
				"to count these apart, give them a limit of their own, with replaces: %s if they should not meet this one",
				r.Variant, tests[j].Attribute, s.limit.Name)
		}
	}
}
