package history

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// count is the admissions that add up against each other. A window has one for each
// calendar that its subject met, and any other bucket has just one.
type count struct {
	tenures     tenures
	sure, debts []sure
}

func (l *ledger) counts() (all []*count) {
	if !l.limit.Algorithm.hasWindows() {
		return []*count{{l.tenures, l.sure, l.debts}}
	}
	for _, c := range l.tenures.calendars() {
		elsewhere := func(s sure) bool { return s.calendar != c }
		all = append(all, &count{l.tenures.in(c), slices.DeleteFunc(slices.Clone(l.sure), elsewhere), slices.DeleteFunc(slices.Clone(l.debts), elsewhere)})
	}
	return all
}

// admissions checks that a bucket admitted no more than the bound.
func (v *verifier) admissions(l *ledger, c *count, course rules) {
	owner := v.modelOf(l.limit, c.tenures, nil)
	owner.refunds, owner.grants = l.refunds, l.grants
	if l.limit.Algorithm.refills() {
		owner.rules = course
	}
	leaseIn := func(region string) *model {
		return v.modelOf(l.limit, c.tenures, func(at time.Duration) int { return v.sharers(l.limit, region, at) })
	}
	var owned []sure
	leased := map[string][]sure{}
	for _, s := range c.sure {
		switch s.source {
		case byOwner:
			owned = append(owned, s)
		case byLease:
			leased[s.op.Node] = append(leased[s.op.Node], s)
		}
	}
	v.levels(WithinLimit, l, owner, v.withDebts(l, c))
	v.spans(WithinLimit, l, owned, owner, nil)
	v.anchors(l, owned, owner)
	for _, node := range slices.Sorted(maps.Keys(leased)) {
		lease := leaseIn(leased[node][0].op.Region)
		v.levels(WithinLease, l, lease, v.withEmptyStart(l, node, lease, leased[node]))
		v.spans(WithinLease, l, leased[node], lease, nil)
		v.startingLevel(l, owner, lease, owned, leased[node])
	}
	if slices.ContainsFunc(c.sure, func(s sure) bool { return s.source == byEither }) {
		v.spans(WithinBound, l, c.sure, owner, leaseIn(""))
	}
	v.spacing(l, owned)
}

// leastUsed returns the least that is in use when the last of the admissions
// that returned by s.until is decided, which is no sooner than s.from. Units
// that credit paid for are among them. None was charged before since.
func (m *model) leastUsed(entries []sure, s span, scratch *[]charge) (used amount, since time.Duration) {
	var held amount
	charges := (*scratch)[:0]
	for _, e := range entries {
		taken := amount(0)
		if e.op != nil && e.op.Return <= s.until {
			taken = e.charged
			if e.ends > s.until {
				held, taken = held+e.held, 0
			}
		}
		if e.debtBy < s.from {
			taken += e.debt
		}
		if taken > 0 {
			charges = append(charges, charge{min(e.ends, s.until), taken})
		}
	}
	*scratch = withPossibleRefunds(charges, m.refunds, s.until)
	used, since = m.used(*scratch, s.until, leastUsed)
	return held + used, since
}

// levels checks each admission against all that the bucket surely had in use by
// then. For a token bucket that covers every span which ends there.
func (v *verifier) levels(p Promise, l *ledger, m *model, entries []sure) {
	var scratch []charge
	purse := newPurse(m.grants, entries)
	for _, e := range slices.Backward(entries) {
		if e.op == nil || e.held == 0 {
			continue
		}
		s := e.op.span()
		used, since := m.leastUsed(entries, s, &scratch)
		capacity, need := m.lastDecided(entries, s)
		if used > capacity && !purse.pays(s, since, used-capacity, need) {
			v.broken(p, l, e.op.Return, "%v, which makes at least %v in use of %v%v", e.op, used, capacity, purse)
			return
		}
	}
}

// lastDecided returns the largest capacity and the smallest draw among the admissions
// that returned in s. Any of them may be the one that was decided last.
func (m *model) lastDecided(entries []sure, s span) (capacity, need amount) {
	need = plenty
	ruled := s
	if m.limit.Blocks {
		ruled.from -= blockSpent
	}
	for _, e := range entries {
		if e.op != nil && e.op.Return >= s.from && e.op.Return <= s.until {
			capacity = max(capacity, m.variants[e.variant].during(ruled).most.capacity)
			need = min(need, e.held)
		}
	}
	return capacity, need
}

// spans checks the sum over every span, which needs no knowledge of the side of
// a window's edge that an admission fell on. With a lease, each node that gave
// a degraded answer in the span adds one to the bound.
func (v *verifier) spans(p Promise, l *ledger, entries []sure, m, lease *model) {
	if l.limit.Algorithm == Concurrency || l.limit.Algorithm.refills() && lease == nil {
		if lease != nil {
			v.slots(l, m, lease)
		}
		return // levels says all there is to say
	}
	entries = slices.SortedFunc(slices.Values(entries), func(a, b sure) int { return cmp.Compare(b.op.Call, a.op.Call) })
	var degraded []string
	for _, last := range slices.Backward(entries) {
		var sum amount
		degraded = degraded[:0]
		for _, e := range entries {
			if e.op.Return > last.op.Return {
				continue
			}
			sum += e.charged
			s := span{e.op.Call, last.op.Return}
			bound := m.bound(s)
			if lease != nil {
				if e.source != byOwner && !slices.Contains(degraded, e.op.Node) {
					degraded = append(degraded, e.op.Node)
				}
				bound += lease.bound(s).times(time.Duration(len(degraded)), 1)
			}
			if sum > bound {
				v.broken(p, l, s.until, "%v admitted from %v to %v, where the bound is %v; the last was %v", sum, s.from, s.until, bound, last.op)
				return
			}
		}
	}
}

// slots is spans for a concurrency limit with leases: it counts what is held at
// one time.
func (v *verifier) slots(l *ledger, owner, lease *model) {
	for _, last := range slices.Backward(l.sure) {
		var held amount
		all, degraded := last.op.span(), map[string]bool{}
		for _, e := range l.sure {
			if e.op.Return <= all.until && e.ends > all.until {
				held, all.from = held+e.held, min(all.from, e.op.Call)
				if e.source != byOwner {
					degraded[e.op.Node] = true
				}
			}
		}
		if bound := owner.bound(all) + lease.bound(all)*amount(len(degraded)); held > bound {
			v.broken(WithinBound, l, all.until, "%v, which makes %v held where the bound is %v", last.op, held, bound)
			return
		}
	}
}

// withDebts returns the owners' admissions and, as debts, the charges and what leases
// admitted that an owner must have heard of. A window keeps counting the latter; how
// much of a refilling bucket's still counts depends on when they were reported.
func (v *verifier) withDebts(l *ledger, c *count) []sure {
	entries := slices.Clone(c.debts)
	for _, s := range c.sure {
		reported := v.delivered(s.op)
		switch {
		case s.source == byOwner:
			entries = append(entries, s)
		case l.limit.Algorithm != FixedWindow && l.limit.Algorithm != SlidingLog, s.op.Verb == Reserve:
		case !v.happened(s.op.Node, span{s.op.Call, reported}, Crash, Stop) && !v.mayForget(l.limit, s.op, reported):
			entries = append(entries, sure{ends: s.ends, debt: s.charged, debtBy: reported})
		}
	}
	slices.SortStableFunc(entries, func(a, b sure) int { return cmp.Compare(b.ends, a.ends) })
	return entries
}

// withEmptyStart adds, as a debt, the whole lease of a node that started cut off.
func (v *verifier) withEmptyStart(l *ledger, node string, lease *model, entries []sure) []sure {
	if len(l.tenures.calendars()) > 1 {
		return entries // it was emptied in the calendar of its first check, which may be another
	}
	for _, e := range v.Events {
		if e.Kind != StartCutOff || e.Node != node || lease.limit.Algorithm == Concurrency {
			continue
		}
		// Only a lease that was first used while still cut off is known to be empty.
		if slices.ContainsFunc(entries, func(s sure) bool { return s.op.Return <= e.Until }) {
			// The node may have known another size or revision than the least share allows for.
			whole := lease.rules.during(e.span()).least.capacity
			entries = append(slices.Clip(entries), sure{ends: e.From, debt: whole, debtBy: e.From - 1})
		}
	}
	return entries
}

// startingLevel checks that a node's lease began with no more than its share of
// what the bucket had left when the trouble began.
func (v *verifier) startingLevel(l *ledger, owner, lease *model, owned, leased []sure) {
	var scratch []charge
	for _, last := range slices.Backward(leased) {
		trouble, found := v.trouble(last.op.span())
		if !found {
			continue
		}
		// Every replica has what was admitted by then, but for one allowance,
		// which a lease deducts.
		s := span{trouble.from - v.Lag, last.op.Return}
		replicated := slices.DeleteFunc(slices.Clone(owned), func(e sure) bool { return e.op.Return > s.from })
		numbers := owner.rules.during(s)
		used, since := owner.leastUsed(replicated, s, &scratch)
		left := numbers.most.capacity - used + numbers.most.allowance - numbers.least.allowance
		if credit := granted(owner.grants, span{min(since, s.from), s.until}); credit > 0 {
			left = max(left, 0) + credit // debt does not keep credit from being spent
		}
		// What a new policy adds meanwhile is shared out by itself, and so rounded up by itself.
		sharers, whole := v.sharers(l.limit, last.op.Region, s.until), max(left, 0).floor()
		added := min((numbers.most.capacity - numbers.least.capacity).floor(), whole)
		bound := (whole - added).share(sharers) + added.share(sharers) + lease.regained(s)

		var sum amount
		for _, e := range leased {
			switch {
			case e.op.Call < s.from || e.op.Return > s.until:
			case e.ends > s.until:
				sum += e.held
			case l.limit.Algorithm != Concurrency:
				sum += e.charged
			}
		}
		if sum > bound {
			v.broken(StaysSpent, l, s.until, "%v, which makes %v since %v; at most %v were left, and its share with what came back is %v",
				last.op, sum, s.from, max(left, 0), bound)
			return
		}
	}
}

// spacing checks that a leaky bucket's admissions, each after its delay, leave
// no faster than the rate. A cancelled hold or a new rate moves the queue under
// those who are already waiting, so it looks only at buckets without either.
func (v *verifier) spacing(l *ledger, owned []sure) {
	if l.limit.Algorithm != LeakyBucket || !l.plain || len(l.tenures) > 1 || v.Crowded {
		return
	}
	rate := l.tenures[0].rate
	for i, a := range owned {
		for _, b := range owned[i+1:] {
			// One of the two has to have drained before the other leaves.
			room := func(first, second sure) bool {
				gap := second.op.Return + second.op.Delay - first.op.Call - first.op.Delay + 2*v.Skew + time.Millisecond
				return rate.count.times(gap, rate.period) >= first.charged
			}
			if _, troubled := v.trouble(span{b.op.Call, a.op.Return}); !troubled && !room(a, b) && !room(b, a) {
				v.broken(EvenlySpaced, l, a.op.Return, "%v after %v, and %v after %v", b.op, b.op.Delay, a.op, a.op.Delay)
				return
			}
		}
	}
}
