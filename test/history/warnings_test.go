package history

import (
	"testing"
	"time"
)

// warning has 100 an hour, and warns at one threshold.
func warning(percent int64) *story {
	h := metered()
	h.Limits[0].Notify = []int64{percent}
	return h
}

// warned adds a warning of that threshold in the first hour.
func (h *story) warned(at time.Duration, id string, used int64) *story {
	h.Warnings = append(h.Warnings, Warning{
		ID: id, Limit: "l", Subject: "x", Percent: h.Limits[0].Notify[0], Used: used, Capacity: 100, End: time.Hour, At: at,
	})
	return h
}

func (h *story) lastWarning() *Warning { return &h.Warnings[len(h.Warnings)-1] }

func TestWarnings(t *testing.T) {
	passed := func() *story { return warning(80).check(0, 80, Allowed).warned(2*s, "1", 80) }
	verifyPairs(t, []pair{
		{"a repeat has the same ID", WarnsOnce, func(p pick) *story { return passed().warned(9*s, []string{"1", "2"}[p(0, 1)], 80) }},
		{"another window has another", WarnsOnce, func(p pick) *story {
			h := passed().check(time.Hour, 80, Allowed).warned(time.Hour+s, []string{"2", "1"}[p(0, 1)], 80)
			h.lastWarning().Start, h.lastWarning().End = time.Hour, 2*time.Hour
			return h
		}},
		{"a loss fires none", WarnsTruly, func(p pick) *story {
			return warning(80).allowance(50).loses().check(0, p(80, 79), Allowed).warned(15*s, "1", 80)
		}},
		{"nor does a hold", WarnsTruly, func(p pick) *story {
			return warning(80).reserve(0, "1", 90, 5*s).settle(s, "1", p(80, 79), Changed).warned(3*s, "1", 80)
		}},
		{"nor an unlimited variant", WarnsTruly, func(p pick) *story {
			h := warning(80).variant(Variant{Name: "staff", Unlimited: true}).check(0, 80, Allowed)
			return h.as([]string{"", "staff"}[p(0, 1)]).warned(s, "1", 80)
		}},
		{"it comes after the use", WarnsTruly, func(p pick) *story { return warning(80).check(at(p, s, s+1), 80, Allowed).warned(s, "1", 80) }},
		{"its threshold is reached", WarnsTruly, func(p pick) *story { return warning(80).check(0, 80, Allowed).warned(s, "1", p(80, 79)) }},
		{"a denial is 100% from 90%", WarnsTruly, func(p pick) *story {
			return warning(100).check(0, p(90, 89), Allowed).check(s, 20, Exhausted).warned(2*s, "1", p(90, 89))
		}},
		{"its capacity is the one in force", WarnsTruly, func(p pick) *story {
			return passed().schedule(Scaling{From: 22 * time.Hour, Until: 6 * time.Hour, Percent: p(100, 200)})
		}},
		{"a restore brings back the override that it was under", WarnsTruly, func(p pick) *story {
			h := warning(80).override(0, Override{Count: 100, Period: day}).do(5*s, DeleteOverride, 0, Changed)
			h.restore(at(p, 4*s, 8*s), 10*s).check(20*s, 80, Allowed).warned(22*s, "1", 80).lastWarning().End = day
			return h
		}},
		{"one is sent", WarnsAtLeast, func(p pick) *story { return warning(80).check(0, p(79, 80), Allowed).billed(p(79, 80)) }},
		{"unless a crash may have lost the use", WarnsAtLeast, func(p pick) *story {
			return warning(80).allowance(5).loses().check(9*s, p(84, 85), Allowed).billed(p(84, 85))
		}},
		{"or a refund came first", WarnsAtLeast, func(p pick) *story {
			return warning(80).check(0, 50, Allowed).charge(s, -10).check(2*s, p(39, 40), Allowed).billed(p(79, 80))
		}},
	})
}
