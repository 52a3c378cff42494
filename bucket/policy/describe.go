package policy

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// Description is what a policy says of one limit beside its numbers, spelt as [Diff] would.
type Description struct {
	// Part is the part whose file has the limit, or empty. Line is where it starts in that file.
	Part string
	Line int
	// Settings has the keys that are not at their defaults.
	Settings []Setting
	// Conditions has the condition of each variant, in the order of the limit's rules after its own.
	Conditions []string
}

// Setting is one key of a limit.
type Setting struct{ Key, Value string }

// Describe describes one of p's limits.
func (p *Policy) Describe(l *bucket.Limit) Description {
	s := p.byName[l.Name]
	d := Description{Part: s.part, Line: s.line}
	usual := s.plain().settings(s)
	for i, setting := range s.settings(s) {
		if setting.differs(usual[i]) && setting.shown != "" {
			d.Settings = append(d.Settings, Setting{setting.key, setting.shown})
		}
	}
	for _, f := range s.variants {
		d.Conditions = append(d.Conditions, strings.TrimPrefix(strings.TrimPrefix(describeFilter(f), ", "), "match "))
	}
	return d
}

// PartOf returns the part whose file has one of p's limits, or "" for the main policy.
func (p *Policy) PartOf(l *bucket.Limit) string { return p.byName[l.Name].part }

// Concealer masks secrets in the source of some policies, and in what is said of them by Describe,
// Diff and Explain. The secrets are those among the attributes of a check, and the values in conditions
// that are as long as keys are. A nil policy has none.
func Concealer(attributes []bucket.Attribute, policies ...*Policy) *strings.Replacer {
	var pairs [][2]string
	for _, a := range attributes {
		shown, masked := Mask(a.Name, a.Value)
		for _, lead := range []string{a.Name + "=", a.Name + " is "} {
			for _, value := range []string{a.Value, strings.ToLower(a.Value)} {
				if masked {
					pairs = append(pairs, [2]string{lead + bare(value), lead + Masked + shown})
				}
			}
		}
	}
	for _, p := range policies {
		p.eachTest(func(t *filter.Test) {
			for _, v := range t.Values {
				if shown, masked := Mask(t.Attribute, v.Text); masked && len(v.Text) >= leastHinted {
					pairs = append(pairs, [2]string{v.Text, Masked + shown}, [2]string{quote(v.Text), `"` + Masked + shown + `"`})
				}
			}
		})
	}
	// A replacer takes the first that fits, and one secret may start with another.
	slices.SortFunc(pairs, func(a, b [2]string) int { return len(b[0]) - len(a[0]) })
	var flat []string
	for _, pair := range pairs {
		flat = append(flat, pair[0], pair[1])
	}
	return strings.NewReplacer(flat...)
}

func (p *Policy) eachTest(visit func(*filter.Test)) {
	if p == nil {
		return
	}
	var conditions []filter.Condition
	for _, part := range p.Parts {
		conditions = append(conditions, part.match)
	}
	for _, s := range p.selectors {
		conditions = append(conditions, s.filter.Match, s.filter.Except)
		for _, f := range s.variants {
			conditions = append(conditions, f.Match, f.Except)
		}
	}
	for _, clause := range slices.Concat(conditions...) {
		for _, t := range clause {
			visit(t)
		}
	}
}
