package history

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Verify returns the ways in which h breaks the promise, earliest first: of each
// part, the first proof on each bucket. It fails if h makes no sense.
func (h *History) Verify() ([]Violation, error) {
	if err := h.validate(); err != nil {
		return nil, err
	}
	v := &verifier{timeline: newTimeline(h, Crash, Pause, Fault, Divide), regional: newTimeline(h, Crash, Pause, Fault), seen: map[Violation]bool{}}
	ops := make([]*Op, len(h.Ops))
	for i := range ops {
		ops[i] = &h.Ops[i]
	}
	slices.SortStableFunc(ops, func(a, b *Op) int { return cmp.Compare(a.Call, b.Call) })

	reservations := map[string]*reservation{}
	for _, o := range ops {
		v.answer(o, reservations[o.Reservation])
		if o.Verb == Reserve && o.Answer == Allowed {
			reservations[o.Reservation] = &reservation{grant: o}
		} else if r := reservations[o.Reservation]; r != nil {
			r.amends = append(r.amends, o)
		}
	}
	for _, o := range ops {
		if r := reservations[o.Reservation]; r != nil && r.grant == o {
			until := r.deadline(v.timeline, Forever).until
			r.shaken = slices.ContainsFunc(o.Draws, func(d Draw) bool { return h.mayForget(h.limit(d.Limit), o, until) })
			if problem, at := r.verify(v.timeline); problem != "" {
				v.broken(SettlesOnce, nil, at, "%s", problem)
			}
		}
	}
	for _, e := range h.Events {
		_, found := v.regional.trouble(e.span())
		if e.Kind == Loss && !found && !v.happened(e.Node, e.span(), Deposed) {
			v.broken(NothingLost, nil, e.From, "%s was lost at %v, without a fault", e.Node, e.From)
		}
	}
	for _, l := range v.ledgers(ops, reservations) {
		v.bucket(l)
	}
	slices.SortStableFunc(v.violations, func(a, b Violation) int { return cmp.Compare(a.At, b.At) })
	return v.violations, nil
}

type verifier struct {
	*timeline
	// regional has only the troubles that a region's own limits may notice.
	regional   *timeline
	violations []Violation
	seen       map[Violation]bool
}

func (v *verifier) broken(p Promise, l *ledger, at time.Duration, format string, args ...any) {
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
	// What a lease granted is amended through that lease, however long the fault has been over.
	degraded := o.Degraded && (amended == nil || !amended.grant.Degraded)
	if _, troubled := exposed.trouble(o.span()); !troubled && (degraded || o.Answer == Failed || o.Answer == Partitioned) {
		v.broken(ExactWhenWell, nil, o.Return, "%v", o)
	}
	late := o.Answer == Failed || o.Return-o.Call > v.Deadline
	if v.Deadline > 0 && late && !v.happened(o.Node, o.span(), Crash, Pause) {
		v.broken(AnswersInTime, nil, o.Return, "%v", o)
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
		if row == Deny && o.Answer == Allowed || row == Allow && d.Denied && o.Answer != TooLarge {
			v.broken(FollowsPolicy, nil, o.Return, "%v, though %s says %s", o, d.Limit, row)
		}
	}
}

// ledgers sorts the draws by bucket.
func (v *verifier) ledgers(ops []*Op, reservations map[string]*reservation) (all []*ledger) {
	byBucket := map[[2]string]*ledger{}
	for _, o := range ops {
		if o.Verb != Check && o.Verb != Reserve {
			continue
		}
		for _, d := range o.Draws {
			l := byBucket[[2]string{d.Limit, d.Subject}]
			if l == nil {
				l = &ledger{limit: v.limit(d.Limit), subject: d.Subject, plain: true}
				byBucket[[2]string{d.Limit, d.Subject}], all = l, append(all, l)
			}
			l.enter(v.timeline, o, d, reservations[o.Reservation])
		}
	}
	return all
}

func (v *verifier) bucket(l *ledger) {
	owner := v.modelOf(l.limit, nil)
	l.close(v.timeline, owner)
	if v.admissions(l, owner); l.limit.Shared {
		v.regionLeases(l)
	}
	if !v.Crowded {
		v.denials(l, owner)
	}
}

func (h *History) limit(name string) *Limit {
	for i := range h.Limits {
		if h.Limits[i].Name == name {
			return &h.Limits[i]
		}
	}
	return nil
}

func (h *History) validate() error {
	if h.Members < 1 || h.Start.Unix() <= 0 {
		return errors.New("a history needs its Start and its number of Members")
	}
	for _, l := range h.Limits {
		if err := l.validate(); err != nil {
			return fmt.Errorf("limit %s: %w", l.Name, err)
		}
	}
	drawn := map[[2]string]int64{}
	for i := range h.Ops {
		o := &h.Ops[i]
		denial := o.Answer == Exhausted || o.Answer == Partitioned || o.Answer == TooLarge
		switch {
		case o.Return < o.Call:
			return fmt.Errorf("%v: it returns before its call", o)
		case o.Verb == Reserve && o.Answer == Allowed && (o.Reservation == "" || o.TTL <= 0):
			return fmt.Errorf("%v: it needs its Reservation and TTL", o)
		case denial != slices.ContainsFunc(o.Draws, func(d Draw) bool { return d.Denied }):
			return fmt.Errorf("%v: a denial, and nothing else, has a draw that is Denied", o)
		}
		for _, d := range o.Draws {
			key := [2]string{d.Limit, d.Subject}
			drawn[key] += min(d.Units, maxUnits+1)
			if h.limit(d.Limit) == nil || d.Units < 0 || drawn[key] > maxUnits {
				return fmt.Errorf("%v: a draw needs a known limit, and a bucket's units must add up to between 0 and %d", o, maxUnits)
			}
		}
	}
	return nil
}

func (l *Limit) validate() error {
	switch {
	case !slices.Contains([]Algorithm{TokenBucket, LeakyBucket, FixedWindow, SlidingLog, SlidingWindow, Concurrency}, l.Algorithm):
		return fmt.Errorf("unknown algorithm %q", l.Algorithm)
	case !slices.Contains([]OnPartition{Lease, Deny, Allow}, l.OnPartition):
		return fmt.Errorf("unknown on_partition %q", l.OnPartition)
	case l.Period <= 0 && l.Algorithm != Concurrency && (l.Period != Month || l.Algorithm != FixedWindow):
		return errors.New("it needs a Period")
	}
	var covered time.Duration
	for _, r := range slices.SortedFunc(slices.Values(l.Rules), func(a, b Rule) int { return cmp.Compare(a.From, b.From) }) {
		if max(r.Count, r.Burst, r.Allowance) > maxUnits {
			return fmt.Errorf("its numbers may be at most %d", maxUnits)
		}
		if r.From <= covered {
			covered = max(covered, cmp.Or(r.Until, Forever))
		}
	}
	if covered < Forever {
		return fmt.Errorf("it has no rule after %v", covered)
	}
	return nil
}
