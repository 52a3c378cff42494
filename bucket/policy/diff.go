package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// ChangeKind is what happened to a limit.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Removed ChangeKind = "removed"
	Changed ChangeKind = "changed"
)

// Change is one difference between two policies. Its texts are printable lines.
type Change struct {
	Kind ChangeKind `json:"kind"`
	// Limit is the limit's name, and empty for a change outside the limits.
	Limit string `json:"limit,omitempty"`
	// Section is regions, parts, identify or forward_auth for a change there.
	Section string `json:"section,omitempty"`
	// Text says what: "rate: 5/minute -> 10/minute".
	Text string `json:"text"`
	// Warning is set where the change affects what subjects have used so far.
	Warning string `json:"warning,omitempty"`
}

// String returns c without its warning, marked +, - or ~.
func (c Change) String() string {
	mark := map[ChangeKind]string{Added: "+", Removed: "-", Changed: "~"}[c.Kind]
	return mark + " " + cmp.Or(c.Limit, c.Section, "fallback") + ": " + c.Text
}

// What a change does to the buckets. A limit that leaves the policy is kept with its history.
const (
	untilUndone = "they come back if a rollback or another change restores it while it is in the policy's history"
	afresh      = "every bucket of this limit starts afresh, without what was used, credit or overrides; " + untilUndone
	setAside    = "what was used under this limit, its credit and its overrides are set aside, and a new name starts afresh; " + untilUndone
	newWindows  = "the windows change: each subject's new one starts from what its current one has used, and is exact from the next on"
	newRefill   = "the period changes: what was used stays used, and comes back at the new rate"
)

// Diff returns what changes in meaning from one policy to the next; comments and
// spelling do not count. The first may be nil.
func Diff(before, after *Policy) []Change {
	if before == nil {
		before = &Policy{Fallback: Fallback{For: defaultFallbackFor}, Gateway: DefaultGateway()}
	}
	var changes []Change
	var keptBefore, keptAfter []string
	for _, s := range before.selectors {
		if after.byName[s.limit.Name] != nil {
			keptBefore = append(keptBefore, s.limit.Name)
			continue
		}
		changes = append(changes, Change{Kind: Removed, Limit: s.limit.Name, Text: s.summary(), Warning: setAside + usageStays(s.limit)})
	}
	for _, s := range after.selectors {
		old := before.byName[s.limit.Name]
		if old == nil {
			changes = append(changes, Change{Kind: Added, Limit: s.limit.Name, Text: s.summary()})
			continue
		}
		keptAfter = append(keptAfter, s.limit.Name)
		changes = append(changes, diffLimit(old, s)...)
	}
	for i, name := range keptAfter {
		if name != keptBefore[i] {
			changes = append(changes, Change{Kind: Changed, Limit: name, Text: "now comes before " + keptBefore[i] + " in answers"})
			break
		}
	}
	changes = append(changes, diffRegions(before, after)...)
	changes = append(changes, diffParts(before, after)...)
	changes = append(changes, diffGateway(&before.Gateway, &after.Gateway)...)
	return append(changes, diffSettings("", "", before.Fallback.settings(), after.Fallback.settings())...)
}

// A setting is one key of a policy, as it is shown and as it is compared.
type setting struct {
	key, shown string
	// exact stands in for shown where that is abridged.
	exact   string
	warning string
	// basis, if set, is the part of the setting that warning is about.
	basis string
}

func (s setting) differs(old setting) bool {
	return cmp.Or(old.exact, old.shown) != cmp.Or(s.exact, s.shown)
}

func diffSettings(limit, prefix string, before, after []setting) (changes []Change) {
	for i, s := range after {
		old := before[i]
		if !s.differs(old) {
			continue
		}
		text := fmt.Sprintf("%s%s: %s -> %s", prefix, s.key, cmp.Or(old.shown, "none"), cmp.Or(s.shown, "none"))
		if old.shown == s.shown {
			text = prefix + s.key + ": differs beyond what is shown of " + s.shown
		}
		change := Change{Kind: Changed, Limit: limit, Text: text}
		if s.basis == "" || old.basis != "" && old.basis != s.basis {
			change.Warning = s.warning
		}
		changes = append(changes, change)
	}
	return changes
}

func diffLimit(before, after *selector) []Change {
	name := after.limit.Name
	changes := diffSettings(name, "", before.settings(before), after.settings(before))
	origin := func(s *selector) []setting { return []setting{{key: "part", shown: s.part, warning: afresh}} }
	changes = append(changes, diffSettings(name, "", origin(before), origin(after))...)
	changes = append(changes, diffTuning(name, before.limit.Tuning, after.limit.Tuning)...)
	for _, old := range before.limit.Rules[1:] {
		if after.limit.Rule(old.VariantID).Variant != old.Variant {
			changes = append(changes, Change{Kind: Changed, Limit: name, Text: "variant " + old.Variant + " removed"})
		}
	}
	for i, rule := range after.limit.Rules[1:] {
		j := slices.IndexFunc(before.limit.Rules[1:], func(r *bucket.Rule) bool { return r.Variant == rule.Variant })
		if j < 0 {
			changes = append(changes, Change{Kind: Changed, Limit: name, Text: "variant " + rule.Variant + " added: " + after.variantSummary(i)})
			continue
		}
		changes = append(changes, diffSettings(name, "variant "+rule.Variant+": ",
			append(ruleSettings(before.limit.Rules[j+1], before.variants[j]), before.shareSetting(rule, before)),
			append(ruleSettings(rule, after.variants[i]), after.shareSetting(rule, before)))...)
	}
	order := func(l, other *bucket.Limit) []setting {
		return []setting{{key: "order of variants", shown: strings.Join(variantNames(l, other), ", ")}}
	}
	changes = append(changes, diffSettings(name, "", order(before.limit, after.limit), order(after.limit, before.limit))...)
	for i, c := range changes {
		if before.limit.ID != after.limit.ID && c.Warning != afresh && c.Warning != shorterKeep {
			changes[i].Warning = "" // Nothing is carried over, so no other change bears on what was used.
		}
	}
	return changes
}

// variantNames returns the variants of l that other has too.
func variantNames(l, other *bucket.Limit) (names []string) {
	for _, r := range l.Rules[1:] {
		if other.Rule(r.VariantID).Variant == r.Variant {
			names = append(names, r.Variant)
		}
	}
	return names
}

func (s *selector) settings(before *selector) []setting {
	l := s.limit
	charge := charges[0]
	if l.ChargeAlways {
		charge = charges[1]
	}
	return slices.Concat([]setting{
		{key: "algorithm", shown: l.Algorithm.String(), warning: afresh},
		s.perSetting(before),
		{key: "currency", shown: string(l.Currency), warning: afresh},
		{key: "unit", shown: l.Unit, warning: "what was used so far stays used, and now counts in the new unit"},
	}, ruleSettings(l.Rules[0], s.filter), []setting{
		zoneSetting(l),
		{key: "schedule", shown: describeSchedule(l.Schedule)},
		reputationSetting(l.Reputation),
		banSetting(l.Ban),
		s.fairSetting(),
		notifySetting(l, before.limit),
		{key: "shadow", shown: strconv.FormatBool(l.Shadow)},
		{key: "hidden", shown: strconv.FormatBool(l.Hidden)},
		{key: "charge", shown: charge},
		{key: "caller_rate", shown: strconv.FormatBool(l.CallerRate)},
		{key: "on_partition", shown: l.OnPartition.String()},
		{key: "allowance", shown: l.Currency.Number(l.Allowance)},
		usageSetting(l, before.limit),
		homeSetting(l),
		s.replacesSetting(),
	})
}

func zoneSetting(l *bucket.Limit) setting {
	zone := setting{key: "timezone", shown: l.Zone.String()}
	if l.Algorithm.Aligned() {
		zone.warning = newWindows
	}
	return zone
}

func ruleSettings(r *bucket.Rule, f filter.Filter) []setting {
	size := setting{key: "rate", shown: describeSize(r), exact: fmt.Sprint(r.Rate, r.Capacity, r.Unlimited)}
	if r.Limit.Algorithm == bucket.Concurrency {
		size.key, size.shown = "max", strings.TrimPrefix(size.shown, "max ")
	}
	if r.Rate.Count > 0 {
		size.basis, size.warning = r.Rate.Period.String(), newWindows
		if r.Limit.Algorithm.Refills() {
			size.warning = newRefill
		}
	}
	billingDay := setting{key: "starts_on", shown: strconv.Itoa(max(r.StartsOn, 1))}
	if r.Rate.Period == bucket.Month {
		billingDay.warning = newWindows
	}
	message := setting{key: "message", exact: r.Message}
	if r.Message != "" {
		message.shown = quote(r.Message)
	}
	return []setting{
		conditionSetting("match", f.Match),
		conditionSetting("except", f.Except),
		size,
		{key: "adaptive", shown: describeAdaptive(r)},
		{key: "cost", shown: describeCost(r)},
		{key: "prices", shown: describePrices(r)},
		{key: "weight", shown: fmt.Sprint(max(r.Weight, 1))},
		{key: "priority", shown: fmt.Sprint(r.Priority)},
		billingDay,
		{key: "status", shown: fmt.Sprint(r.Status)},
		message,
	}
}

// conditionSetting compares sorted, since no order within a condition matters.
func conditionSetting(key string, c filter.Condition) setting {
	var shown, clauses []string
	for _, clause := range c {
		var tests []string
		for _, t := range clause {
			values := make([]string, len(t.Values))
			for i, v := range t.Values {
				values[i] = strconv.Quote(v.Text)
			}
			tests = append(tests, t.Attribute+sortedSet(values))
		}
		shown, clauses = append(shown, describeClause(clause)), append(clauses, sortedSet(tests))
	}
	return setting{key: key, shown: strings.Join(abridged(shown), " or "), exact: sortedSet(clauses)}
}

func sortedSet(items []string) string {
	slices.Sort(items)
	return fmt.Sprint(slices.Compact(items))
}

func describeSchedule(schedule bucket.Schedule) string {
	entries := make([]string, len(schedule))
	for i, s := range schedule {
		d := s.During
		words := []string{fmt.Sprintf("x%g", float64(s.Scale)/float64(bucket.Unscaled))}
		for day := time.Monday; day <= 7; day++ {
			if d.Days&(1<<(day%7)) != 0 {
				words = append(words, strings.ToLower((day % 7).String()[:3]))
			}
		}
		epoch := time.Unix(0, 0).UTC()
		if d.Start != d.End {
			words = append(words, epoch.Add(d.Start).Format("15:04-")+epoch.Add(d.End).Format("15:04"))
		}
		if d.From != 0 {
			words = append(words, "from", epoch.AddDate(0, 0, int(d.From)).Format(time.DateOnly))
		}
		if d.Until != 0 {
			words = append(words, "until", epoch.AddDate(0, 0, int(d.Until)).Format(time.DateOnly))
		}
		entries[i] = strings.Join(words, " ")
	}
	return strings.Join(entries, "; ")
}

func (f Fallback) settings() []setting {
	capped := setting{key: "per_ip"}
	if f.PerIP != nil {
		capped.shown = f.PerIP.Rules[0].Rate.String()
	}
	return []setting{{key: "for", shown: f.For.String()}, capped}
}
