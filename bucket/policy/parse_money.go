package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

// noCurrency is ISO 4217's code for none. It stands in for one that is misspelt, so that the
// limit's amounts are still read as money, and do not each become a further mistake.
const noCurrency bucket.Currency = "XXX"

func (p *parser) currency(f field) bucket.Currency {
	const what = "a code of three letters, such as USD or EUR"
	text, ok := p.text(f, what)
	c := bucket.Currency(strings.ToUpper(text))
	switch {
	case !f.set():
		return ""
	case c.Valid():
		return c
	case ok:
		p.expected(f, what)
	}
	return noCurrency
}

// amount reads a number of l's units, which are money if it has a currency.
func (p *parser) amount(f field, l *bucket.Limit, least bucket.Units) (bucket.Units, bool) {
	if l.Currency == "" {
		return p.whole(f, least, bucket.MaxUnits)
	}
	text, ok := p.text(f, "an amount, such as 0.50")
	if !ok {
		return 0, false
	}
	amount, err := ParseAmount(l.Currency, text)
	switch {
	case err != nil:
		p.fail(f.Line, "%s: %v", f.Key, err)
	case amount < least:
		p.fail(f.Line, "%s: must be more than zero", f.Key)
	default:
		return amount, true
	}
	return 0, false
}

// prices lays the prices of f over those that r inherits. So a variant that names only its
// input tokens does not give away the output.
func (p *parser) prices(f field, r *bucket.Rule) {
	switch {
	case !f.set():
		return
	case r.Limit.Currency == "":
		p.fail(f.Line, "prices: need a currency on the limit, such as currency: USD")
		return
	case f.Value.Kind != tree.Map || len(f.Value.Fields) == 0:
		p.expectedMap(f, "a price for each unit, such as {input_tokens: 3.00/1000000}")
		return
	}
	byUnit := map[string]bucket.Price{}
	for _, inherited := range r.Prices.All() {
		byUnit[inherited.Unit] = inherited
	}
	for _, entry := range f.Value.Fields {
		if price, ok := p.price(field(entry), r.Limit.Currency); ok {
			byUnit[price.Unit] = price
		}
	}
	sorted := slices.SortedFunc(maps.Values(byUnit), func(a, b bucket.Price) int { return strings.Compare(a.Unit, b.Unit) })
	list, err := bucket.NewPriceList(sorted)
	if err != nil {
		p.fail(f.Line, "prices: %v", err)
	}
	r.Prices, r.Limit.Priced = list, true
}

func (p *parser) price(f field, c bucket.Currency) (bucket.Price, bool) {
	if !validName(f.Key) || !namePattern.MatchString(f.Key) {
		p.fail(f.Line, "prices: %s is not a unit's name, which has ASCII letters, digits and _ . : -", quote(f.Key))
		return bucket.Price{}, false
	}
	if f.Value.Kind == tree.Nothing && strings.Trim(f.Key, digits) == "" {
		p.fail(f.Line, "prices: inside { }, a comma ends a price; write numbers without commas, as in 3.00/1000000")
		return bucket.Price{}, false
	}
	text, ok := p.text(f, "a price, such as 0.05 or 3.00/1000000")
	if !ok {
		return bucket.Price{}, false
	}
	price, err := parsePrice(c, f.Key, text)
	if err != nil {
		p.fail(f.Line, "%s: %s is not a price: %v", f.Key, quote(text), err)
	}
	return price, err == nil
}

// checkMoney finds the keys that do not go with a currency, or with prices.
func (p *parser) checkMoney(l *bucket.Limit, fs fields) {
	if l.Currency == "" {
		return
	}
	line := fs["currency"].Line
	multiplied := slices.ContainsFunc(l.Rules, func(r *bucket.Rule) bool { return r.Cost != 1 })
	switch {
	case l.Algorithm == bucket.Concurrency:
		p.fail(line, "currency: a concurrency limit counts slots, not money")
	case l.CallerRate:
		p.fail(fs["caller_rate"].Line, "caller_rate: a check cannot carry a budget; give a subject its own with an override")
	case l.Priced && l.Unit != "":
		p.fail(fs["unit"].Line, "unit: prices name the units that this limit counts; leave unit out")
	case l.Priced && multiplied:
		p.fail(line, "a limit has prices or a cost, not both; to charge for each call too, price a unit such as calls, and send 1 of it")
	case l.Priced && l.Rules[0].Prices == nil:
		p.warn(line, "only variants have prices, so a request that fits none of them is free; give the limit prices too")
	case !l.Priced && l.Rules[0].Cost == 1:
		p.warn(line, "currency: without prices or a cost, a check takes one billionth of a %s; write cost: 0.01 for a price per check", l.Currency)
	}
}

// takePrices sets what d needs and takes under a limit with prices.
func takePrices(d *bucket.Draw, c *bucket.Check, use purpose) error {
	l := d.Rule.Limit
	total, fits := d.Rule.Prices.Total(c.Units)
	switch {
	case fits:
		take(d, c, use, total)
	case c.Reaches(l):
		return bucket.Invalid("units", "cost more than %s, the most for one call", l.Currency.Amount(bucket.MaxUnits))
	}
	return nil
}

// dearness is what one of each of r's units costs. It only puts rules in order.
func dearness(r *bucket.Rule) float64 {
	sum := float64(r.Cost)
	for _, p := range r.Prices.All() {
		sum += float64(p.Amount) / float64(p.Per)
	}
	return sum
}
