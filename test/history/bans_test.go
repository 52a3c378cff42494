package history

import (
	"slices"
	"testing"
	"time"
)

// banning tells of a limit of 2/s whose bans last 10 s, and then 20 s.
func banning() *story {
	h := tell(SlidingLog, 2, s)
	h.Limits[0].Ban = &Ban{For: 10 * s, Factor: 2, Max: 20 * s, Forget: time.Minute}
	return h
}

func (h *story) banned(at time.Duration) *story {
	h.check(at, 1, Banned).last().Draws[0].Banned = true
	return h
}

func (h *story) offends(at time.Duration) *story { return h.check(at, 2, Allowed).banned(at + ms) }

func (h *story) lifted(at time.Duration, answer Answer) *story {
	h.Ops = append(h.Ops, Op{Verb: Lift, Node: "a", Call: at, Return: at, Answer: answer, Draws: []Draw{{Limit: "l", Subject: "x"}}})
	return h
}

func TestBans(t *testing.T) {
	lost := func() *story { return banning().allowance(1).event(Crash, "b", 0, 0).event(Loss, "b", 0, 0) }
	cutOff := func() *story { return banning().row(Allow).offends(0).event(Fault, "a", 2*s, 20*s) }
	for name, c := range map[string]struct {
		story  *story
		breaks Promise
	}{
		"a ban that is served":       {banning().offends(0).banned(9*s).check(11*s, 1, Allowed), ""},
		"one that ends early":        {banning().offends(0).check(9*s, 1, Allowed), StaysBanned},
		"one that is lifted":         {banning().offends(0).lifted(2*s, Changed).check(3*s, 1, Allowed), ""},
		"a lift that did nothing":    {banning().offends(0).lifted(2*s, Unchanged).check(3*s, 1, Allowed), StaysBanned},
		"one that outlasts a lift":   {banning().offends(0).lifted(2*s, Changed).banned(3 * s), BansAreEarned},
		"a second that is too short": {banning().offends(0).offends(11*s).check(22*s, 1, Allowed), StaysBanned},
		"a first one again":          {banning().offends(0).offends(80*s).check(91*s, 1, Allowed), ""},
		"one that checks lengthen":   {banning().offends(0).banned(9 * s).banned(18 * s).banned(27 * s), BansAreEarned},
		"one without a cause":        {banning().check(0, 1, Allowed).banned(ms), BansAreEarned},
		"a denial for a loss":        {lost().check(s, 1, Allowed).check(s+ms, 1, Exhausted), ""},
		"a ban for a loss":           {lost().check(s, 1, Allowed).banned(s + ms), BansAreEarned},
		"a cut-off node keeps it":    {cutOff().banned(5 * s).leased("a"), ""},
		"a cut-off node ignores it":  {cutOff().check(5*s, 1, Allowed).leased("a").with(func(h *story) { h.check(-s, 0, Allowed) }), StaysBanned},
	} {
		violations, err := c.story.Verify()
		found := slices.ContainsFunc(violations, func(v Violation) bool { return v.Promise == c.breaks })
		if err != nil || c.breaks == "" && len(violations) > 0 || c.breaks != "" && !found {
			t.Errorf("%s: got %v, %v; want %q broken", name, violations, err, c.breaks)
		}
	}
}
