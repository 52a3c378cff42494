package faults

import (
	"math/rand/v2"
	"slices"

	"github.com/varco-limiter/varco/bucket/rights"
	"github.com/varco-limiter/varco/test/history"
)

const (
	confinedCheck       kind = "a confined check"
	confinedReservation kind = "a confined reservation"
	confinedCharge      kind = "a confined charge or refund"
)

// confinedStream names the random numbers of the confined clients. They have their own, so
// that the rest of a seed's draws are the same with them and without.
const confinedStream = 1 << 63

// confinedClients returns clients whose calls also meet limits outside their token's patterns.
// Among those, "early" is soon used up, and would deny them. The quotas would keep any
// unit that they took until the end of the run, where it is missed.
func (w *workload) confinedClients() []client {
	named := func(names ...string) []*limit {
		return slices.DeleteFunc(slices.Clone(w.limits), func(l *limit) bool { return !slices.Contains(names, l.Name) })
	}
	all := []client{
		{limits: named("own", "shared"), outside: named("early", "quota"), every: 400 * ms, most: 2},
		{limits: named("beside"), outside: named("lumpy", "shared"), every: 400 * ms, most: 2, batch: 3},
		{limits: named("tokens"), outside: named("lumpy", "slots"), every: 800 * ms, most: 30, reserve: true},
		{limits: named("slots"), outside: named("early"), every: 800 * ms, most: 1, reserve: true},
		{limits: named("plan"), outside: named("quota", "lumpy"), every: 800 * ms, most: 4, charges: true},
		{limits: named("hot"), outside: named("lumpy"), every: 800 * ms, most: 4, blocks: true},
	}
	// Only some workloads have the last two limits.
	return slices.DeleteFunc(all, func(c client) bool { return len(c.limits) == 0 })
}

// confinedDice returns the source of the confined clients' choices.
func (r *run) confinedDice() dice { return dice{rand.New(rand.NewPCG(r.seed, confinedStream))} }

// requestAs is requestFor as c sends it. If c is confined, the call meets the limits outside too.
func (r *run) requestAs(d dice, c client, amount int64, own ...target) request {
	if len(c.outside) == 0 {
		return r.requestFor(amount, own...)
	}
	var scope rights.Scope
	for _, t := range own {
		scope = append(scope, t.Name+pick(d, "", "*"))
	}
	met := slices.Clone(own)
	for _, l := range c.outside {
		// A call has one value for each attribute, so limits that count by the same share a subject.
		subject := d.IntN(l.subjects)
		if i := slices.IndexFunc(met, func(t target) bool { return t.per == l.per }); i >= 0 {
			subject = met[i].subject
		}
		met = append(met, l.usual(subject))
	}
	q := r.requestFor(amount, met...)
	q.check.Within = scope
	q.draws, q.outside = q.draws[:len(own)], q.draws[len(own):]
	return q
}

// kindsOfConfined counts a confined call only if it took effect.
func kindsOfConfined(o *history.Op) []kind {
	if len(o.Outside) == 0 || o.Answer != history.Allowed {
		return nil
	}
	switch o.Verb {
	case history.Reserve:
		return []kind{confinedReservation}
	case history.Charge:
		return []kind{confinedCharge}
	}
	return []kind{confinedCheck}
}
