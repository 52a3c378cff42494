package history

import (
	"testing"
	"time"
)

// metered has 100 an hour, and keeps usage.
func metered() *story {
	h := tell(FixedWindow, 100, time.Hour)
	h.Limits[0].Usage = true
	return h
}

// export adds one with a row for each day from the first.
func (h *story) export(at time.Duration, days ...Columns) *story {
	e := Export{Limit: "l", Call: at, Return: at}
	for i, c := range days {
		end := time.Duration(i+1) * day
		e.Rows = append(e.Rows, Row{Subject: "x", Start: end - day, End: end, Columns: c, Final: end+finalAfter <= at})
	}
	h.Exports = append(h.Exports, e)
	return h
}

// billed adds an export, once all of a short story is on the bill.
func (h *story) billed(used int64) *story { return h.export(time.Minute, Columns{Used: used}) }

// loses has node b crash at 10 s.
func (h *story) loses() *story { return h.event(Crash, "b", 10*s, 0).event(Loss, "b", 12*s, 0) }

func TestABillErrsOnlyTowardTheCustomer(t *testing.T) {
	seven := func() *story { return metered().check(0, 7, Allowed) }
	verifyPairs(t, []pair{
		{"what was admitted", NeverOverbilled, func(p pick) *story { return seven().billed(p(7, 8)) }},
		{"a loss is no use", NeverOverbilled, func(p pick) *story { return seven().allowance(50).loses().billed(p(7, 8)) }},
		{"nor is a denial", NeverOverbilled, func(p pick) *story {
			return seven().check(s, 99, Exhausted).export(time.Minute, Columns{Used: p(7, 8), Denied: 1})
		}},
		{"a subject that made no call", NeverOverbilled, func(p pick) *story { return metered().billed(p(0, 1)) }},
		{"a refund comes off", NeverOverbilled, func(p pick) *story { return seven().charge(s, -3).billed(p(4, 5)) }},
		{"a charge with an id counts once", NeverOverbilled, func(p pick) *story {
			return metered().charge(0, 3).id("1").charge(s, 3).id("1").billed(p(3, 4))
		}},
		{"a settlement replaces its hold", NeverOverbilled, func(p pick) *story {
			return metered().reserve(0, "1", 30, 5*s).settle(s, "1", 4, Changed).billed(p(4, 5))
		}},
		{"a hold that ran out", NeverOverbilled, func(p pick) *story {
			return metered().reserve(0, "1", 30, s).settle(2*s, "1", 4, Unchanged).export(time.Minute, Columns{Used: p(0, 1), Unconfirmed: 30})
		}},
		{"a block that was not returned", NeverOverbilled, func(p pick) *story {
			h := seven().allowance(50).loses().with(func(h *story) { h.Limits[0].Blocks = true })
			return h.export(time.Minute, Columns{Used: p(7, 8), Unconfirmed: 50})
		}},
		{"a call without an answer may have been admitted", NeverOverbilled, func(p pick) *story {
			return metered().loses().check(10*s, 5, Failed).billed(p(5, 6))
		}},
		{"a check in flight counts once", NeverOverbilled, func(p pick) *story {
			return metered().loses().check(10*s, 5, Allowed).until(11 * s).leased("a").billed(p(5, 6))
		}},
		{"unless its node crashes before it can say so", NeverOverbilled, func(p pick) *story {
			return metered().loses().check(10*s, 5, Allowed).until(11*s).leased("a").event(Crash, "a", 12*s, 0).billed(p(10, 11))
		}},
		{"use is not billed a day early", NeverOverbilled, func(p pick) *story {
			return seven().check(day+s, 2, Allowed).export(day+time.Minute, Columns{Used: p(7, 8)}, Columns{Used: p(2, 1)})
		}},
		{"a restore takes use back", NeverOverbilled, func(p pick) *story {
			return seven().check(10*s, 2, Allowed).restore(s, 20*s).billed(p(7, 8))
		}},
	})
}

func TestABillLacksOnlyWhatAFaultExplains(t *testing.T) {
	// Ten units in each of the five seconds before the crash.
	steady := func(allowance int64) *story {
		h := metered().allowance(allowance).loses()
		for at := 5 * s; at < 10*s; at += s {
			h.check(at+ms, 10, Allowed)
		}
		return h
	}
	verifyPairs(t, []pair{
		{"exact without a fault", BilledInFull, func(p pick) *story { return metered().allowance(50).check(0, 7, Allowed).billed(p(7, 6)) }},
		{"and through a restart and a resize", BilledInFull, func(p pick) *story {
			return metered().allowance(50).check(0, 7, Allowed).event(Stop, "a", ms, s).event(Join, "d", s, 2*s).billed(p(7, 6))
		}},
		{"use shows within two seconds", BilledInFull, func(p pick) *story { return metered().check(0, 7, Allowed).export(at(p, 2*s, 3*s)) }},
		{"a crash loses one allowance", BilledInFull, func(p pick) *story { return steady(5).billed(p(45, 44)) }},
		{"or two seconds", BilledInFull, func(p pick) *story { return steady(50).billed(p(30, 29)) }},
		{"and nothing at an allowance of zero", BilledInFull, func(p pick) *story { return steady(0).billed(p(50, 49)) }},
		{"a lease's use is lost only with its node", BilledInFull, func(p pick) *story {
			return metered().loses().check(11*s, 5, Allowed).leased("a").event(Crash, []string{"a", "c"}[p(0, 1)], 12*s, 0).billed(0)
		}},
		{"a check in flight may be lost", BilledInFull, func(p pick) *story {
			return metered().loses().check(0, 7, Allowed).check(10*s, 5, Allowed).until(11 * s).leased("a").billed(p(7, 6))
		}},
		{"a settlement through the log counts", BilledInFull, func(p pick) *story {
			return metered().loses().reserve(9*s, "1", 30, 5*s).settle(11*s, "1", 4, Changed).leased("a").billed(p(4, 3))
		}},
		{"an unlimited variant counts", BilledInFull, func(p pick) *story {
			return metered().variant(Variant{Name: "staff", Unlimited: true}).check(0, 500, Allowed).as("staff").billed(p(500, 499))
		}},
		{"a reset changes nothing", BilledInFull, func(p pick) *story { return metered().check(0, 7, Allowed).reset(s).billed(p(7, 6)) }},
		{"the checks of a lost block are unconfirmed", BilledInFull, func(p pick) *story {
			h := metered().loses().check(9*s, 7, Allowed).with(func(h *story) { h.Limits[0].Blocks = true })
			return h.export(time.Minute, Columns{Unconfirmed: p(7, 6)})
		}},
	})
}

func TestABillAfterAChangeOfHome(t *testing.T) {
	// The reservation is granted in roma, and the policy of 5 s names a home.
	reserved := func(home string, ttl time.Duration) *story {
		h := metered().spread()
		h.rule().Home = "roma"
		return h.reserve(0, "1", 30, ttl).revise(5*s, Rule{Count: 100, Home: home})
	}
	settled := func(home string, split time.Duration) *story {
		h := reserved(home, 40*s).event(Divide, "", split, split+2*s)
		return h.settle(11*s, "1", 4, Changed).export(time.Minute, Columns{Unconfirmed: 30})
	}
	verifyPairs(t, []pair{
		{"may lack a settlement only if the old home was out of reach", BilledInFull, func(p pick) *story {
			h := settled("milano", at(p, 10*s, 20*s))
			h.Exports[0].Rows[0].Unconfirmed = p(30, 0)
			return h
		}},
		{"and only if the home changed", BilledInFull, func(p pick) *story {
			h := settled([]string{"milano", "roma"}[p(0, 1)], 10*s)
			h.Exports[0].Rows[0].Unconfirmed = p(30, 0)
			return h
		}},
		{"a hold runs out by the last extension that the old home heard of", ColumnsAddUp, func(p pick) *story {
			h := reserved("milano", 40*s).event(Divide, "", at(p, 10*s, 20*s), 22*s)
			return h.extend(11*s, "1", time.Hour, Changed).export(time.Minute, Columns{Unconfirmed: 30})
		}},
	})
}

func TestABillsOtherColumns(t *testing.T) {
	denied := func(n int64) *story {
		return metered().check(0, 100, Allowed).check(s, 1, Exhausted).check(s, 5, Exhausted).export(time.Minute, Columns{Used: 100, Denied: n})
	}
	credit := func(n int64) *story {
		return metered().grant(0, "g", 10).check(s, 104, Allowed).export(time.Minute, Columns{Used: 104, FromCredit: n})
	}
	expired := func(n int64) *story {
		return metered().reserve(0, "1", 30, s).export(time.Minute, Columns{Unconfirmed: n})
	}
	verifyPairs(t, []pair{
		{"no more denials than answers", ColumnsAddUp, func(p pick) *story { return denied(p(2, 3)) }},
		{"and no fewer", ColumnsAddUp, func(p pick) *story { return denied(p(2, 1)) }},
		{"no more credit than was granted", ColumnsAddUp, func(p pick) *story { return credit(p(10, 11)) }},
		{"no less than went past the limit", ColumnsAddUp, func(p pick) *story { return credit(p(4, 3)) }},
		{"no more unconfirmed than was held", ColumnsAddUp, func(p pick) *story { return expired(p(30, 31)) }},
		{"and no less", ColumnsAddUp, func(p pick) *story { return expired(p(30, 29)) }},
	})
}

func TestAFinalRow(t *testing.T) {
	marked := func(at time.Duration, final bool) *story {
		h := metered().check(0, 7, Allowed).export(at, Columns{Used: 7})
		h.Exports[0].Rows[0].Final = final
		return h
	}
	verifyPairs(t, []pair{
		{"takes no late report", StaysFinal, func(p pick) *story {
			h := metered().event(Fault, "", s, day+time.Hour).check(0, 7, Allowed).check(2*s, 2, Allowed).leased("c")
			return h.export(day+10*time.Minute, Columns{Used: 7}).export(day+2*time.Hour, Columns{Used: p(7, 9)}, Columns{Used: p(2, 0)})
		}},
		{"has ended", StaysFinal, func(p pick) *story { return marked(at(p, day, day-1), true) }},
		{"says so in time", StaysFinal, func(p pick) *story { return marked(day+at(p, finalAfter, finalAfter+6*s), false) }},
	})
}
