package bucket

import (
	"slices"
	"time"
)

// An era is the time from one change of a limit's numbers to the next. Eras let a
// bucket that nobody touched refill at each rate for as long as it was in force.
type era struct {
	since Instant
	rates []Rate
	// heirs has what became of each rate that was in force before.
	heirs map[Rate]Rate
	// capacityBefore is the largest that the limit had until then.
	capacityBefore Units
	// scheduleBefore has the schedule and the zone that it had until then, and nothing else.
	scheduleBefore *Limit
}

// maxEras bounds the work of bringing a bucket up to date.
const maxEras = 32

// eraGrace is how late an owner may hear of a change: longer than its term.
const eraGrace = 3 * time.Second

// awaits reports whether b has yet to enter e: it was last touched before the
// change, or just after it by an owner that had not heard.
func (e era) awaits(b *Bucket) bool {
	return b.At < e.since || b.At < e.since.Add(eraGrace) && !slices.Contains(e.rates, b.Rate)
}

// Follow records that l took the place of old at the given time. Call it before
// l is in use.
func (l *Limit) Follow(old *Limit, at Instant) {
	l.followSpans(old, at)
	l.eras = old.eras
	rates := l.rates()
	if slices.Equal(rates, old.rates()) && l.sameCalendar(old) && slices.Equal(l.Schedule, old.Schedule) && l.largest(0) >= old.largest(0) {
		return
	}
	kept := old.eras[max(0, len(old.eras)-maxEras+1):]
	l.eras = append(slices.Clip(kept), era{
		since: at, rates: rates, heirs: l.heirs(old), capacityBefore: old.largest(0),
		scheduleBefore: &Limit{Schedule: old.Schedule, Zone: old.Zone},
	})
}

// ChangedAt reports whether l's numbers last changed at t.
func (l *Limit) ChangedAt(t Instant) bool { return len(l.eras) > 0 && l.eras[len(l.eras)-1].since == t }

// EnterEra brings b past l's last change, for another region. That one heard of the change at
// another time, and must not go by its own. The subject's override may be nil.
func (l *Limit) EnterEra(b *Bucket, o *Override) {
	ownRate := l.CallerRate || o != nil && o.Rate.Period != 0
	if n := len(l.eras); n > 0 && l.eras[n-1].awaits(b) && b.At != 0 && !ownRate {
		var rule Rule
		l.Resting(b, o, &rule)
		b.Advance(&rule, l.eras[n-1].since)
	}
}

// scheduledAt is ScaleAt under the policy that was in force at t.
func (l *Limit) scheduledAt(t Instant) (Scale, Instant) {
	then, ends := l, Never
	for i := len(l.eras) - 1; i >= 0 && t < l.eras[i].since; i-- {
		then, ends = l.eras[i].scheduleBefore, l.eras[i].since
	}
	scale, until := then.ScaleAt(t)
	return scale, min(until, ends)
}

// heirs follows each of old's variants into l. Where several had one rate, the strictest
// of theirs stands for all. A caller's rate could be mistaken for a variant's.
func (l *Limit) heirs(old *Limit) map[Rate]Rate {
	heirs := map[Rate]Rate{}
	for _, was := range old.Rules {
		if is := l.Rule(was.VariantID); was.counts() && !l.CallerRate {
			rate := is.rateFor(was.Rate)
			if other, ok := heirs[was.Rate]; ok {
				rate = l.Algorithm.stricter(rate, other)
			}
			heirs[was.Rate] = rate
		}
	}
	return heirs
}

// stricter returns the rate under which what was used counts for longer.
func (a Algorithm) stricter(r, s Rate) Rate {
	if a.Refills() {
		return r.slower(s)
	}
	if s.Period > r.Period {
		return s
	}
	return r
}

func (l *Limit) rates() (rates []Rate) {
	for _, r := range l.Rules {
		if r.counts() {
			rates = append(rates, r.Rate)
		}
	}
	return rates
}

func (l *Limit) sameCalendar(old *Limit) bool {
	return l.Zone.String() == old.Zone.String() &&
		slices.EqualFunc(l.Rules, old.Rules, func(a, b *Rule) bool { return a.StartsOn == b.StartsOn })
}

// rateFor returns the era's rate for a bucket that entered it at rate. A bucket does not
// know its variant, so it goes by that rate; one that is no variant's gets the strictest.
func (e era) rateFor(a Algorithm, rate Rate) Rate {
	if heir, ok := e.heirs[rate]; ok {
		return heir
	}
	if slices.ContainsFunc(e.rates, func(r Rate) bool { return r == rate || !a.Refills() && r.Period == rate.Period }) {
		return rate
	}
	for _, r := range e.rates {
		rate = a.stricter(rate, r)
	}
	return rate
}
