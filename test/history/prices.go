package history

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
)

// PricedExactly is the promise about money.
const PricedExactly Promise = "a call costs the exact sum of its prices, rounded up once"

// Price is what a unit costs: Amount billionths for every Per of it.
type Price struct{ Amount, Per int64 }

// Prices has the price of each unit. Under a rule that has them, a draw's Units are billionths.
type Prices map[string]Price

// Counts is how much a call named of each unit.
type Counts map[string]int64

// String shows the counts, where a violation would show the pointer.
func (c *Counts) String() string { return fmt.Sprint(*cmp.Or(c, new(Counts))) }

// String shows the prices, likewise.
func (p *Prices) String() string { return fmt.Sprint(*cmp.Or(p, new(Prices))) }

// total rounds away from zero, so that a refund is the mirror of its charge.
func (p Prices) total(counts Counts) int64 {
	sum := new(big.Rat)
	for unit, price := range p {
		sum.Add(sum, big.NewRat(counts[unit]*price.Amount, price.Per))
	}
	whole, rest := new(big.Int).QuoRem(sum.Num(), sum.Denom(), new(big.Int))
	return whole.Int64() + int64(rest.Sign())
}

// quote is the prices that a reservation was made at, with what it reserved.
type quote struct {
	prices   Prices
	reserved Counts
}

type quoteKey struct{ reservation, limit string }

// withPrices returns h with the Units of every draw that has Counts worked out, so that the rest of
// the checker sees plain units. A settle goes by its reserve's prices, whatever is in force by then.
func (h *History) withPrices(found *findings) (*History, error) {
	priced := *h
	priced.Ops = slices.Clone(h.Ops)
	quotes := map[quoteKey]quote{}
	for _, settles := range []bool{false, true} {
		for i := range priced.Ops {
			o := &priced.Ops[i]
			if (o.Verb == Settle) != settles || !slices.ContainsFunc(o.Draws, func(d Draw) bool { return d.Counts != nil }) {
				continue
			}
			o.Draws = slices.Clone(o.Draws)
			if err := h.priceOp(o, quotes, found); err != nil {
				return nil, fmt.Errorf("%v: %w", o, err)
			}
		}
	}
	return &priced, nil
}

func (h *History) priceOp(o *Op, quotes map[quoteKey]quote, found *findings) error {
	for i := range o.Draws {
		d := &o.Draws[i]
		if d.Counts == nil {
			continue
		}
		key := quoteKey{o.Reservation, d.Limit}
		if o.Verb == Settle {
			used := Counts{}
			maps.Copy(used, quotes[key].reserved)
			maps.Copy(used, *d.Counts)
			d.Units = quotes[key].prices.total(used)
			continue
		}
		prices, err := h.pricesMet(o, d, found)
		if err != nil {
			return err
		}
		d.Units = prices.total(*d.Counts)
		if o.Verb == Reserve && o.Answer == Allowed {
			quotes[key] = quote{prices, *d.Counts}
		}
	}
	return nil
}

// pricesMet returns the prices that a draw was decided at. While a policy changes, several may be in
// force, and the amount in the answer tells which it was. A call without an answer may have taken the most.
func (h *History) pricesMet(o *Op, d *Draw, found *findings) (Prices, error) {
	var inForce, fitting []Prices
	for _, r := range cmp.Or(h.limit(d.Limit), new(Limit)).Rules {
		during := span{r.From, cmp.Or(r.Until, Forever)}.widened(2 * h.Skew)
		if r.Prices == nil || !during.overlaps(span{o.Call, o.Return}) {
			continue
		}
		inForce = append(inForce, *r.Prices)
		if r.Prices.total(*d.Counts) == d.Units {
			fitting = append(fitting, *r.Prices)
		}
	}
	switch {
	case inForce == nil:
		return nil, fmt.Errorf("limit %s has no prices for its counts", d.Limit)
	case o.Answer == Failed:
	case fitting == nil:
		found.broken(PricedExactly, nil, o.Return, "%v, though the prices were %v", o, inForce)
	case o.Verb == Reserve && slices.ContainsFunc(fitting, func(p Prices) bool { return !maps.Equal(p, fitting[0]) }):
		return nil, fmt.Errorf("its amount does not tell apart the prices %v", fitting)
	default:
		return fitting[0], nil
	}
	size := func(p Prices) int64 { return max(p.total(*d.Counts), -p.total(*d.Counts)) }
	return slices.MaxFunc(inForce, func(a, b Prices) int { return cmp.Compare(size(a), size(b)) }), nil
}
