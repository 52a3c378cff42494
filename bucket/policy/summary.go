package policy

import (
	"cmp"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// summary describes a whole limit, for a diff that adds or removes it. It is made from the
// settings that a change is shown by, so a key cannot be in one and not the other.
func (s *selector) summary() string {
	l, own := s.limit, s.limit.Rules[0]
	text := describeSize(own) + " (" + l.Algorithm.String() + ")"
	if l.Currency != "" {
		text += " in " + string(l.Currency)
	}
	if len(s.per) > 0 {
		text += " per " + s.per.String()
	}
	text += describeDeparture(s.plain().settings(s), s.settings(s))
	if l.Tuning != nil {
		text += describeDeparture(tuningSettings(&defaultTuning), tuningSettings(l.Tuning))
	}
	if len(s.variants) > 0 {
		text += ", variants " + strings.Join(abridged(variantNames(l, l)), ", ")
	}
	return text + describeFilter(s.filter)
}

// plain returns a limit of the same size, with every other key left out.
func (s *selector) plain() *selector {
	l, own := s.limit, s.limit.Rules[0]
	plain := &selector{per: s.per, limit: &bucket.Limit{Algorithm: l.Algorithm, Currency: l.Currency, Allowance: l.DefaultAllowance()}}
	plain.limit.Rules = []*bucket.Rule{{
		Limit: plain.limit, Rate: own.Rate, Capacity: own.Capacity, Unlimited: own.Unlimited, Cost: 1, Status: bucket.StatusTooManyRequests,
	}}
	return plain
}

// variantSummary describes the variant at an index by what it does not inherit.
func (s *selector) variantSummary(i int) string {
	rule, inherited := s.limit.Rules[i+1], *s.limit.Rules[0]
	inherited.Rate, inherited.Capacity, inherited.Unlimited = rule.Rate, rule.Capacity, rule.Unlimited
	text := describeSize(rule) + describeDeparture(ruleSettings(&inherited, filter.Filter{}), ruleSettings(rule, filter.Filter{}))
	if share := s.shareSetting(rule, s).shown; share != "" {
		text += ", share " + share
	}
	return text + describeFilter(s.variants[i])
}

// describeDeparture lists the settings that are not the usual ones, but for the conditions.
func describeDeparture(usual, settings []setting) string {
	var text strings.Builder
	for i, s := range settings {
		if s.differs(usual[i]) && s.key != "match" && s.key != "except" {
			text.WriteString(", " + s.key + " " + cmp.Or(s.shown, "none"))
		}
	}
	return text.String()
}

// describeFilter goes last in a summary, since an [Outline] drops all that follows its start.
func describeFilter(f filter.Filter) (text string) {
	if f.Match != nil {
		text += ", match " + conditionSetting("", f.Match).shown
	}
	if f.Except != nil {
		text += ", except " + conditionSetting("", f.Except).shown
	}
	return text
}
