package history

import (
	"testing"
	"time"
)

// priced gives the latest rule prices.
func (h *story) priced(prices Prices) *story {
	rules := h.Limits[0].Rules
	rules[len(rules)-1].Prices = &prices
	return h
}

// naming gives the last call counts.
func (h *story) naming(counts Counts) *story { h.last().Draws[0].Counts = &counts; return h }

func TestVerifyPrices(t *testing.T) {
	budget := func() *story { return tell(FixedWindow, 100, time.Hour).priced(Prices{"in": {1, 3}, "out": {3, 2}}) }
	raised := Prices{"in": {1, 1}, "out": {5, 1}}
	verifyPairs(t, []pair{
		{"only the total is rounded", PricedExactly, func(p pick) *story {
			return budget().check(0, p(2, 3), Allowed).naming(Counts{"in": 1, "out": 1})
		}},
		{"and that upwards", PricedExactly, func(p pick) *story { return budget().check(0, p(1, 0), Allowed).naming(Counts{"in": 1}) }},
		{"old prices end with their revision", PricedExactly, func(p pick) *story {
			return budget().change(s, 100).priced(raised).check(at(p, s+50*ms, 2*s), 3, Allowed).naming(Counts{"out": 2})
		}},
		{"a settle is at its reserve's prices", NothingLost, func(p pick) *story {
			h := budget().reserve(0, "1", 25, time.Minute).naming(Counts{"in": 30, "out": 10}).change(s, 100).priced(raised)
			h.settle(2*s, "1", 0, Changed).naming(Counts{"out": 4}) // 10 as reserved, and 6
			return h.check(3*s, p(85, 84), Exhausted).naming(Counts{"in": p(85, 84)}).retry(time.Hour - 3*s)
		}},
		{"and charges a unit that it leaves out as reserved", WithinLimit, func(p pick) *story {
			h := budget().reserve(0, "1", 25, time.Minute).naming(Counts{"in": 30, "out": 10}).change(s, 100).priced(raised)
			return h.settle(2*s, "1", 0, Changed).naming(Counts{"out": 4}).check(3*s, p(84, 85), Allowed).naming(Counts{"in": p(84, 85)})
		}},
	})
}
