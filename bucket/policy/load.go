package policy

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// Load returns the policy that [Policy.Compiled] gave a form for, in this version or an
// earlier one. It keeps source as Source without reading it, so the result has no Warnings.
// Every call makes new limits.
//
// It refuses a form that is damaged, or that uses what only a later version has.
func Load(form, source []byte) (*Policy, error) {
	decoded, err := compiled.Decode(form)
	if err == nil {
		err = checkForm(decoded)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the compiled policy: %w", err)
	}
	p := &Policy{
		Source:   bytes.Clone(source),
		Regions:  decoded.Regions,
		Part:     decoded.Part,
		Fallback: Fallback{For: decoded.FallbackFor},
		byName:   map[string]*selector{},
		byID:     map[bucket.LimitID]*bucket.Limit{},
		slots:    map[string]filter.Slot{},
	}
	p.Parts = each(decoded.Parts, p.loadDeclaration)
	p.loadLimits(decoded)
	p.loadGateway(decoded)
	if len(p.slots) > maxSlotted {
		return nil, fmt.Errorf("cannot load the compiled policy: it names more than %d attributes", maxSlotted)
	}
	p.finish()
	return p, nil
}

func (p *Policy) loadDeclaration(form compiled.Part) *Part {
	return &Part{Name: form.Name, Share: form.Share, match: each(form.Match, p.loadClause)}
}

func (p *Policy) loadLimits(form *compiled.Policy) {
	for _, l := range form.Limits {
		s := p.loadSelector(l)
		p.Limits = append(p.Limits, s.limit)
		p.selectors = append(p.selectors, s)
		p.byName[l.Name] = s
		p.byID[l.ID] = s.limit
	}
	for i, l := range form.Limits {
		for _, name := range l.Replaces {
			p.replace(p.selectors[i], p.byName[name])
		}
	}
	if l := form.FallbackPerIP; l != nil {
		p.Fallback.PerIP = p.loadSelector(*l).limit
		p.byID[l.ID] = p.Fallback.PerIP
	}
}

func (p *Policy) loadSelector(form compiled.Limit) *selector {
	s := &selector{limit: loadLimit(form), line: form.Line, part: p.Part, filter: p.loadFilter(form.Filter), salt: form.Salt}
	s.per = p.loadPer(form.Per, form.Groupings)
	if f := form.Fair; f != nil {
		s.limit.Fair, s.tenant = true, p.loadPer(f.By, f.Groupings)
	}
	for _, v := range form.Variants {
		s.variants = append(s.variants, p.loadFilter(v.Filter))
		if v.Arm == nil {
			continue
		}
		if s.arms == nil {
			s.arms = map[bucket.VariantID]*arm{}
		}
		s.arms[v.ID] = &arm{Portion(v.Arm.Start), Portion(v.Arm.End)}
	}
	return s
}

func (p *Policy) loadPer(choices [][]string, groupings []compiled.Grouping) (loaded per) {
	for _, names := range choices {
		loaded = append(loaded, each(names, p.slotted))
	}
	for _, g := range groupings {
		loaded.loadGrouping(g)
	}
	return loaded
}

func loadLimit(form compiled.Limit) *bucket.Limit {
	l := &bucket.Limit{
		ID:           form.ID,
		Name:         form.Name,
		Algorithm:    bucket.Algorithm(slices.Index(algorithms, form.Algorithm)),
		OnPartition:  bucket.OnPartition(slices.Index(onPartitions, form.OnPartition)),
		Home:         form.Home,
		Allowance:    form.Allowance,
		Unit:         form.Unit,
		Currency:     form.Currency,
		Schedule:     each(form.Schedule, loadScaling),
		Reputation:   (*bucket.Reputation)(form.Reputation),
		Ban:          (*bucket.BanRule)(form.Ban),
		KeepUsage:    form.KeepUsage,
		Notify:       form.Notify,
		Shadow:       form.Shadow,
		Hidden:       form.Hidden,
		ChargeAlways: form.ChargeAlways,
		CallerRate:   form.CallerRate,
		Rules:        each(form.Rules, loadRule),
	}
	if form.Zone != "" {
		l.Zone = Zone(form.Zone)
	}
	for _, r := range l.Rules {
		r.Limit = l
		l.Priced = l.Priced || r.Prices != nil
	}
	for i, v := range form.Variants {
		l.Rules[i+1].Variant = v.Name
		l.Rules[i+1].VariantID = v.ID
	}
	if form.Tuning != nil {
		l.Tune(bucket.Tuning(*form.Tuning))
	}
	return l
}

func loadScaling(s compiled.Scaling) bucket.Scaling {
	during := bucket.During{Days: s.Days, Start: s.Start, End: s.End, From: s.From, Until: s.Until}
	return bucket.Scaling{During: during, Scale: s.Scale}
}

func loadRule(form compiled.Rule) *bucket.Rule {
	r := &bucket.Rule{
		Rate: bucket.Rate(form.Rate), Capacity: form.Capacity, Unlimited: form.Unlimited,
		StartsOn: form.StartsOn, Cost: form.Cost, Status: form.Status, Message: form.Message,
		Weight: form.Weight, Priority: form.Priority,
	}
	r.Prices, _ = loadPrices(form.Prices) // checkForm has seen that they load.
	if a := form.Adaptive; a != (compiled.Adaptive{}) {
		r.Adaptive = &bucket.Adaptive{Min: bucket.Rate(a.Min), Max: bucket.Rate(a.Max), Low: a.Low, High: a.High}
	}
	return r
}

func loadPrices(form []compiled.Price) (*bucket.PriceList, error) {
	if form == nil {
		return nil, nil
	}
	return bucket.NewPriceList(each(form, func(p compiled.Price) bucket.Price { return bucket.Price(p) }))
}

func (p *Policy) loadFilter(form compiled.Filter) filter.Filter {
	return filter.New(each(form.Match, p.loadClause), each(form.Except, p.loadClause))
}

func (p *Policy) loadClause(form compiled.Clause) filter.Clause {
	clause := make(filter.Clause, len(form))
	for i, t := range form {
		a := p.slotted(t.Attribute)
		clause[i] = filter.NewTest(a.name, a.slot, each(t.Values, loadValue))
	}
	return clause
}

func loadValue(form compiled.Value) filter.Value {
	if form.Network.IsValid() {
		return filter.Network(form.Network)
	}
	return filter.Text(string(form.Text))
}

func (p *Policy) loadGateway(form *compiled.Policy) {
	origin := func(o compiled.Origin) Origin {
		p.slotted(o.Attribute)
		return Origin(o)
	}
	p.ForwardAuth = ForwardAuth{MaxDelay: form.MaxDelay, OpenAIHeaders: form.OpenAIHeaders}
	p.Identify = Identify{TrustedProxies: form.TrustedProxies, Headers: each(form.Headers, origin), LoosePaths: form.LoosePaths}
	if j := form.JWT; j != nil {
		p.Identify.JWT = &JWT{
			JWKSURL: j.JWKSURL, KeyFile: j.KeyFile, Issuer: j.Issuer, Audiences: j.Audiences,
			Algorithms: j.Algorithms, Leeway: j.Leeway, Header: j.Header, Claims: each(j.Claims, origin),
		}
	}
}
