package policy

import (
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// purpose is what a check's amounts are for.
type purpose bool

const (
	deciding purpose = false
	charging purpose = true
)

// Match appends a draw for each limit that c meets, in policy order. It does
// not allocate, unless c carries a rate or a malformed address.
//
// A cost of zero takes nothing from any limit, and needs what a cost of 1 would.
// A fault in c is a *bucket.InputError, and appends nothing.
func (p *Policy) Match(c *bucket.Check, draws []bucket.Draw) ([]bucket.Draw, error) {
	return p.match(c, draws, deciding)
}

// MatchCharge is Match for usage after the fact. Its draws need nothing, and
// their costs may be negative. Units are drawn even if the cost is zero.
func (p *Policy) MatchCharge(c *bucket.Check, draws []bucket.Draw) ([]bucket.Draw, error) {
	return p.match(c, draws, charging)
}

func (p *Policy) match(c *bucket.Check, draws []bucket.Draw, use purpose) ([]bucket.Draw, error) {
	if err := p.validate(c, use); err != nil {
		return draws, err
	}
	r := p.open(c.Attributes)
	defer p.close(r)
	if r.ambiguous() {
		return p.matchReadings(c, r, draws, use)
	}
	given := len(draws)
	for _, s := range p.selectors {
		if !s.within.admits(&r.Request) || !s.filter.Admits(&r.Request) {
			continue
		}
		subject, ok := r.subject(s.per)
		if !ok {
			continue
		}
		draws = append(draws, bucket.Draw{Rule: s.rule(r, subject), Subject: subject, Tenant: s.tenantOf(r)})
		if err := price(&draws[len(draws)-1], c, use); err != nil {
			return draws[:given], err
		}
	}
	if p.replacing {
		draws = draws[:given+len(p.dropReplaced(draws[given:], c, r))]
	}
	return draws, nil
}

// price sets what d needs and takes, and the rate that c carries for it.
func price(d *bucket.Draw, c *bucket.Check, use purpose) error {
	l := d.Rule.Limit
	for _, carried := range c.Rates {
		if carried.Limit == l.Name {
			d.Rule = d.Rule.WithCallerBurst(carried.Rate, carried.Burst)
		}
	}
	if l.Priced {
		return takePrices(d, c, use)
	}
	amount := c.Cost
	if l.Unit != "" {
		amount = amountOf(c, l.Unit)
	} else if amount == 0 && use == deciding {
		amount = 1
	}
	total, ok := amount.Times(d.Rule.Cost)
	switch {
	case !ok && !c.Reaches(l):
		// The check will not draw on this limit, and must not learn its cost.
	case !ok:
		field := "cost"
		if l.Unit != "" {
			field = "units." + l.Unit
		}
		return bucket.Invalid(field, "%d, times a limit's cost of %s, is beyond %s", amount, l.Currency.Amount(d.Rule.Cost), l.Currency.Amount(bucket.MaxUnits))
	default:
		take(d, c, use, total)
	}
	return nil
}

// take sets what d needs and takes, given the check's total under its limit.
func take(d *bucket.Draw, c *bucket.Check, use purpose, total bucket.Units) {
	switch {
	case use == charging:
		d.Cost = total
	case c.Cost == 0:
		d.Need = total
	default:
		d.Need, d.Cost = total, total
	}
}

func amountOf(c *bucket.Check, unit string) bucket.Units {
	for _, a := range c.Units {
		if a.Unit == unit {
			return a.Units
		}
	}
	return 0
}

var perIP = per{{{name: "ip", slot: filter.IP}}}

// PerIPDraw returns c's draw of 1 on Fallback.PerIP, if that is set and c has
// an ip.
func (p *Policy) PerIPDraw(c *bucket.Check) (bucket.Draw, bool) {
	if p.Fallback.PerIP == nil {
		return bucket.Draw{}, false
	}
	r := p.open(c.Attributes)
	defer p.close(r)
	subject, ok := r.subject(perIP)
	if !ok {
		return bucket.Draw{}, false
	}
	return bucket.Draw{Rule: p.Fallback.PerIP.Rules[0], Subject: subject, Need: 1, Cost: 1}, true
}

// Select returns an empty draw on the bucket that attributes name under a limit,
// whatever its match and except say, with the variant that they fit. The ip may be a
// network, if it is one subject of the limit. Its error is a *bucket.InputError.
func (p *Policy) Select(limit string, attributes []bucket.Attribute) (bucket.Draw, error) {
	s := p.byName[limit]
	if s == nil {
		return bucket.Draw{}, bucket.Invalid("limit", "%s", p.noSuchLimit(limit))
	}
	if err := validateAttributes(attributes); err != nil {
		return bucket.Draw{}, err
	}
	r := p.open(attributes)
	defer p.close(r)
	for _, c := range s.per {
		if a := r.present(c); a != nil && a.slot == filter.IP {
			if err := r.nameAddress(s, a); err != nil {
				return bucket.Draw{}, err
			}
		}
	}
	subject, ok := r.subject(s.per)
	if !ok {
		return bucket.Draw{}, bucket.Invalid("attributes", "limit %q counts per %s; missing: %s", limit, s.per, r.missing(s.per))
	}
	return bucket.Draw{Rule: s.rule(r, subject), Subject: subject, Tenant: s.tenantOf(r)}, nil
}

// missing returns the parts of p that r lacks.
func (r *request) missing(p per) (lacking per) {
	for _, c := range p {
		if r.present(c) == nil {
			lacking = append(lacking, c)
		}
	}
	return lacking
}

func (p *Policy) noSuchLimit(name string) string {
	names := make([]string, len(p.Limits))
	for i, l := range p.Limits {
		names[i] = l.Name
	}
	text := "the policy has no limit named " + quote(name)
	if near := nearest(name, names); near != "" {
		text += "; did you mean " + quote(near) + "?"
	}
	return text
}
