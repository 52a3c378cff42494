package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/test/history"
)

// staff is the variant that is unlimited, in a limit that has it.
const staff = "staff"

// billingDays has the days whose edges a run may cross, and one that April lacks.
var billingDays = []int{1, 15, 15, 31}

// vary adds limits with variants and schedules, and clients that charge, refund and operate.
func (w *workload) vary(d dice) {
	add := func(name string, a history.Algorithm, terms func(dice) history.Variant) *limit {
		l := &limit{per: "user", subjects: 6, Limit: history.Limit{
			Name: name, Algorithm: a, Period: time.Hour,
			OnPartition: pick(d, history.Lease, history.Lease, history.Deny, history.Deny, history.Allow),
		}}
		w.limits, w.first = append(w.limits, l), append(w.first, l.vary(d, terms))
		return l
	}
	tiered := add("tiered", pick(d, history.FixedWindow, history.SlidingLog, history.SlidingWindow), termsOf(1))
	paced := add("paced", pick(d, history.TokenBucket, history.TokenBucket, history.LeakyBucket), termsOf(1))
	plan := add("plan", history.FixedWindow, monthlyTerms)
	w.clients = append(w.clients,
		client{limits: []*limit{tiered}, every: 70 * ms, most: 2, batch: pick(d, 0, 0, 3)},
		client{limits: []*limit{paced}, every: 70 * ms, most: 4},
		client{limits: []*limit{plan}, every: 150 * ms, most: 3},
		client{limits: []*limit{plan, paced}, every: 500 * ms, most: 2},
		client{limits: []*limit{pick(d, tiered, paced, plan)}, every: 400 * ms, most: 8, charges: true})

	// In some runs the limits that reservations meet are varied too.
	if d.oneIn(2) {
		for i, l := range w.limits {
			switch {
			case l.HasUnit:
				w.first[i] = l.vary(d, termsOf(10))
			case l.Algorithm == history.Concurrency:
				l.terms = func(d dice) history.Variant { return history.Variant{Count: pick[int64](d, 1, 3, 6)} }
			}
		}
	}
	w.clients = append(w.clients, client{limits: w.varied(), every: 400 * ms, operates: true})

	// An anchored window has no allowance and needs level 2, so it cannot stand in for any algorithm.
	anchored := &limit{per: "user", subjects: 2, variants: []string{""}, Limit: history.Limit{
		Name: "anchored", Algorithm: history.AnchoredWindow, Period: pick(d, 2*time.Second, 5*time.Second, time.Hour),
		OnPartition: pick(d, history.Lease, history.Deny),
	}}
	w.limits, w.first = append(w.limits, anchored), append(w.first, history.Rule{Count: 8})
	w.clients = append(w.clients, client{limits: []*limit{anchored}, every: 200 * ms, most: 2})
	w.addBans(d)
	w.addWaits(d)
	w.addBudget(d)
	w.addShares(d)
}

func (w *workload) varied() []*limit {
	return slices.DeleteFunc(slices.Clone(w.limits), func(l *limit) bool { return l.terms == nil })
}

// termsOf draws quotas that last the run, and rates that turn over many times in it. There
// are more periods than a bucket keeps counts for.
func termsOf(scale int64) func(dice) history.Variant {
	return func(d dice) history.Variant {
		if d.oneIn(2) {
			return history.Variant{Count: scale * pick[int64](d, 10, 20, 40), Period: pick(d, time.Hour, time.Hour, 24*time.Hour)}
		}
		return history.Variant{Count: scale * pick[int64](d, 4, 8, 30), Period: pick(d, time.Second, time.Second, 2*time.Second, 5*time.Second)}
	}
}

func monthlyTerms(d dice) history.Variant {
	if d.oneIn(6) {
		return history.Variant{Count: pick[int64](d, 4, 30), Period: time.Second}
	}
	return history.Variant{Count: pick[int64](d, 10, 20, 40), Period: history.Month, StartsOn: pick(d, billingDays...)}
}

func (l *limit) refills() bool {
	return l.Algorithm == history.TokenBucket || l.Algorithm == history.LeakyBucket
}

// vary gives l variants, and returns its first rule.
func (l *limit) vary(d dice, terms func(dice) history.Variant) history.Rule {
	l.terms = terms
	l.variants = pick(d, []string{"", "gold"}, []string{"", "gold", "bulk"}, []string{"", "gold", "bulk", staff})
	var all []history.Variant
	for _, name := range l.variants {
		all = append(all, l.drawVariant(d, name))
	}
	return ruleOf(d, all, drawSchedule(d))
}

func (l *limit) drawVariant(d dice, name string) history.Variant {
	if name == staff {
		return history.Variant{Name: name, Unlimited: true, Cost: 1} // an override gives it a rate
	}
	v := l.terms(d)
	v.Name, v.Cost = name, pick[int64](d, 1, 1, 1, 2, 3)
	if l.refills() {
		v.Burst = pick(d, v.Count, v.Count, 2*v.Count, max(v.Count/2, 4))
	}
	return v
}

// drawSchedule often draws none. The others change at midnight, which is where runs begin.
func drawSchedule(d dice) []history.Scaling {
	evening := history.Scaling{From: 23 * time.Hour, Until: 0, Percent: pick[int64](d, 50, 200)}
	morning := history.Scaling{From: 0, Until: 13 * time.Hour, Percent: pick[int64](d, 50, 150)}
	night := history.Scaling{From: 22 * time.Hour, Until: 6 * time.Hour, Percent: 75}
	return pick(d, nil, nil, nil, []history.Scaling{morning}, []history.Scaling{evening, night})
}

// ruleOf makes a rule of a limit's own numbers and its variants', with an allowance that all have room for.
func ruleOf(d dice, all []history.Variant, schedule []history.Scaling) history.Rule {
	own := all[0]
	smallest := cmp.Or(own.Burst, own.Count)
	for _, v := range all {
		if !v.Unlimited {
			smallest = min(smallest, cmp.Or(v.Burst, v.Count))
		}
	}
	return history.Rule{
		Count: own.Count, Burst: own.Burst, Period: own.Period, StartsOn: own.StartsOn, Cost: own.Cost,
		Lists: &history.Lists{Variants: all[1:], Schedule: schedule}, Allowance: pick(d, 0, 1, smallest/2),
	}
}

// ownNumbers returns those of a rule itself, as a variant without a name.
func ownNumbers(r history.Rule) history.Variant {
	return history.Variant{Count: r.Count, Burst: r.Burst, Period: r.Period, StartsOn: r.StartsOn, Cost: r.Cost}
}

// revise returns rules with some rates and allowances raised, and some lowered.
func (w *workload) revise(d dice) (rules []history.Rule) {
	for i, r := range w.first {
		l := w.limits[i]
		if l.carried != nil {
			rules = append(rules, r)
			continue
		}
		if len(l.variants) > 1 {
			rules = append(rules, l.reviseVaried(d, r))
			continue
		}
		if d.oneIn(2) {
			r.Count = max(r.Count*pick[int64](d, 2, 3, 6, 8)/4, 1)
		}
		if l.Algorithm != history.Concurrency && d.oneIn(2) {
			r.Allowance = pick(d, 0, r.Count/4, r.Count/2)
		}
		r.Allowance = min(r.Allowance, r.Count)
		if l.priced {
			r.Prices = pick(d, tariffs...)
		}
		if l.Algorithm == history.AnchoredWindow {
			r.Allowance = 0
		}
		rules = append(rules, r)
	}
	return rules
}

// reviseVaried may also change periods, billing days, costs and the schedule, and drop a variant.
func (l *limit) reviseVaried(d dice, r history.Rule) history.Rule {
	var all []history.Variant
	for _, v := range append([]history.Variant{ownNumbers(r)}, r.Variants()...) {
		if d.oneIn(3) {
			v = l.drawVariant(d, v.Name)
		}
		if v.Name != "bulk" || !d.oneIn(5) {
			all = append(all, v)
		}
	}
	return ruleOf(d, all, pick(d, r.Schedule(), r.Schedule(), drawSchedule(d)))
}

const revisionLine = "# revision %d\n"

// policy spells a part, or with no name the main policy.
func (w *workload) policy(part string, revision int, rules []history.Rule) string {
	var text strings.Builder
	fmt.Fprintf(&text, revisionLine+"version: 1\n", revision)
	if w.homes != nil && part == "" {
		fmt.Fprintf(&text, "regions: [%s]\n", strings.Join(regions, ", "))
	}
	if part == "" {
		text.WriteString(w.declarations())
	}
	text.WriteString("limits:\n")
	for i, l := range w.limits {
		if l.part != part {
			continue
		}
		fmt.Fprintf(&text, `  - {name: %s, match: {%[1]s: "*"}, per: %s, algorithm: %s, on_partition: %s`, l.Name, l.per, l.Algorithm, l.OnPartition)
		text.WriteString(l.ruleKeys(rules[i]))
		text.WriteString(l.banKeys() + l.fairKeys())
		text.WriteString(l.usageKeys())
		if l.Shared && w.homes[i] != "" {
			text.WriteString(", home: " + w.homes[i])
		}
		if l.HasUnit && !l.priced {
			text.WriteString(", unit: tokens")
		}
		text.WriteString("}\n")
	}
	return text.String()
}

// ruleKeys spells a rule. Each key begins with its comma.
func (l *limit) ruleKeys(r history.Rule) string {
	if l.Algorithm == history.Concurrency {
		return fmt.Sprintf(", max: %d", r.Count)
	}
	if l.priced {
		return l.moneyKeys(r)
	}
	keys := fmt.Sprintf("%s, allowance: %d", l.numberKeys(ownNumbers(r)), r.Allowance)
	if l.carried != nil {
		return keys + ", caller_rate: true"
	}
	var variants, schedule []string
	for _, v := range r.Variants() {
		variants = append(variants, fmt.Sprintf("{name: %s, match: {%s: %[1]s}%[3]s}", v.Name, l.Name, l.numberKeys(v)))
	}
	for _, s := range r.Schedule() {
		schedule = append(schedule, fmt.Sprintf(`{during: {hours: "%s-%s"}, scale: %v}`,
			epoch.Add(s.From).Format("15:04"), epoch.Add(s.Until).Format("15:04"), float64(s.Percent)/100))
	}
	if variants != nil {
		keys += fmt.Sprintf(", variants: [%s]", strings.Join(variants, ", "))
	}
	if schedule != nil {
		keys += fmt.Sprintf(", schedule: [%s]", strings.Join(schedule, ", "))
	}
	return keys
}

func (l *limit) numberKeys(v history.Variant) (keys string) {
	switch period := cmp.Or(v.Period, l.Period); {
	case v.Unlimited:
		keys = ", rate: unlimited"
	case period == history.Month:
		keys = fmt.Sprintf(", rate: %d/month, starts_on: %d", v.Count, v.StartsOn)
	default:
		keys = fmt.Sprintf(", rate: %d/%dms", v.Count, period.Milliseconds())
	}
	if v.Burst > 0 {
		keys += fmt.Sprintf(", burst: %d", v.Burst)
	}
	if v.Cost > 0 {
		keys += fmt.Sprintf(", cost: %d", v.Cost)
	}
	return keys
}
