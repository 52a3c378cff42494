package bucket

import (
	"errors"
	"fmt"
	"slices"
)

// maxPrices is how many units one rule may have prices for. A reservation carries them all.
const maxPrices = 32

// Price is what a unit costs: Amount billionths of a currency for every Per of it.
type Price struct {
	Unit   string
	Amount Units
	Per    Units
}

// PriceList turns a call's units into an amount. It never changes. The nil list has no prices.
type PriceList struct {
	prices []Price
	// denominator is the least common multiple of every Per, over which fractions of a billionth add exactly.
	denominator int64
}

// NewPriceList returns the list of some prices, or says why they cannot be one.
func NewPriceList(prices []Price) (*PriceList, error) {
	if len(prices) > maxPrices {
		return nil, fmt.Errorf("has %d units; the most is %d", len(prices), maxPrices)
	}
	common := Units(1)
	for _, p := range prices {
		if p.Amount < 0 || p.Amount > MaxUnits || p.Per < 1 {
			return nil, fmt.Errorf("the price of %s is out of range", p.Unit)
		}
		var fits bool
		common, fits = common.Times(p.Per / gcd(common, p.Per))
		if !fits {
			return nil, errors.New("the numbers after the slashes have no common multiple of up to 15 digits; use the same one for all, such as 1000000")
		}
	}
	return &PriceList{prices: slices.Clone(prices), denominator: int64(common)}, nil
}

func gcd(a, b Units) Units {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// All returns the prices, which the caller must not change.
func (l *PriceList) All() []Price {
	if l == nil {
		return nil
	}
	return l.prices
}

// Total returns what some units cost, and whether that is within ±MaxUnits. A unit without a price is free.
//
// The sum is exact, and only then rounded up to a whole billionth. A refund is rounded away from
// zero likewise, so it gives back just what a charge of the same units took.
func (l *PriceList) Total(used []Amount) (total Units, fits bool) {
	if l == nil {
		return 0, true
	}
	var fraction int64 // over l.denominator; each price adds less than one whole
	for _, p := range l.prices {
		count, _ := countOf(used, p.Unit)
		whole, rest := mulDiv(int64(max(count, -count)), int64(p.Amount), 0, int64(p.Per))
		if whole > int64(MaxUnits) {
			return 0, false
		}
		if count < 0 {
			whole, rest = -whole, -rest
		}
		total += Units(whole)
		fraction += rest * (l.denominator / int64(p.Per))
	}
	total += Units(fraction / l.denominator)
	fraction %= l.denominator
	switch {
	case fraction > 0 && total >= 0:
		total++
	case fraction < 0 && total <= 0:
		total--
	}
	return total, -MaxUnits <= total && total <= MaxUnits
}

func countOf(amounts []Amount, unit string) (_ Units, named bool) {
	for _, a := range amounts {
		if a.Unit == unit {
			return a.Units, true
		}
	}
	return 0, false
}

// Quote is the prices at which a reservation was made, and how much it reserved of each unit.
// The reservation carries it, so that a settlement depends on no policy.
type Quote struct {
	Prices *PriceList
	// Reserved has an entry for each price, in their order.
	Reserved []Units
}

// Quote returns the quote for a reservation of some units, or nil for the nil list.
func (l *PriceList) Quote(reserved []Amount) *Quote {
	if l == nil {
		return nil
	}
	q := &Quote{Prices: l, Reserved: make([]Units, len(l.prices))}
	for i, p := range l.prices {
		q.Reserved[i], _ = countOf(reserved, p.Unit)
	}
	return q
}

// Settled returns what a settlement charges under a limit. A unit that it leaves out counts as it was reserved.
func (q *Quote) Settled(l *Limit, used []Amount) (Units, error) {
	all := make([]Amount, len(q.Reserved))
	for i, p := range q.Prices.prices {
		count, named := countOf(used, p.Unit)
		if !named {
			count = q.Reserved[i]
		}
		all[i] = Amount{Unit: p.Unit, Units: count}
	}
	total, fits := q.Prices.Total(all)
	if !fits {
		return 0, Invalid("units", "cost more than %s at the prices of limit %q", l.Currency.Amount(MaxUnits), l.Name)
	}
	return total, nil
}
