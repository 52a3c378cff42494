package history

import (
	"testing"
	"time"
)

// do adds an instant call of some other verb than a check.
func (h *story) do(at time.Duration, v Verb, units int64, answer Answer) *story {
	o := h.check(at, units, Allowed).last()
	o.Verb, o.Answer = v, answer
	return h
}

func (h *story) charge(at time.Duration, units int64) *story { return h.do(at, Charge, units, Allowed) }

func (h *story) reset(at time.Duration) *story { return h.do(at, Reset, 0, Changed) }

func (h *story) grant(at time.Duration, id string, units int64) *story {
	return h.do(at, Grant, units, Changed).id(id)
}

func (h *story) override(at time.Duration, o Override) *story {
	h.do(at, SetOverride, 0, Changed).last().Override = o
	return h
}

func (h *story) id(id string) *story             { h.last().ID = id; return h }
func (h *story) expires(at time.Duration) *story { h.last().Expires = at; return h }
func (h *story) ends(answer Answer) *story       { h.last().Answer = answer; return h }

// restore saves at one instant, and restores at another.
func (h *story) restore(saved, at time.Duration) *story {
	h.Restores = append(h.Restores, Restore{SaveCall: saved, SaveReturn: saved, Call: at, Return: at})
	return h
}

func quota() *story { return tell(FixedWindow, 10, hour) }

// shaky is a quota with a fault in its first second.
func shaky() *story { return quota().event(Fault, "", 0, s) }

func TestOverrides(t *testing.T) {
	double, block := Override{Count: 20, Period: hour}, Override{Block: true}
	verifyPairs(t, []pair{
		{"an override has its own count", WithinLimit, func(p pick) *story {
			return quota().check(0, 10, Allowed).override(s, double).check(2*s, p(10, 11), Allowed)
		}},
		{"until it expires", WithinLimit, func(p pick) *story {
			return quota().override(0, double).expires(2*s).check(at(p, 2*s-1, 2*s+1), 11, Allowed)
		}},
		{"or is deleted", WithinLimit, func(p pick) *story {
			return quota().override(0, double).do(s, DeleteOverride, 0, Changed).check(at(p, s+50*ms, s+150*ms), 11, Allowed)
		}},
		{"a deletion may have failed", WithinLimit, func(p pick) *story {
			return shaky().override(0, double).do(s, DeleteOverride, 0, answer(p, Failed, Changed)).check(20*s, 11, Allowed)
		}},
		{"a short one does not give the month again", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 10, Month).check(0, 10, Allowed).override(s, Override{Count: 1, Period: s}).expires(3*s).
				check(2*s, 1, Allowed).check(4*s, 1, answer(p, Exhausted, Allowed))
		}},
		{"its burst", WithinLimit, func(p pick) *story {
			return tell(TokenBucket, 10, hour).override(0, Override{Burst: 4}).check(s, p(4, 5), Allowed)
		}},
		{"its slots", WithinLimit, func(p pick) *story {
			return tell(Concurrency, 1, 0).override(0, Override{Burst: 3}).reserve(s, "1", p(3, 4), s)
		}},
		{"its billing day", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 1, Month).override(0, Override{StartsOn: 10}).check(s, 1, Allowed).check(at(p, 9*day, 9*day-1), 1, Allowed)
		}},
		{"its refill stops when it expires", WithinLimit, func(p pick) *story {
			return tell(TokenBucket, 10, hour).check(0, 10, Allowed).override(s, Override{Count: 1, Period: s, Burst: 10}).expires(4*s).check(9*s, p(3, 4), Allowed)
		}},
		{"it is back after a block", NothingLost, func(p pick) *story {
			return quota().override(0, double).override(s, block).expires(2*s).check(3*s, p(20, 10), Allowed).check(4*s, 1, Exhausted)
		}},
		{"and after a block is lifted", NothingLost, func(p pick) *story {
			h := quota().override(0, double).override(s, block).do(2*s, DeleteOverride, 0, Changed)
			h.last().Only = BlockLayer
			return h.check(3*s, p(20, 10), Allowed).check(4*s, 1, Exhausted)
		}},
		{"numbers that are set during a block do not lift it", StaysBlocked, func(p pick) *story {
			return quota().override(0, block).expires(3*s).override(s, double).check(at(p, 4*s, 2*s), 20, Allowed)
		}},
		{"only a subject with a block is told of one", NothingLost, func(p pick) *story {
			h := quota().check(0, 10, Allowed).override(s, block).expires(3*s).check(at(p, 2*s, 5*s), 1, Exhausted)
			h.last().Blocked = true
			return h
		}},
		{"a block", StaysBlocked, func(p pick) *story { return quota().override(0, block).check(at(p, 50*ms, 150*ms), 1, Allowed) }},
		{"that a node which is cut off may not know", StaysBlocked, func(p pick) *story {
			return shaky().event(Fault, "", 10*s, 11*s).override(at(p, 10*s, 9*s), block).check(11*s, 1, Allowed).leased("b")
		}},
		{"a block explains a denial until it expires", NothingLost, func(p pick) *story {
			return quota().override(0, block).expires(2*s).check(at(p, 2*s-1, 2*s+1), 1, TooLarge)
		}},
		{"a block may have been set though its call failed", NothingLost, func(p pick) *story {
			return shaky().override(0, block).ends(Failed).do(at(p, 2*s, 9*s), DeleteOverride, 0, Unchanged).check(20*s, 1, TooLarge)
		}},
		{"an override is in force once it is set", NothingLost, func(p pick) *story {
			return quota().check(0, 10, Allowed).override(s, double).check(at(p, s+50*ms, s+150*ms), 1, Exhausted)
		}},
		{"an operator's call fails only in a fault", ExactWhenWell, func(p pick) *story { return shaky().reset(at(p, s, 9*s)).ends(Failed) }},
	})
}

func (h *story) revoke(at time.Duration, id string) *story {
	return h.do(at, Revoke, 0, Changed).id(id)
}

func TestCredit(t *testing.T) {
	spent := func(a Algorithm, period time.Duration) *story {
		return tell(a, 10, period).check(0, 10, Allowed).grant(s, "g", 5)
	}
	verifyPairs(t, []pair{
		{"credit adds to the limit", WithinLimit, func(p pick) *story {
			return spent(FixedWindow, hour).check(2*s, 3, Allowed).check(3*s, p(2, 3), Allowed)
		}},
		{"once it is granted", WithinLimit, func(p pick) *story { return spent(FixedWindow, hour).check(at(p, s, s-1), 1, Allowed) }},
		{"a later window does not bring it back", WithinLimit, func(p pick) *story {
			return spent(FixedWindow, time.Minute).check(2*s, 3, Allowed).check(hour, p(12, 13), Allowed)
		}},
		{"nor does a refill", WithinLimit, func(p pick) *story {
			return spent(TokenBucket, time.Minute).check(s, 3, Allowed).check(hour, p(12, 13), Allowed)
		}},
		{"it is spent in debt too", WithinLimit, func(p pick) *story {
			return quota().charge(0, 50).grant(s, "g", 5).check(2*s, 3, Allowed).check(3*s, p(2, 3), Allowed)
		}},
		{"it expires", WithinLimit, func(p pick) *story {
			return quota().grant(0, "g", 5).expires(at(p, 3*hour, hour-1)).check(hour+s, 11, Allowed)
		}},
		{"it ends when it is revoked", WithinLimit, func(p pick) *story {
			return spent(FixedWindow, hour).revoke(2*s, name(p, "other", "g")).check(3*s, 1, Allowed)
		}},
		{"and a retry does not bring it back", WithinLimit, func(p pick) *story {
			return spent(FixedWindow, hour).revoke(2*s, "g").grant(3*s, name(p, "other", "g"), 5).ends(Unchanged).check(4*s, 1, Allowed)
		}},
		{"a revocation takes no other grant", NothingLost, func(p pick) *story {
			return spent(FixedWindow, hour).revoke(2*s, name(p, "g", "other")).check(3*s, 1, Exhausted)
		}},
		{"a hold that is given back spent none", WithinLimit, func(p pick) *story {
			return spent(FixedWindow, hour).reserve(2*s, "1", 5, 9*s).settle(3*s, "1", 0, Changed).check(4*s, p(5, 6), Allowed)
		}},
		{"a grant that is sent again adds nothing", WithinLimit, func(p pick) *story {
			return spent(FixedWindow, hour).grant(2*s, name(p, "other", "g"), 5).ends(Unchanged).check(3*s, 6, Allowed)
		}},
		{"and says so", CountsOnce, func(p pick) *story {
			return spent(FixedWindow, hour).grant(2*s, "g", 5).ends(answer(p, Unchanged, Changed))
		}},
		{"a lease has its share of credit", StaysSpent, func(p pick) *story {
			return spent(FixedWindow, hour).event(Fault, "", 10*s, 20*s).check(11*s, p(2, 3), Allowed).leased("b")
		}},
		{"credit is not lost", NothingLost, func(p pick) *story {
			return spent(FixedWindow, hour).check(2*s, 3, Allowed).check(3*s, p(3, 2), Exhausted)
		}},
		{"nor spent in the limit's place", NothingLost, func(p pick) *story {
			return quota().grant(0, "g", 5).check(s, 8, Allowed).check(2*s, p(8, 7), Exhausted)
		}},
		{"nor does it expire early", NothingLost, func(p pick) *story {
			return spent(FixedWindow, hour).expires(5*s).check(at(p, 5*s, 5*s-1), 1, Exhausted)
		}},
		{"a grant that failed may not be there", NothingLost, func(p pick) *story {
			return shaky().check(0, 10, Allowed).grant(s, "g", 5).ends(answer(p, Failed, Changed)).check(20*s, 1, Exhausted)
		}},
	})
}

func TestChargesAndRefunds(t *testing.T) {
	hurried := func() *story { return shaky().with(func(h *story) { h.Deadline = 500 * ms }) }
	refunded := func(a Algorithm) func(pick) *story {
		return func(p pick) *story {
			return tell(a, 10, hour).check(0, 10, Allowed).charge(s, -4).check(2*s, p(4, 5), Allowed)
		}
	}
	verifyPairs(t, []pair{
		{"a charge goes into debt", WithinLimit, func(p pick) *story {
			return tell(TokenBucket, 10, 10*s).charge(0, 30).check(at(p, 21*s, 20*s), 1, Allowed)
		}},
		{"but not for a subject that is blocked", WithinLimit, func(p pick) *story {
			return quota().override(0, Override{Block: true}).expires(2*s).charge(at(p, s, 3*s), 30).check(4*s, 1, Allowed)
		}},
		{"a refund to a fixed window", WithinLimit, refunded(FixedWindow)},
		{"to a sliding one", WithinLimit, refunded(SlidingWindow)},
		{"to a log", WithinLimit, refunded(SlidingLog)},
		{"to a token bucket", WithinLimit, refunded(TokenBucket)},
		{"it stops at full", WithinLimit, func(p pick) *story {
			return quota().check(0, 2, Allowed).charge(s, -9).check(2*s, p(10, 11), Allowed)
		}},
		{"one that failed may have counted", WithinLimit, func(p pick) *story {
			return shaky().check(0, 10, Allowed).charge(s, -4).ends(Failed).charge(2*s, -4).check(20*s, p(8, 9), Allowed)
		}},
		{"with an id it counts once", WithinLimit, func(p pick) *story {
			return shaky().check(0, 10, Allowed).charge(s, -4).id("r").ends(Failed).charge(2*s, -4).id("r").check(20*s, p(4, 5), Allowed)
		}},
		{"for five minutes", WithinLimit, func(p pick) *story {
			return quota().check(0, 10, Allowed).charge(s, -4).id("r").charge(at(p, 301*s, 300*s), -4).id("r").check(400*s, 8, Allowed)
		}},
		{"a reset gives the limit once", WithinLimit, func(p pick) *story {
			return quota().charge(0, 50).reset(s).check(2*s, 6, Allowed).check(3*s, p(4, 5), Allowed)
		}},
		{"and leaves holds alone", WithinLimit, func(p pick) *story {
			return quota().reserve(0, "1", 6, 9*s).reset(s).check(2*s, p(4, 5), Allowed)
		}},

		{"a charge explains a denial", NothingLost, func(p pick) *story { return quota().charge(0, 7).check(s, p(4, 3), Exhausted) }},
		{"once, with an id", NothingLost, func(p pick) *story {
			return shaky().charge(0, 4).id("c").ends(Failed).charge(s, 4).id(name(p, "other", "c")).check(20*s, 3, Exhausted)
		}},
		{"a refund is not lost", NothingLost, func(p pick) *story {
			return quota().check(0, 10, Allowed).charge(s, -4).check(2*s, p(5, 4), Exhausted)
		}},
		{"unless it failed", NothingLost, func(p pick) *story {
			return shaky().check(0, 10, Allowed).charge(s, -4).ends(answer(p, Failed, Allowed)).check(20*s, 1, Exhausted)
		}},
		{"nor is a reset", NothingLost, func(p pick) *story {
			return tell(TokenBucket, 10, hour).check(0, 10, Allowed).reset(s).check(at(p, s, s+1), 1, Exhausted)
		}},
		{"only an owner takes a charge with an id", FollowsPolicy, func(p pick) *story {
			return shaky().charge(s, 1).id(name(p, "", "c")).leased("b")
		}},
		{"or extends what an owner granted", FollowsPolicy, func(p pick) *story {
			h := shaky().reserve(0, "1", 1, 9*s)
			h.last().Degraded = p(1, 0) == 1
			return h.extend(s, "1", 9*s, Changed).leased("b")
		}},
		{"a charge with an id waits two seconds longer", AnswersInTime, func(p pick) *story {
			return hurried().charge(s, 1).id("c").until(s + at(p, 2500*ms, 2500*ms+1))
		}},
		{"and one without does not", AnswersInTime, func(p pick) *story {
			return hurried().charge(s, 1).id(name(p, "c", "")).until(s + 501*ms)
		}},
		{"what needs an owner may fail in a fault", AnswersInTime, func(p pick) *story {
			return hurried().charge(s, 1).id(name(p, "c", "")).ends(Failed)
		}},
	})
}

func TestRestores(t *testing.T) {
	restored := func() *story { return quota().restore(10*s, 20*s).check(0, 4, Allowed) }
	verifyPairs(t, []pair{
		{"what was saved stays used", WithinLimit, func(p pick) *story {
			return restored().check(18*s, 6, Allowed).check(30*s, p(6, 7), Allowed)
		}},
		{"the limit holds until the restore", WithinLimit, func(p pick) *story { return restored().check(18*s, p(6, 7), Allowed) }},
		{"a later reset is undone", WithinLimit, func(p pick) *story { return restored().reset(18*s).check(30*s, p(6, 7), Allowed) }},
		{"and a later override", WithinLimit, func(p pick) *story {
			return restored().override(at(p, 9*s, 18*s), Override{Count: 20, Period: hour}).check(30*s, 7, Allowed)
		}},
		{"a hold comes back", WithinLimit, func(p pick) *story {
			return restored().reserve(s, "1", 6, 60*s).settle(at(p, 9*s, 18*s), "1", 0, Changed).check(30*s, 1, Allowed)
		}},
		{"and settles again", SettlesOnce, func(p pick) *story {
			return restored().reserve(s, "1", 6, 60*s).settle(at(p, 18*s, 9*s), "1", 0, Changed).settle(30*s, "1", 0, Changed)
		}},
		{"a settle that it overtakes may be degraded", ExactWhenWell, func(p pick) *story {
			return restored().reserve(s, "1", 6, 60*s).settle(at(p, 20*s, 21*s), "1", 0, Changed).leased("b")
		}},
		{"and a refund may fail, but not a charge", ExactWhenWell, func(p pick) *story {
			return restored().charge(20*s, p(-1, 1)).ends(Failed)
		}},
		{"a second restore goes on from the first", WithinLimit, func(p pick) *story {
			return restored().restore(40*s, 50*s).check(18*s, 6, Allowed).check(30*s, 2, Allowed).check(48*s, 4, Allowed).check(60*s, p(4, 5), Allowed)
		}},
		{"later use is forgotten", NothingLost, func(p pick) *story {
			return restored().check(18*s, 6, Allowed).check(30*s, p(7, 6), Exhausted)
		}},
		{"unless the restore may have failed", NothingLost, func(p pick) *story {
			return restored().with(func(h *story) { h.Restores[0].Failed = p(1, 0) == 1 }).check(18*s, 6, Allowed).check(30*s, 1, Exhausted)
		}},
		{"a save may charge an owner that it cannot reach", NothingLost, func(p pick) *story {
			return restored().allowance(2).with(func(h *story) { h.Restores[0].Charged = p(1, 0) == 1 }).check(30*s, 5, Exhausted)
		}},
	})
}

func TestALimitWithoutItsHome(t *testing.T) {
	homeless := func() *story { return quota().spread().event(Homeless, "", 10*s, 20*s).check(0, 4, Allowed) }
	verifyPairs(t, []pair{
		{"each region counts by itself", WithinLimit, func(p pick) *story {
			return homeless().check(at(p, 15*s, 25*s), 6, Allowed).in("roma").check(at(p, 16*s, 26*s), 6, Allowed).in("milano")
		}},
		{"earlier use then counts once", NothingLost, func(p pick) *story { return homeless().check(30*s, p(7, 6), Exhausted) }},
	})
}
