package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

var (
	algorithms   = each(bucket.Algorithms(), bucket.Algorithm.String)
	onPartitions = each([]bucket.OnPartition{bucket.Lease, bucket.Deny, bucket.Allow}, bucket.OnPartition.String)
	charges      = []string{"allowed", "always"}
)

func (p *parser) limit(item field) {
	faults := p.faults
	fs := p.fields(item, &limitSection)
	if fs == nil {
		return
	}
	onPartition, _ := p.word(fs["on_partition"], onPartitions...)
	charge, _ := p.word(fs["charge"], charges...)
	algorithm, known := p.word(fs["algorithm"], algorithms...)
	l := &bucket.Limit{
		Name:         p.qualified(p.requiredName(item, fs, &limitSection), item.Line),
		Algorithm:    bucket.Algorithm(algorithm),
		OnPartition:  bucket.OnPartition(onPartition),
		Home:         p.home(fs["home"]),
		Unit:         p.name(fs["unit"]),
		Currency:     p.currency(fs["currency"]),
		Zone:         p.zone(fs["timezone"]),
		Schedule:     p.schedule(fs["schedule"]),
		KeepUsage:    p.usage(fs["usage"]),
		Shadow:       p.flag(fs["shadow"]),
		Hidden:       p.flag(fs["hidden"]),
		ChargeAlways: charges[charge] == "always",
		CallerRate:   p.flag(fs["caller_rate"]),
	}
	s := &selector{limit: l, line: item.Line, part: p.policy.Part, filter: p.filter(fs), per: p.per(fs["per"])}
	l.ID = inCurrency(limitID(hashedName(s.part, l.Name), l.Algorithm, s.per), l.Currency)
	p.add(s)
	p.replaces(s, fs["replaces"])
	if fs["algorithm"].set() && !known {
		return // what the other keys mean depends on it
	}
	p.checkAlgorithmKeys(l, fs)
	l.Reputation = p.reputation(fs["reputation"], l)
	l.Ban = p.ban(fs["ban"], s)
	p.fair(s, fs["fair"])

	l.Rules = []*bucket.Rule{p.rule(fs, bucket.Rule{Limit: l, Cost: 1, Status: bucket.StatusTooManyRequests})}
	switch {
	case fs["rate"].set(), fs["max"].set():
	case l.Algorithm == bucket.Concurrency:
		p.fail(item.Line, "a concurrency limit needs max, its number of slots")
	default:
		p.fail(item.Line, "a limit needs a rate, such as rate: 100/minute")
	}
	lines := p.variants(s, fs["variants"])
	p.tune(s, fs)
	p.notify(fs["notify"], l)
	p.finishFair(s, fs["fair"])
	p.checkMoney(l, fs)
	allowance, given := p.amount(fs["allowance"], l, 0)
	if p.faults > faults {
		return // the rest would judge numbers that were not read
	}
	l.Allowance = l.DefaultAllowance()
	if given {
		l.Allowance = allowance
		p.checkAllowance(l, fs["allowance"])
	}
	p.checkStartsOn(fs["starts_on"], l.Rules...)
	p.warnUnreachable(s, lines)
	p.doubtLimit(s, fs, lines)
	p.doubtReadableSecrets(s, fs)
}

func (p *parser) requiredName(item field, fs fields, s *section) string {
	if !fs["name"].set() {
		p.fail(item.Line, "%s needs a name", s.name)
	}
	return p.name(fs["name"])
}

// checkAlgorithmKeys finds the keys of a limit that its algorithm has no use for.
func (p *parser) checkAlgorithmKeys(l *bucket.Limit, fs fields) {
	if l.Zone != nil && !l.Algorithm.Aligned() && l.KeepUsage == 0 && !fs["schedule"].set() && !fs["adaptive"].set() {
		p.warn(fs["timezone"].Line, "timezone: has no effect on a %s limit without a schedule", l.Algorithm)
	}
	if l.Algorithm != bucket.Concurrency {
		return
	}
	if len(l.Schedule) > 0 {
		p.fail(fs["schedule"].Line, "schedule: a concurrency limit has no rate to scale")
	}
	if l.CallerRate {
		p.fail(fs["caller_rate"].Line, "caller_rate: a concurrency limit has no rate for a check to carry")
	}
	if l.ChargeAlways {
		p.fail(fs["charge"].Line, "charge: a concurrency limit only holds slots, so it has nothing to charge")
	}
}

// variants adds a limit's variants, and returns their lines.
func (p *parser) variants(s *selector, f field) (lines []int) {
	l := s.limit
	for _, item := range p.items(f, "variants", maxVariants) {
		faults := p.faults
		fs := p.fields(item, &variantSection)
		if fs == nil {
			continue
		}
		rule := p.rule(fs, *l.Rules[0])
		rule.Variant = p.requiredName(item, fs, &variantSection)
		rule.VariantID = variantID(rule.Variant)
		switch twin := slices.IndexFunc(l.Rules, func(r *bucket.Rule) bool { return r.VariantID == rule.VariantID }); {
		case twin < 0, rule.Variant == "":
		case l.Rules[twin].Variant == rule.Variant:
			p.fail(item.Line, "the name %q is taken by the variant on line %d", rule.Variant, lines[twin-1])
		default:
			p.fail(item.Line, "the name %q has the same hash as %q; choose another", rule.Variant, l.Rules[twin].Variant)
		}
		if p.faults == faults {
			p.checkStartsOn(fs["starts_on"], rule)
		}
		l.Rules, s.variants, lines = append(l.Rules, rule), append(s.variants, p.filter(fs)), append(lines, item.Line)
		p.share(s, fs["share"])
	}
	return lines
}

// rule returns what it inherits, with what fs sets.
func (p *parser) rule(fs fields, r bucket.Rule) *bucket.Rule {
	faults := p.faults
	p.size(fs, &r)
	p.adaptive(fs, &r)
	p.standing(fs, &r)
	p.prices(fs["prices"], &r)
	if cost, ok := p.amount(fs["cost"], r.Limit, 1); ok {
		r.Cost = cost
	}
	if p.faults == faults && r.Capacity > 0 && r.Cost > r.Capacity {
		for _, key := range []string{"cost", "burst", "max", "rate"} {
			if fs[key].set() {
				p.fail(fs[key].Line, "a cost of %s is more than the %s that the limit ever has, so no check would pass",
					r.Limit.Currency.Amount(r.Cost), r.Limit.Currency.Amount(r.Capacity))
				break
			}
		}
	}
	if day, ok := p.whole(fs["starts_on"], 1, 31); ok {
		r.StartsOn = int(day)
	}
	if i, ok := p.word(fs["status"], "429", "402", "403"); ok {
		r.Status = [...]bucket.Status{bucket.StatusTooManyRequests, bucket.StatusPaymentRequired, bucket.StatusForbidden}[i]
	}
	if fs["message"].set() {
		r.Message = p.message(fs["message"])
	}
	return &r
}

func unlimited(f field) bool {
	return f.set() && f.Value.Kind == tree.Scalar && strings.EqualFold(strings.TrimSpace(f.Value.Text), "unlimited")
}

// size sets r's rate and capacity.
func (p *parser) size(fs fields, r *bucket.Rule) {
	l, faults := r.Limit, p.faults
	if unlimited(fs["rate"]) {
		r.Rate, r.Capacity, r.Unlimited = bucket.Rate{}, 0, true
	} else if rate, ok := p.rate(fs["rate"], l); ok {
		r.Rate, r.Capacity, r.Unlimited = rate, rate.Count, false
	}

	switch slots := fs["max"]; {
	case !slots.set():
	case l.Algorithm != bucket.Concurrency:
		p.fail(slots.Line, "max: only a limit with algorithm: concurrency has slots; a %s has a rate", l.Algorithm)
	case unlimited(slots):
		r.Capacity, r.Unlimited = 0, true
	case unlimited(fs["rate"]):
		p.fail(slots.Line, "max: contradicts rate: unlimited")
	default:
		r.Capacity, _ = p.whole(slots, 0, bucket.MaxHolds)
		r.Unlimited = false
	}

	burst := fs["burst"]
	n, ok := p.amount(burst, l, 0)
	switch {
	case !ok:
	case !l.Algorithm.Refills():
		p.fail(burst.Line, "burst: a %s limit has none; only a token_bucket or a leaky_bucket does", l.Algorithm)
	case p.faults > faults:
	case r.Unlimited:
		p.fail(burst.Line, "burst: an unlimited rate has none; give a rate beside it, or leave it out")
	case n == 0 && r.Rate.Count > 0:
		p.fail(burst.Line, "burst: 0 lets nothing pass; write burst: 1 for no bursts, or rate: 0/s to block")
	case n > 0 && r.Rate.Count == 0 && r.Rate.Period > 0 && l.Algorithm.Delays():
		p.fail(burst.Line, "burst: a leaky_bucket with a rate of 0 would delay its queue for ever")
	default:
		r.Capacity = n
	}
}

func (p *parser) rate(f field, l *bucket.Limit) (bucket.Rate, bool) {
	text, ok := p.text(f, "N/period, such as 100/minute")
	if !ok {
		return bucket.Rate{}, false
	}
	rate, err := ParseRateIn(l.Currency, text)
	switch {
	case err == nil:
		err = CheckRate(l, rate)
	case l.Currency == "" && moneyRate.MatchString(text):
		err = fmt.Errorf("%w; for money, give the limit a currency, such as currency: USD", err)
	}
	if err != nil {
		p.fail(f.Line, "%s: %v", f.Key, err)
	}
	return rate, err == nil
}

func (p *parser) checkAllowance(l *bucket.Limit, f field) {
	if !l.Algorithm.HasAllowance() && l.Allowance > 0 {
		p.fail(f.Line, "allowance: must be 0 on a limit of the algorithm %s, where everything is committed before it is granted", l.Algorithm)
		return
	}
	for _, r := range l.Rules {
		if r.Capacity > 0 && l.Allowance > r.Capacity {
			p.fail(f.Line, "allowance: %s is more than the %s that %s ever has", l.Currency.Amount(l.Allowance), l.Currency.Amount(r.Capacity), ruleName(r))
			return
		}
	}
}

func ruleName(r *bucket.Rule) string {
	if r.Variant == "" {
		return "the limit"
	}
	return "variant " + quote(r.Variant)
}

// checkStartsOn refuses a billing day that none of the rules can use.
func (p *parser) checkStartsOn(f field, rules ...*bucket.Rule) {
	monthly := func(r *bucket.Rule) bool {
		return r.Rate.Period == bucket.Month || r.Limit.CallerRate && r.Limit.Algorithm == bucket.FixedWindow
	}
	if f.set() && !slices.ContainsFunc(rules, monthly) {
		p.fail(f.Line, "starts_on: a billing day needs algorithm: fixed_window and a rate per month")
	}
}

// warnUnreachable points out a limit or a variant that no request can get to.
func (p *parser) warnUnreachable(s *selector, lines []int) {
	if p.prover.Covers(s.filter.Except, s.filter.Match) {
		p.warn(s.line, "limit %q can never apply: its except takes in all of its match", s.limit.Name)
		return
	}
	var earlier filter.Condition
	for i, v := range s.variants {
		why := ""
		switch {
		case p.prover.Disjoint(s.filter.Match, v.Match):
			why = "its match contradicts the limit's"
		case p.prover.Covers(s.filter.Except, v.Match):
			why = "the limit's except takes in all of its match"
		case p.prover.Covers(v.Except, v.Match):
			why = "its except takes in all of its match"
		case p.prover.Covers(earlier, v.Match), p.prover.Covers(earlier, s.filter.Match):
			why = "the variants above it take every request that it would, and the first that fits wins"
		}
		if why != "" {
			p.warn(lines[i], "variant %q can never fit: %s", s.limit.Rules[i+1].Variant, why)
		}
		if a := s.arms[s.limit.Rules[i+1].VariantID]; a != nil && a.end-a.start < AllSubjects {
			continue
		}
		if v.Except == nil && v.Match == nil {
			earlier = append(earlier, filter.Clause{})
		} else if v.Except == nil {
			earlier = append(earlier, v.Match...)
		}
	}
}
