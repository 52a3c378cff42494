package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Verify returns the ways in which h breaks the promise, earliest first: of each
// part, the first proof on each bucket. It fails if h makes no sense.
func (h *History) Verify() ([]Violation, error) {
	found := &findings{seen: map[Violation]bool{}}
	h, err := h.withPrices(found)
	if err == nil {
		err = h.validate()
	}
	if err != nil {
		return nil, err
	}
	h = h.withStepsBack().withWaits()
	whole := newVerifier(h, found)
	whole.answers()
	whole.exports()
	whole.warnings()
	for _, b := range h.branches() {
		newVerifier(b, found).buckets()
	}
	slices.SortStableFunc(found.violations, func(a, b Violation) int { return cmp.Compare(a.At, b.At) })
	return found.violations, nil
}

type verifier struct {
	*timeline
	// regional has only the troubles that a region's own limits may notice.
	regional *timeline
	// ops are in order of call.
	ops          []*Op
	reservations map[string]*reservation
	*findings
}

func newVerifier(h *History, found *findings) *verifier {
	v := &verifier{
		timeline: newTimeline(h, Crash, Pause, Fault, Divide), regional: newTimeline(h, Crash, Pause, Fault),
		reservations: map[string]*reservation{}, findings: found,
	}
	for i := range h.Ops {
		v.ops = append(v.ops, &h.Ops[i])
	}
	slices.SortStableFunc(v.ops, func(a, b *Op) int { return cmp.Compare(a.Call, b.Call) })
	for _, o := range v.ops {
		if o.Verb == Reserve && o.Answer == Allowed {
			v.reservations[o.Reservation] = &reservation{grant: o, empty: !slices.ContainsFunc(o.Draws, func(d Draw) bool {
				return !h.limit(d.Limit).mayBeUnlimited(d.Variant)
			})}
		} else if r := v.reservations[o.Reservation]; r != nil {
			r.amends = append(r.amends, o)
		}
	}
	return v
}

// answers checks what needs no knowledge of any bucket.
func (v *verifier) answers() {
	for _, o := range v.ops {
		amended := v.reservations[o.Reservation]
		if o.Verb == Reserve {
			amended = nil
		}
		v.answer(o, amended)
		v.confinement(o)
		v.wait(o)
	}
	for _, e := range v.Events {
		_, found := v.regional.trouble(e.span())
		if e.Kind == Loss && !found && !v.happened(e.Node, e.span(), Deposed) {
			v.broken(NothingLost, nil, e.From, "%s was lost at %v, without a fault", e.Node, e.From)
		}
	}
}

// buckets checks each reservation, and then each bucket.
func (v *verifier) buckets() {
	for _, o := range v.ops {
		if r := v.reservations[o.Reservation]; r != nil && r.grant == o {
			until := r.deadline(v.timeline, Forever).until
			r.shaken = slices.ContainsFunc(o.Draws, func(d Draw) bool { return v.mayForget(v.limit(d.Limit), o, until) })
			if problem, at := r.verify(v.timeline); problem != "" {
				v.broken(SettlesOnce, nil, at, "%s", problem)
			}
		}
	}
	for _, calls := range v.byBucket() {
		l := newLedger(v.timeline, calls, v.reservations)
		course := v.courseOf(l)
		v.blocked(l, calls)
		v.bansHold(l, calls)
		v.grantedOnce(l, calls)
		v.bills(l, calls)
		for _, c := range l.counts() {
			v.admissions(l, c, course)
			if l.limit.Shared {
				v.regionLeases(l, c)
			}
		}
		v.shareDenials(l, calls, course)
		if !v.Crowded {
			v.denials(l, calls, course)
			v.bansAreEarned(l, calls, course)
		}
	}
}

// findings keeps the first proof against each part of the promise on each bucket.
type findings struct {
	violations []Violation
	seen       map[Violation]bool
}

func (v *findings) broken(p Promise, l *ledger, at time.Duration, format string, args ...any) {
	found := Violation{Promise: p}
	if l != nil {
		found.Limit, found.Subject = l.limit.Name, l.subject
	}
	if !v.seen[found] {
		v.seen[found] = true
		found.At, found.Detail = at, fmt.Sprintf(format, args...)
		v.violations = append(v.violations, found)
	}
}

// answer checks what can be told from one answer, and from the reservation that it amends, if any.
func (v *verifier) answer(o *Op, amended *reservation) {
	exposed := v.regional
	if v.crosses(o) {
		exposed = v.timeline
	}
	// What a lease granted is amended through that lease, however long the fault has been
	// over. If its node is gone, an extension fails.
	leased := amended != nil && amended.grant.Degraded
	degraded := o.Degraded && !leased
	// An owner that has no room for a subject's bucket has none for the id of its charge.
	noRoom := v.Crowded && o.Verb == Charge && o.ID != ""
	failed := o.Answer == Failed && (!leased || o.Verb != Extend) && !noRoom
	_, troubled := exposed.trouble(o.span())
	if !troubled && !v.cutShort(o) && (failed || !o.Shed && (degraded || o.Answer == Partitioned)) {
		v.broken(ExactWhenWell, nil, o.Return, "%v", o)
	}
	if v.Deadline > 0 && v.late(o) && !v.happened(o.Node, o.span(), Crash, Pause) {
		v.broken(AnswersInTime, nil, o.Return, "%v", o)
	}
	if degraded && o.needsOwner() {
		v.broken(FollowsPolicy, nil, o.Return, "%v, though only an owner can answer it", o)
	}
	if o.Verb != Check && o.Verb != Reserve {
		return
	}
	if o.Answer == Partitioned && !o.Degraded {
		v.broken(FollowsPolicy, nil, o.Return, "%v, which does not say that it is degraded", o)
	}
	if !o.Degraded || o.spansOwners() {
		return
	}
	for _, d := range o.Draws {
		row := v.limit(d.Limit).OnPartition
		if row == Deny && o.Answer == Allowed && !v.limit(d.Limit).mayBeUnlimited(d.Variant) || row == Allow && d.Denied && o.Answer != TooLarge && !o.Blocked && !d.Banned {
			v.broken(FollowsPolicy, nil, o.Return, "%v, though %s says %s", o, d.Limit, row)
		}
	}
}

// idPatience is how much longer a charge with an id may take. No lease can answer in its
// owner's place, so it waits out a slow commit.
const idPatience = 2 * time.Second

// late reports whether o missed the Deadline.
func (h *History) late(o *Op) bool {
	took := o.Return - o.arrived
	switch {
	case o.Verb >= Grant:
		return false // an operator waits for the log, for as long as that takes
	case o.Wait > 0: // A try may begin just before the wait ends, and the last one follows it.
		return took > o.Wait+2*h.Deadline || o.Answer == Failed
	case o.Verb == Charge && o.ID != "":
		return took > h.Deadline+idPatience
	}
	return took > h.Deadline || o.Answer == Failed && !o.needsOwner()
}

// byBucket sorts the draws by bucket. Those of a settle belong to its reservation.
func (v *verifier) byBucket() (all [][]drawing) {
	index := map[[2]string]int{}
	for _, o := range v.ops {
		if o.Verb == Settle || o.Verb == Extend {
			continue
		}
		for _, d := range o.Draws {
			key := [2]string{d.Limit, d.Subject}
			if _, known := index[key]; !known {
				index[key] = len(all)
				all = append(all, nil)
			}
			all[index[key]] = append(all[index[key]], drawing{o, d})
		}
	}
	return all
}

func (h *History) limit(name string) *Limit {
	for i := range h.Limits {
		if h.Limits[i].Name == name {
			return &h.Limits[i]
		}
	}
	return nil
}
