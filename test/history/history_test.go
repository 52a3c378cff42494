package history

import (
	"go/build"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	ms = time.Millisecond
	s  = time.Second
)

// story builds a history of one limit, "l", on three members. It starts on a
// whole minute.
type story struct{ History }

func tell(a Algorithm, count int64, period time.Duration) *story {
	return &story{History{
		Start:   time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC),
		Limits:  []Limit{{Name: "l", Algorithm: a, OnPartition: Lease, Period: period, HasUnit: true, Rules: []Rule{{Count: count}}}},
		Members: 3, Recovery: 5 * s, Lag: 100 * ms, Transit: ms, Prompt: 10 * ms,
	}}
}

func (h *story) with(change func(*story)) *story { change(h); return h }

func (h *story) row(row OnPartition) *story { h.Limits[0].OnPartition = row; return h }

func (h *story) allowance(n int64) *story { h.Limits[0].Rules[0].Allowance = n; return h }

// change replaces the rule, at some time in the next 100 ms.
func (h *story) change(at time.Duration, count int64) *story {
	l := &h.Limits[0]
	l.Rules[len(l.Rules)-1].Until = at + 100*ms
	l.Rules = append(l.Rules, Rule{From: at, Count: count})
	return h
}

func (h *story) event(kind EventKind, node string, from, until time.Duration) *story {
	h.Events = append(h.Events, Event{kind, node, from, until})
	return h
}

// check adds an instant check on node a. The methods after it amend that call.
func (h *story) check(at time.Duration, cost int64, answer Answer) *story {
	denied := answer != Allowed && answer != Failed
	h.Ops = append(h.Ops, Op{Node: "a", Call: at, Return: at, Answer: answer, Draws: []Draw{{Limit: "l", Subject: "x", Units: cost, Denied: denied}}})
	return h
}

func (h *story) last() *Op { return &h.Ops[len(h.Ops)-1] }

func (h *story) on(node string) *story           { h.last().Node = node; return h }
func (h *story) leased(node string) *story       { h.last().Degraded = true; return h.on(node) }
func (h *story) until(at time.Duration) *story   { h.last().Return = at; return h }
func (h *story) retry(wait time.Duration) *story { h.last().RetryAfter = wait; return h }
func (h *story) delay(wait time.Duration) *story { h.last().Delay = wait; return h }

// also makes the last call draw on another owner, which denies it if anyone did.
func (h *story) also() *story {
	o := h.last()
	o.Draws = append(o.Draws, Draw{Limit: "l", Subject: "other"})
	if o.Draws[0].Denied {
		o.Draws[0].Denied, o.Draws[1] = false, Draw{Limit: "l", Subject: "other", Units: 1000, Denied: true}
	}
	return h
}

func (h *story) reserve(at time.Duration, id string, cost int64, ttl time.Duration) *story {
	o := h.check(at, cost, Allowed).last()
	o.Verb, o.Reservation, o.TTL = Reserve, id, ttl
	return h
}

func (h *story) settle(at time.Duration, id string, used int64, answer Answer) *story {
	h.Ops = append(h.Ops, Op{Verb: Settle, Node: "a", Call: at, Return: at, Reservation: id, Answer: answer, Draws: []Draw{{Limit: "l", Units: used}}})
	return h
}

func (h *story) extend(at time.Duration, id string, ttl time.Duration, answer Answer) *story {
	h.Ops = append(h.Ops, Op{Verb: Extend, Node: "a", Call: at, Return: at, Reservation: id, TTL: ttl, Answer: answer})
	return h
}

func TestVerify(t *testing.T) {
	token := func() *story { return tell(TokenBucket, 10, 10*s) }
	hourly := func(a Algorithm) *story { return tell(a, 10, time.Hour) }
	minutely := func(a Algorithm) *story { return tell(a, 100, time.Minute) }
	split := func(a Algorithm) *story { return hourly(a).event(Fault, "", 10*s, 20*s) }
	slots := func() *story { return tell(Concurrency, 2, 0).reserve(0, "1", 1, 5*s).reserve(0, "2", 1, 5*s) }

	verifyPairs(t, []pair{
		{"a burst", WithinLimit, func(p pick) *story { return token().check(0, 4, Allowed).check(0, p(6, 7), Allowed) }},
		{"only what a lease granted is settled through one later", ExactWhenWell, func(p pick) *story {
			h := split(FixedWindow).reserve(19*s, "1", 1, time.Minute)
			h.last().Degraded = p(1, 0) == 1
			return h.settle(30*s, "1", 1, Changed).leased("a")
		}},
		{"refill is exact", WithinLimit, func(p pick) *story { return token().check(0, 10, Allowed).check(at(p, s, s-1), 1, Allowed) }},
		{"idle time is not saved up", WithinLimit, func(p pick) *story {
			return token().check(0, 1, Allowed).check(100*s, 10, Allowed).check(102*s, p(2, 3), Allowed)
		}},
		{"a slow call may have been decided late", WithinLimit, func(p pick) *story {
			return token().check(0, 10, Allowed).check(0, 1, Allowed).until(at(p, s, s-ms))
		}},
		{"or early", WithinLimit, func(p pick) *story {
			return token().check(at(p, 0, ms), 10, Allowed).until(s).check(s, 1, Allowed)
		}},
		{"skew moves a refill", WithinLimit, func(p pick) *story {
			return token().with(func(h *story) { h.Skew = at(p, 250*ms, 200*ms) }).check(0, 10, Allowed).check(500*ms, 1, Allowed)
		}},
		{"a fault excuses no owner", WithinLimit, func(p pick) *story {
			return split(TokenBucket).allowance(3).event(Loss, "b", 10*s, 0).check(0, 10, Allowed).check(15*s, 1, answer(p, Exhausted, Allowed))
		}},
		{"what was used stays used", WithinLimit, func(p pick) *story {
			return tell(TokenBucket, 100, time.Hour).change(s, 10).check(0, 1, Allowed).check(2*s, p(9, 10), Allowed)
		}},
		{"either revision during a change", WithinLimit, func(p pick) *story {
			return tell(TokenBucket, 100, time.Hour).change(s, 10).check(at(p, s+50*ms, s+150*ms), 50, Allowed)
		}},
		{"a block outlasts its revision by half a second", WithinLimit, func(p pick) *story {
			h := tell(TokenBucket, 100, time.Hour).with(func(h *story) { h.Limits[0].Blocks = true })
			return h.change(s, 10).check(at(p, s+550*ms, s+650*ms), 50, Allowed)
		}},
		{"a fixed window's edge", WithinLimit, func(p pick) *story {
			return minutely(FixedWindow).check(59*s, 100, Allowed).check(at(p, 60*s, 60*s-1), 100, Allowed)
		}},
		{"calls across an edge", WithinLimit, func(p pick) *story {
			return minutely(FixedWindow).check(59*s, 100, Allowed).until(61*s).check(59*s, 99, Allowed).until(61*s).check(59*s, p(1, 2), Allowed).until(61 * s)
		}},
		{"a month", WithinLimit, func(p pick) *story {
			return tell(FixedWindow, 1, Month).check(0, 1, Allowed).check(at(p, 31*24*time.Hour, 31*24*time.Hour-1), 1, Allowed)
		}},
		{"a log's entry counts for one period", WithinLimit, func(p pick) *story {
			return minutely(SlidingLog).check(59*s, 100, Allowed).check(at(p, 119*s, 119*s-1), 1, Allowed)
		}},
		{"an anchored window starts at the first hit", WithinLimit, func(p pick) *story {
			return minutely(AnchoredWindow).check(30*s, 1, Allowed).check(89*s, 99, Allowed).check(at(p, 90*s, 90*s-1), 100, Allowed)
		}},
		{"and again after a pause", WithinLimit, func(p pick) *story {
			return minutely(AnchoredWindow).check(0, 1, Allowed).check(200*s, 100, Allowed).check(at(p, 260*s, 260*s-1), 1, Allowed)
		}},
		{"a sliding window's weight", WithinLimit, func(p pick) *story {
			return minutely(SlidingWindow).check(59*s, 100, Allowed).check(75*s, p(25, 26), Allowed)
		}},
		{"slots return at their deadline", WithinLimit, func(p pick) *story { return slots().reserve(at(p, 5*s, 5*s-1), "3", 1, s) }},
		{"or when settled", WithinLimit, func(p pick) *story {
			return slots().settle(2*s, "1", 1, Changed).reserve(at(p, 2*s, s), "3", 1, s)
		}},
		{"an extended slot stays taken", WithinLimit, func(p pick) *story {
			return slots().extend(s, "1", 9*s, Changed).reserve(6*s, "3", p(1, 2), s)
		}},
		{"held units do not refill", WithinLimit, func(p pick) *story {
			return token().reserve(0, "1", 8, 60*s).check(30*s, p(2, 3), Allowed)
		}},
		{"a hold is charged when it ends", WithinLimit, func(p pick) *story {
			return token().reserve(0, "1", 8, 60*s).settle(30*s, "1", 5, Changed).check(31*s, p(6, 7), Allowed)
		}},
		{"debt", WithinLimit, func(p pick) *story {
			return token().reserve(0, "1", 4, 60*s).settle(0, "1", 30, Changed).check(at(p, 21*s, 20*s), 1, Allowed)
		}},
		{"what leases admitted is reported", WithinLimit, func(p pick) *story {
			return split(FixedWindow).check(12*s, 3, Allowed).leased("b").check(26*s, p(7, 8), Allowed)
		}},
		{"unless the node crashed", WithinLimit, func(p pick) *story {
			return split(FixedWindow).event(Crash, "b", at(p, 15*s, 40*s), 0).check(12*s, 3, Allowed).leased("b").check(26*s, 10, Allowed)
		}},

		{"a lease is a share, rounded up", WithinLease, func(p pick) *story {
			return split(TokenBucket).check(11*s, 4, Allowed).leased("a").check(11*s, 4, Allowed).leased("b").check(12*s, p(0, 1), Allowed).leased("b")
		}},
		{"a second episode mints nothing", WithinLease, func(p pick) *story {
			return split(TokenBucket).event(Fault, "", 50*s, 60*s).check(11*s, 3, Allowed).leased("b").check(51*s, p(1, 2), Allowed).leased("b")
		}},
		{"a smaller region has larger shares", WithinLease, func(p pick) *story {
			return split(SlidingLog).event(Leave, "c", at(p, s, 30*s), 0).check(11*s, 5, Allowed).leased("b")
		}},
		{"a node that starts cut off", WithinLease, func(p pick) *story {
			return tell(TokenBucket, 30, 10*s).event(Fault, "", 0, 20*s).event(StartCutOff, "b", 10*s, 20*s).check(12*s, p(2, 3), Allowed).leased("b")
		}},
		{"exhausted stays exhausted", StaysSpent, func(p pick) *story {
			return split(FixedWindow).check(at(p, 10*s-50*ms, 9*s), 10, Allowed).check(11*s, 1, Allowed).leased("b")
		}},
		{"a lease has its share of what is left", StaysSpent, func(p pick) *story {
			return split(TokenBucket).check(0, 5, Allowed).check(11*s, p(2, 3), Allowed).leased("b")
		}},
		{"held slots are not leased", StaysSpent, func(p pick) *story {
			return slots().event(Fault, "", 2*s, 20*s).reserve(at(p, 6*s, 3*s), "3", 1, s).leased("b")
		}},
		{"answers that span owners", WithinBound, func(p pick) *story {
			return split(TokenBucket).check(11*s, 10, Allowed).leased("b").also().check(11*s, p(4, 5), Allowed).leased("b").also()
		}},
		{"slots that span owners", WithinBound, func(p pick) *story {
			return slots().event(Fault, "", 0, 20*s).reserve(s, "3", p(1, 2), s).leased("b").also()
		}},
		{"a leaky bucket's delays", EvenlySpaced, func(p pick) *story {
			return tell(LeakyBucket, 2, s).check(0, 1, Allowed).check(0, 1, Allowed).delay(at(p, 500*ms, 400*ms))
		}},

		{"a denial needs a cause", NothingLost, func(p pick) *story { return token().check(0, 8, Allowed).check(0, p(3, 2), Exhausted) }},
		{"that has not refilled", NothingLost, func(p pick) *story { return token().check(0, 10, Allowed).check(at(p, s-1, s), 1, Exhausted) }},
		{"nor left a fixed window", NothingLost, func(p pick) *story {
			return minutely(FixedWindow).check(0, 100, Allowed).check(at(p, 60*s-1, 60*s), 1, Exhausted)
		}},
		{"nor a log", NothingLost, func(p pick) *story {
			return minutely(SlidingLog).check(30*s, 100, Allowed).check(at(p, 90*s-1, 90*s), 1, Exhausted)
		}},
		{"nor an anchored window", NothingLost, func(p pick) *story {
			return minutely(AnchoredWindow).check(30*s, 100, Allowed).check(at(p, 90*s-1, 90*s), 1, Exhausted)
		}},
		{"nor a sliding window", NothingLost, func(p pick) *story {
			return minutely(SlidingWindow).check(59*s, 100, Allowed).check(75*s, p(26, 25), Exhausted)
		}},
		{"a slot must not leak", NothingLost, func(p pick) *story { return slots().check(at(p, 5*s, 5*s+1), 1, Exhausted) }},
		{"a settle gives back the rest", NothingLost, func(p pick) *story {
			return hourly(FixedWindow).reserve(0, "1", 8, 60*s).settle(s, "1", 2, Changed).check(2*s, p(9, 8), Exhausted)
		}},
		{"a denial takes nothing", NothingLost, func(p pick) *story {
			return token().check(0, 8, Allowed).check(0, 5, Exhausted).check(0, p(3, 2), Exhausted)
		}},
		{"too large", NothingLost, func(p pick) *story { return token().check(0, 5, Allowed).check(0, p(11, 10), TooLarge) }},
		{"a check in flight", NothingLost, func(p pick) *story {
			return token().check(0, 1, Exhausted).until(10*ms).check(at(p, 5*ms, 15*ms), 10, Allowed).until(20 * ms)
		}},
		{"another owner's denial holds only briefly", NothingLost, func(p pick) *story {
			return token().check(0, 10, Exhausted).also().until(5*ms).check(at(p, 50*ms, 200*ms), 1, Exhausted)
		}},
		{"an unknown outcome", NothingLost, func(p pick) *story {
			return split(FixedWindow).check(11*s, 6, Failed).check(40*s, p(5, 4), Exhausted)
		}},
		{"a degraded answer that waited may count twice", NothingLost, func(p pick) *story {
			return split(FixedWindow).check(11*s, 3, Allowed).leased("b").until(at(p, 11*s+250*ms, 11*s)).check(40*s, 5, Exhausted)
		}},
		{"so may a slow one during a fault", NothingLost, func(p pick) *story {
			return split(FixedWindow).check(11*s, 3, Allowed).until(11*s+at(p, 11*ms, 10*ms)).check(40*s, 5, Exhausted)
		}},
		{"blocks hold one allowance", NothingLost, func(p pick) *story {
			return token().allowance(3).with(func(h *story) { h.Limits[0].Blocks = true }).check(0, p(8, 7), Exhausted)
		}},
		{"one allowance per lost node", NothingLost, func(p pick) *story {
			return split(FixedWindow).allowance(2).event(Loss, "b", 10*s, 0).event(Loss, "c", 10*s, 0).check(40*s, p(7, 6), Exhausted)
		}},
		{"and it refills", NothingLost, func(p pick) *story {
			return token().allowance(2).event(Crash, "b", 10*s, 0).event(Loss, "b", 10*s, 0).check(at(p, 16*s, 17*s), 10, Exhausted)
		}},
		{"a loss needs a fault", NothingLost, func(p pick) *story { return split(FixedWindow).event(Loss, "b", at(p, 12*s, 40*s), 0) }},
		{"a denial is remembered for 500 ms", NothingLost, func(p pick) *story {
			return hourly(FixedWindow).change(s, 20).check(0, 10, Allowed).check(900*ms, 1, Exhausted).retry(time.Hour).check(at(p, 1400*ms, 1401*ms), 1, Exhausted)
		}},
		{"and only until its retry time", NothingLost, func(p pick) *story {
			return token().check(0, 10, Allowed).check(900*ms, 1, Exhausted).retry(100*ms).check(at(p, s, s+ms), 1, Exhausted)
		}},
		{"only a shed check is degraded while all is well", ExactWhenWell, func(p pick) *story {
			h := token().check(0, 1, Allowed).leased("a")
			h.last().Shed = p(1, 0) == 1
			return h
		}},
		{"a shed check has only the member's lease", WithinLease, func(p pick) *story {
			h := tell(TokenBucket, 30, time.Hour).check(0, 30, Allowed).check(0, p(10, 12), Allowed).leased("a")
			h.last().Shed = true
			return h
		}},
		{"a shed check follows on_partition", FollowsPolicy, func(p pick) *story {
			h := token().row(Deny).check(0, 1, answer(p, Partitioned, Allowed)).leased("a")
			h.last().Shed = true
			return h
		}},
		{"only a crowded owner refuses a charge with an id", ExactWhenWell, func(p pick) *story {
			return token().with(func(h *story) { h.Crowded = p(1, 0) == 1 }).charge(0, 1).id("x").ends(Failed)
		}},
		{"overflow may deny anyone", NothingLost, func(p pick) *story {
			return token().with(func(h *story) { h.Crowded = p(1, 0) == 1 }).check(0, 1, Exhausted)
		}},

		{"deny", FollowsPolicy, func(p pick) *story {
			return split(TokenBucket).row(Deny).check(11*s, 1, answer(p, Partitioned, Allowed)).leased("b")
		}},
		{"allow", FollowsPolicy, func(p pick) *story {
			return split(TokenBucket).row(Allow).check(11*s, 10, Allowed).leased("b").check(11*s, 10, answer(p, Allowed, Exhausted)).leased("b")
		}},
		{"exact again after recovery", ExactWhenWell, func(p pick) *story {
			return split(TokenBucket).check(at(p, 25*s, 25*s+1), 1, Allowed).leased("b")
		}},
		{"a planned change fails nothing", ExactWhenWell, func(p pick) *story {
			return token().event(EventKind(p(int64(Fault), int64(Stop))), "b", 0, 2*s).check(s, 1, Failed)
		}},
		{"the deadline", AnswersInTime, func(p pick) *story {
			return split(TokenBucket).with(func(h *story) { h.Deadline = 500 * ms }).check(11*s, 1, Allowed).until(11*s + at(p, 500*ms, 501*ms))
		}},
		{"binds only live nodes", AnswersInTime, func(p pick) *story {
			return token().with(func(h *story) { h.Deadline = 500 * ms }).event(Crash, "b", s, 0).check(s, 1, Failed).on([]string{"b", "a"}[p(0, 1)])
		}},
		{"a second settle", SettlesOnce, func(p pick) *story {
			return slots().settle(s, "1", 1, Changed).settle(2*s, "1", 1, answer(p, Unchanged, Changed))
		}},
		{"a late settle", SettlesOnce, func(p pick) *story { return slots().settle(at(p, 5*s, 5*s+1), "1", 1, Changed) }},
		{"a forgotten reservation", SettlesOnce, func(p pick) *story { return slots().settle(at(p, 5*s, 4*s), "1", 1, Unchanged) }},
		{"a forgotten extend", SettlesOnce, func(p pick) *story {
			return slots().extend(s, "1", 9*s, Changed).settle(at(p, 10*s, 9*s), "1", 1, Unchanged)
		}},
	})
}

// A pair is two histories that differ in one thing, on either side of a bound.
type pair struct {
	name   string
	breaks Promise
	story  func(pick) *story
}

// pick returns the value for the history that keeps the promise, or the other.
type pick func(kept, broken int64) int64

func at(p pick, kept, broken time.Duration) time.Duration {
	return time.Duration(p(int64(kept), int64(broken)))
}

func answer(p pick, kept, broken Answer) Answer { return Answer(p(int64(kept), int64(broken))) }

func name(p pick, kept, broken string) string { return []string{kept, broken}[p(0, 1)] }

func verifyPairs(t *testing.T, pairs []pair) {
	for _, pair := range pairs {
		t.Run(pair.name, func(t *testing.T) {
			found, err := pair.story(func(kept, _ int64) int64 { return kept }).Verify()
			if err != nil || len(found) > 0 {
				t.Errorf("the history that keeps the promise: %v, %v", found, err)
			}
			found, err = pair.story(func(_, broken int64) int64 { return broken }).Verify()
			if err != nil || !slices.ContainsFunc(found, func(v Violation) bool { return v.Promise == pair.breaks }) {
				t.Errorf("the history that breaks %q: %v, %v", pair.breaks, found, err)
			}
		})
	}
}

func TestVerifyRefusesNonsense(t *testing.T) {
	token := func() *story { return tell(TokenBucket, 10, s) }
	for want, h := range map[string]*story{
		"Members":             token().with(func(h *story) { h.Members = 0 }),
		"unknown algorithm":   tell("gcra", 1, s),
		"needs a Period":      tell(TokenBucket, 1, Month),
		"no rule after 1s":    token().with(func(h *story) { h.Limits[0].Rules[0].Until = s }),
		"before its call":     token().check(s, 1, Allowed).until(0),
		"known limit":         token().check(0, 1, Allowed).with(func(h *story) { h.last().Draws[0].Limit = "m" }),
		"must add up":         token().check(0, 1<<62, Allowed),
		"never has a variant": token().check(0, 1, Allowed).as("vip"),
		"billing day":         token().override(0, Override{StartsOn: 32}),
		"two times of day":    token().schedule(Scaling{From: s, Until: s, Percent: 50}),
		"needs its ID":        token().grant(0, "", 1),
		"after its save":      token().restore(2*s, s),
		"has a draw that is":  token().check(0, 1, Allowed).with(func(h *story) { h.last().Answer = Exhausted }),
	} {
		if _, err := h.Verify(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestKnowsNothingOfTheProduct(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if strings.Contains(path, ".") {
			t.Errorf("the checker imports %s", path)
		}
	}
}
