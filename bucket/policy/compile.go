package policy

import (
	"reflect"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// Compiled returns what p means, in a form that [Load] reads the same way in every later
// version. It leaves out Source, Warnings and the parts that [Policy.With] added, each of which
// has a form of its own. The bytes are compressed and hold line
// numbers, so compare policies with [Policy.SameMeaning].
//
// A large policy's form is mostly smaller than its source, but aliases can make it several
// MiB. A caller with a bound of its own must check the length.
func (p *Policy) Compiled() []byte { return compiled.Encode(p.Main().form()) }

// SameMeaning reports whether p and other have one compiled form, apart from line numbers.
// It is stricter than [Diff]: IDs count, and so does the order within a match.
func (p *Policy) SameMeaning(other *Policy) bool {
	withoutLines := func(form *compiled.Policy) *compiled.Policy {
		for i := range form.Limits {
			form.Limits[i].Line = 0
		}
		return form
	}
	return reflect.DeepEqual(withoutLines(p.Main().form()), withoutLines(other.Main().form())) &&
		slices.EqualFunc(p.parts, other.parts, (*Policy).SameMeaning)
}

// each converts a list, and returns nil for an empty one.
func each[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func (p *Policy) form() *compiled.Policy {
	form := &compiled.Policy{
		Regions:        p.Regions,
		Part:           p.Part,
		Parts:          each(p.Parts, (*Part).form),
		Limits:         each(p.selectors, (*selector).form),
		FallbackFor:    p.Fallback.For,
		TrustedProxies: p.Identify.TrustedProxies,
		Headers:        each(p.Identify.Headers, Origin.form),
		MaxDelay:       p.ForwardAuth.MaxDelay,
		OpenAIHeaders:  p.ForwardAuth.OpenAIHeaders,
		LoosePaths:     p.Identify.LoosePaths,
	}
	if p.Fallback.PerIP != nil {
		s := selector{limit: p.Fallback.PerIP, per: perIP}
		form.FallbackPerIP = new(s.form())
	}
	if j := p.Identify.JWT; j != nil {
		form.JWT = &compiled.JWT{
			JWKSURL: j.JWKSURL, KeyFile: j.KeyFile, Issuer: j.Issuer, Audiences: j.Audiences,
			Algorithms: j.Algorithms, Leeway: j.Leeway, Header: j.Header, Claims: each(j.Claims, Origin.form),
		}
	}
	return form
}

func (d *Part) form() compiled.Part {
	return compiled.Part{Name: d.Name, Share: d.Share, Match: each(d.match, clauseForm)}
}

func (o Origin) form() compiled.Origin { return compiled.Origin(o) }

func (s *selector) form() compiled.Limit {
	l := s.limit
	form := compiled.Limit{
		ID:           l.ID,
		Name:         l.Name,
		Line:         s.line,
		Filter:       filterForm(s.filter),
		Per:          each(s.per, choice.form),
		Groupings:    s.per.groupingsForm(),
		Fair:         s.fairForm(),
		Algorithm:    l.Algorithm.String(),
		OnPartition:  l.OnPartition.String(),
		Home:         l.Home,
		Allowance:    l.Allowance,
		Unit:         l.Unit,
		Currency:     l.Currency,
		Schedule:     each(l.Schedule, scalingForm),
		Tuning:       (*compiled.Tuning)(l.Tuning),
		Reputation:   (*compiled.Reputation)(l.Reputation),
		Ban:          (*compiled.Ban)(l.Ban),
		KeepUsage:    l.KeepUsage,
		Notify:       l.Notify,
		Shadow:       l.Shadow,
		Hidden:       l.Hidden,
		ChargeAlways: l.ChargeAlways,
		CallerRate:   l.CallerRate,
		Rules:        each(l.Rules, ruleForm),
		Salt:         s.salt,
		Replaces:     each(s.replaces, func(replaced *bucket.Limit) string { return replaced.Name }),
	}
	if l.Zone != nil {
		form.Zone = l.Zone.String()
	}
	for i, r := range l.Rules[1:] {
		v := compiled.Variant{ID: r.VariantID, Name: r.Variant, Filter: filterForm(s.variants[i])}
		if a := s.arms[r.VariantID]; a != nil {
			v.Arm = &compiled.Arm{Start: int64(a.start), End: int64(a.end)}
		}
		form.Variants = append(form.Variants, v)
	}
	return form
}

func (c choice) form() []string { return each(c, func(a attribute) string { return a.name }) }

func scalingForm(s bucket.Scaling) compiled.Scaling {
	d := s.During
	return compiled.Scaling{Days: d.Days, Start: d.Start, End: d.End, From: d.From, Until: d.Until, Scale: s.Scale}
}

func ruleForm(r *bucket.Rule) compiled.Rule {
	form := compiled.Rule{
		Rate: compiled.Rate(r.Rate), Capacity: r.Capacity, Unlimited: r.Unlimited,
		StartsOn: r.StartsOn, Cost: r.Cost, Status: r.Status, Message: r.Message,
		Prices: each(r.Prices.All(), func(p bucket.Price) compiled.Price { return compiled.Price(p) }),
		Weight: r.Weight, Priority: r.Priority,
	}
	if a := r.Adaptive; a != nil {
		form.Adaptive = compiled.Adaptive{Min: compiled.Rate(a.Min), Max: compiled.Rate(a.Max), Low: a.Low, High: a.High}
	}
	return form
}

func filterForm(f filter.Filter) compiled.Filter {
	return compiled.Filter{Match: each(f.Match, clauseForm), Except: each(f.Except, clauseForm)}
}

func clauseForm(c filter.Clause) compiled.Clause {
	return each(c, func(t *filter.Test) compiled.Test {
		return compiled.Test{Attribute: t.Attribute, Values: each(t.Values, valueForm)}
	})
}

func valueForm(v filter.Value) compiled.Value {
	if v.Network.IsValid() {
		return compiled.Value{Network: v.Network}
	}
	return compiled.Value{Text: compiled.Text(v.Text)}
}
