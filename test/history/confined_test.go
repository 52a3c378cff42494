package history

import (
	"slices"
	"testing"
	"time"
)

// beside adds a second limit, "m", which is like the first.
func (h *story) beside() *story {
	m := h.Limits[0]
	m.Name = "m"
	h.Limits = append(h.Limits, m)
	return h
}

// confined says that the last call also met "m", which is outside its patterns.
func (h *story) confined() *story {
	o := h.last()
	o.Outside = []Draw{{Limit: "m", Subject: "x", Units: o.Draws[0].Units}}
	return h
}

// other adds a check of "m" that is not confined.
func (h *story) other(at time.Duration, cost int64, answer Answer) *story {
	h.check(at, cost, answer).last().Draws[0].Limit = "m"
	return h
}

func TestConfinedCalls(t *testing.T) {
	two := func() *story { return tell(FixedWindow, 10, time.Hour).beside() }
	verifyPairs(t, []pair{
		{"its own limit holds, though the other is used up", WithinLimit, func(p pick) *story {
			return two().other(0, 10, Allowed).check(s, 4, Allowed).confined().check(2*s, p(6, 7), Allowed).confined()
		}},
		{"its own limit denies it only for a cause", NothingLost, func(p pick) *story {
			return two().check(0, 4, Allowed).confined().check(s, p(7, 6), Exhausted).confined()
		}},
		{"the other does not deny it", StaysConfined, func(p pick) *story {
			h := two().other(0, 10, Allowed).check(s, 1, Allowed).confined()
			h.last().Answer, h.last().Outside[0].Denied = answer(p, Allowed, Exhausted), p(0, 1) == 1
			return h
		}},
		{"the other is not shown", StaysConfined, func(p pick) *story {
			h := two().check(0, 1, Allowed).confined()
			h.last().Outside[0].Shown = p(0, 1) == 1
			return h
		}},
		{"a check takes nothing of the other", NothingLost, func(p pick) *story {
			return two().check(0, 4, Allowed).confined().other(s, 10, answer(p, Allowed, Exhausted))
		}},
		{"a reservation holds nothing of the other", NothingLost, func(p pick) *story {
			return two().reserve(0, "1", 4, time.Minute).confined().other(s, 10, answer(p, Allowed, Exhausted))
		}},
		{"a charge takes nothing of the other", NothingLost, func(p pick) *story {
			h := two().check(0, 4, Allowed).confined()
			h.last().Verb = Charge
			return h.other(s, 10, answer(p, Allowed, Exhausted))
		}},
		{"a refund gives the other nothing", WithinLimit, func(p pick) *story {
			h := two().other(0, 10, Allowed).check(s, -4, Allowed).confined()
			h.last().Verb = Charge
			return h.other(2*s, 1, answer(p, Exhausted, Allowed))
		}},
	})
}

func TestALimitIsNotBothWithinAndOutside(t *testing.T) {
	h := tell(FixedWindow, 10, time.Hour).check(0, 1, Allowed)
	h.last().Outside = slices.Clone(h.last().Draws)
	if _, err := h.Verify(); err == nil {
		t.Error("the history was accepted")
	}
}
