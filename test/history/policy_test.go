package history

import (
	"testing"
	"time"
)

const hour = time.Hour

func (h *story) rule() *Rule { return &h.Limits[0].Rules[len(h.Limits[0].Rules)-1] }

func (h *story) variant(v Variant) *story {
	h.rule().Lists = &Lists{append(h.rule().Variants(), v), h.rule().Schedule()}
	return h
}

func (h *story) schedule(entries ...Scaling) *story {
	h.rule().Lists = &Lists{h.rule().Variants(), entries}
	return h
}

// revise replaces the rule with r, at some time in the next 100 ms.
func (h *story) revise(at time.Duration, r Rule) *story {
	*h.change(at, 0).rule() = r
	h.rule().From = at
	return h
}

// as makes the last call one of a variant.
func (h *story) as(variant string) *story { h.last().Draws[0].Variant = variant; return h }

func TestVariants(t *testing.T) {
	exports := func(a Algorithm) *story {
		return tell(a, 3, hour).variant(Variant{Name: "export", Count: 1, Period: s})
	}
	erased := func(a Algorithm) func(pick) *story {
		return func(p pick) *story {
			return exports(a).check(0, 3, Allowed).check(0, 1, Exhausted).as("export").check(6*s, 1, answer(p, Exhausted, Allowed))
		}
	}
	vip := func(a Algorithm) *story { return tell(a, 10, 10*s).variant(Variant{Name: "vip", Count: 100}) }
	billed := func(day int) *story {
		return tell(FixedWindow, 5, Month).variant(Variant{Name: "late", Count: 5, StartsOn: day})
	}
	verifyPairs(t, []pair{
		{"another period erases no fixed window", WithinLimit, erased(FixedWindow)},
		{"nor a sliding one", WithinLimit, erased(SlidingWindow)},
		{"nor a log", WithinLimit, erased(SlidingLog)},
		{"each period has its own bound", WithinLimit, func(p pick) *story {
			return exports(FixedWindow).check(0, 3, Allowed).check(5*s, 1, Allowed).as("export").check(at(p, 6*s, 6*s-1), 1, Allowed).as("export")
		}},
		{"one period is one count", WithinLimit, func(p pick) *story {
			return vip(FixedWindow).check(0, 8, Allowed).as("vip").check(s, p(2, 3), Allowed)
		}},
		{"a larger variant may have been decided last", WithinLimit, func(p pick) *story {
			return vip(FixedWindow).check(0, 50, Allowed).as("vip").until(2*ms).check(at(p, ms, 3*ms), 5, Allowed).until(4 * ms)
		}},
		{"a cost multiplies", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 10, hour).variant(Variant{Name: "dear", Count: 10, Cost: 3}).check(0, p(3, 4), Allowed).as("dear")
		}},
		{"and what a settle used", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 10, hour).variant(Variant{Name: "dear", Count: 10, Cost: 3}).
				reserve(0, "1", 1, 9*s).as("dear").settle(s, "1", 3, Changed).check(2*s, p(1, 2), Allowed)
		}},
		{"a billing day", WithinLimit, func(p pick) *story {
			return billed(15).check(20*day, 5, Allowed).as("late").check(at(p, 45*day, 45*day-1), 1, Allowed).as("late")
		}},
		{"that February lacks", WithinLimit, func(p pick) *story {
			return billed(31).check(40*day, 5, Allowed).as("late").check(at(p, 58*day, 58*day-1), 1, Allowed).as("late")
		}},
		{"an unlimited variant is not counted", WithinLimit, func(p pick) *story {
			return vip(FixedWindow).variant(Variant{Name: "staff", Unlimited: true}).check(0, 50, Allowed).as(name(p, "staff", "vip")).check(s, 1, Allowed)
		}},
		{"a bucket refills at the rate that it last met", WithinLimit, func(p pick) *story {
			return vip(TokenBucket).check(0, 10, Allowed).check(ms, 0, Allowed).as(name(p, "vip", "")).check(s+ms, 10, Allowed)
		}},
		{"a denied check moves it too", WithinLimit, func(p pick) *story {
			return vip(TokenBucket).check(0, 10, Allowed).as("vip").check(ms, 1, Exhausted).check(s, p(1, 2), Allowed)
		}},
		{"unless a crash may have forgotten that", WithinLimit, func(p pick) *story {
			return vip(TokenBucket).event(Crash, "b", at(p, 50*ms, 3*s), 0).check(0, 10, Allowed).as("vip").check(ms, 1, Exhausted).check(2*s, 5, Allowed)
		}},
		{"what is above the new burst drains at the old rate", WithinLimit, func(p pick) *story {
			return vip(TokenBucket).check(0, 100, Allowed).as("vip").check(ms, 1, Exhausted).check(at(p, 10*s, 10*s-ms), 1, Allowed)
		}},
		{"but debt does not", WithinLimit, func(p pick) *story {
			return vip(TokenBucket).charge(0, 120).as("vip").check(ms, 1, Exhausted).check(at(p, 30*s, 29*s), 1, Allowed)
		}},
		{"a lease has its share of the variant", WithinLease, func(p pick) *story {
			return vip(FixedWindow).event(Fault, "", 10*s, 20*s).check(11*s, 30, Allowed).as(name(p, "vip", "")).leased("b")
		}},
		{"nor does a reservation hold anything under it", SettlesOnce, func(p pick) *story {
			return vip(FixedWindow).variant(Variant{Name: "staff", Unlimited: true}).reserve(0, "1", 1, 9*s).as(name(p, "staff", "vip")).settle(s, "1", 1, Unchanged)
		}},
		{"an unlimited variant needs no owner", FollowsPolicy, func(p pick) *story {
			return vip(FixedWindow).row(Deny).variant(Variant{Name: "staff", Unlimited: true}).event(Fault, "", 0, 2*s).
				check(s, 1, Allowed).as(name(p, "staff", "vip")).leased("b")
		}},

		{"a denial goes by its own variant", NothingLost, func(p pick) *story {
			return vip(FixedWindow).check(0, 10, Allowed).check(s, 1, Exhausted).as(name(p, "", "vip"))
		}},
		{"and its cost", NothingLost, func(p pick) *story {
			return tell(FixedWindow, 10, hour).variant(Variant{Name: "dear", Count: 10, Cost: 3}).check(0, p(4, 3), TooLarge).as("dear")
		}},
		{"an unlimited variant denies nothing", NothingLost, func(p pick) *story {
			return vip(FixedWindow).variant(Variant{Name: "staff", Unlimited: true}).check(0, 10, Allowed).check(s, 1, Exhausted).as(name(p, "", "staff"))
		}},
		{"units of any rule count in every period", NothingLost, func(p pick) *story {
			return exports(FixedWindow).check(0, 2, Allowed).check(5*s, 1, Allowed).as("export").check(9*s, p(1, 0), Exhausted)
		}},
		{"old use is carried into one window of a new period", NothingLost, func(p pick) *story {
			return exports(FixedWindow).check(0, 3, Allowed).check(5*s+ms, 1, Exhausted).as("export").check(at(p, 5900*ms, 6100*ms), 1, Exhausted).as("export")
		}},
		{"but not once it has run out", NothingLost, func(p pick) *story {
			return exports(FixedWindow).check(0, 3, Allowed).check(at(p, hour-s, hour+s), 1, Exhausted).as("export")
		}},
		{"and on from there", NothingLost, func(p pick) *story {
			return exports(FixedWindow).variant(Variant{Name: "slow", Count: 3, Period: 7 * hour}).check(0, 3, Allowed).
				check(hour-s, 1, Exhausted).as("slow").check(at(p, 2*hour, 9*hour), 1, Exhausted)
		}},
		{"a log's entries keep their times", NothingLost, func(p pick) *story {
			return exports(SlidingLog).check(0, 3, Allowed).check(at(p, s-1, s), 1, Exhausted).as("export")
		}},
		{"until it has met more than four periods", NothingLost, func(p pick) *story {
			h := exports(SlidingLog).check(0, 3, Allowed)
			for i := range p(3, 2) {
				v := Variant{Name: string(rune('a' + i)), Count: 9, Period: time.Duration(2+i) * s}
				h.variant(v).check(time.Duration(1+i)*s, 0, Allowed).as(v.Name)
			}
			return h.check(9*s, 1, Exhausted).as("export")
		}},
		{"a slow variant's refill explains a denial", NothingLost, func(p pick) *story {
			return vip(TokenBucket).check(0, 10, Allowed).as(name(p, "", "vip")).check(s, 2, Exhausted)
		}},
	})
}

func TestChangesOfPolicy(t *testing.T) {
	night := Scaling{From: 23 * hour, Until: hour, Percent: 50}
	verifyPairs(t, []pair{
		{"a rollback finds the month as it was", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 10, Month).revise(s, Rule{Count: 10, Period: s}).revise(3*s, Rule{Count: 10}).
				check(0, 8, Allowed).check(2*s, 10, Allowed).check(4*s, p(2, 3), Allowed)
		}},
		{"a new base rate leaves a variant's billing day alone", WithinLimit, func(p pick) *story {
			late := []Variant{{Name: "late", Count: 5, StartsOn: 15}}
			return tell(FixedWindow, 5, Month).variant(late[0]).revise(21*day, Rule{Count: 9, Lists: &Lists{Variants: late}}).
				check(20*day, 5, Allowed).as("late").check(32*day, 1, answer(p, Exhausted, Allowed)).as("late")
		}},
		{"a variant that is gone gets the limit's own rule", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 5, hour).variant(Variant{Name: "vip", Count: 50}).change(s, 5).check(at(p, s, 2*s), 6, Allowed).as("vip")
		}},
		{"a smaller rate drains what was lawful at the old one", WithinLimit, func(p pick) *story {
			return tell(TokenBucket, 100, 10*s).change(s, 10).check(0, 100, Allowed).check(at(p, 10*s, 10*s-ms), 1, Allowed)
		}},
		{"a draw may have the cost of one revision and the count of the next", NothingLost, func(p pick) *story {
			return tell(FixedWindow, 10, hour).with(func(h *story) { h.rule().Cost = 3 }).change(s, 8).check(at(p, s, 2*s), 3, TooLarge)
		}},
		{"a new period starts from the old one's count at the change", NothingLost, func(p pick) *story {
			return tell(FixedWindow, 10, hour).revise(5*s, Rule{Count: 10, Period: 2 * s}).check(0, 10, Allowed).check(at(p, 5900*ms, 6*s), 1, Exhausted)
		}},

		{"a schedule scales a window", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 11, s).schedule(night).check(hour-s, p(5, 6), Allowed)
		}},
		{"for its hours", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 11, s).schedule(night).check(at(p, 3*day-hour-1, 3*day-hour+1), 11, Allowed)
		}},
		{"the first entry wins", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 10, s).schedule(night, Scaling{From: 0, Until: 2 * hour, Percent: 200}).check(at(p, hour+s, hour-s), 20, Allowed)
		}},
		{"it scales a refill, and not the burst", WithinLimit, func(p pick) *story {
			return tell(TokenBucket, 10, 10*s).schedule(night).check(hour-4*s, 10, Allowed).check(hour+s, p(3, 4), Allowed)
		}},
		{"it explains a denial while it lasts", NothingLost, func(p pick) *story {
			return tell(FixedWindow, 10, day).schedule(night).check(0, 5, Allowed).check(at(p, hour-1, hour+1), 1, Exhausted)
		}},
	})
}

func TestClocksThatStepBack(t *testing.T) {
	stepped := func(by time.Duration) *story {
		return tell(TokenBucket, 10, 10*s).with(func(h *story) { h.StepsBack = []StepBack{{From: 10 * s, Until: 110 * s, By: by}} })
	}
	verifyPairs(t, []pair{
		// Each end of the refill may be off by the lag, and by 1% of the 100 s.
		{"time goes on", NothingLost, func(p pick) *story {
			return stepped(48*hour).check(20*s, 10, Allowed).check(at(p, 23100*ms, 23300*ms), 1, Exhausted)
		}},
		{"and loses no more than the step", NothingLost, func(p pick) *story {
			return stepped(at(p, s, 100*ms)).check(20*s, 10, Allowed).check(22*s, 1, Exhausted)
		}},
		{"it may stand still while nodes are down", NothingLost, func(p pick) *story {
			return stepped(48*hour).event(Crash, "a", at(p, 21*s, 200*s), 0).check(20*s, 10, Allowed).check(28*s, 1, Exhausted)
		}},
		{"no window opens twice", WithinLimit, func(p pick) *story {
			h := stepped(48 * hour)
			h.Limits[0].Algorithm, h.Limits[0].Period = FixedWindow, hour
			return h.check(5*s, 10, Allowed).check(20*s, 1, answer(p, Exhausted, Allowed))
		}},
		{"an expiry that is given at the step may be off by it", NothingLost, func(p pick) *story {
			return stepped(48*hour).override(at(p, 10*s, 17*s), Override{Block: true}).expires(20*s).check(30*s, 1, TooLarge)
		}},
		{"only the step itself is a fault", ExactWhenWell, func(p pick) *story {
			return stepped(48*hour).check(at(p, 15*s, 16*s), 1, Allowed).leased("b")
		}},
	})
}
