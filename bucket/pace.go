package bucket

import (
	"math/big"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

// Adaptive limits and reputations do not change a bucket's Rate. Like a schedule, they scale its
// time: ten seconds at a scale of 1.5 refill as fifteen would. Each stretch of time is scaled by
// what was in force in it, so a change reaches idle buckets too, and never applies backwards.

// Adaptive is how far demand may move one rule's rate.
type Adaptive struct {
	Min, Max Rate
	// Low and High are Min and Max as scales of the rate, rounded towards it.
	Low, High Scale
}

// AdaptiveBetween returns the range from least to most for a rate, which is not zero.
// It reports whether the rate lies in it.
func AdaptiveBetween(least, rate, most Rate) (*Adaptive, bool) {
	scaleOf := func(r Rate) (scale Scale, exact bool) {
		ratio := big.NewRat(int64(r.Count)*int64(Unscaled), int64(r.Period))
		ratio.Quo(ratio, big.NewRat(int64(rate.Count), int64(rate.Period)))
		if ratio.Cmp(big.NewRat(int64(MaxScale), 1)) > 0 {
			return MaxScale, true
		}
		return Scale(new(big.Int).Quo(ratio.Num(), ratio.Denom()).Int64()), ratio.IsInt()
	}
	low, exact := scaleOf(least)
	if !exact {
		low++
	}
	high, _ := scaleOf(most)
	return &Adaptive{Min: least, Max: most, Low: max(low, MinScale), High: high}, low <= Unscaled && Unscaled <= high
}

// Confine returns the scale that a limit's pace gives a rule with this range.
func (a *Adaptive) Confine(pace Scale) Scale { return min(max(pace, a.Low), a.High) }

// Tuning is how a limit's demand is judged.
type Tuning struct {
	// Confidence is the share of steps that a forecast's interval is to hold.
	Confidence float64
	// Every is the length of a step.
	Every time.Duration
	// Few is how many of the heaviest subjects cannot move the rate.
	Few int
	// Watch says that changes are only reported.
	Watch bool
}

// Tune makes l adaptive. Call it once l has its rules, and before it is in use.
func (l *Limit) Tune(t Tuning) {
	l.Tuning = &t
	if t.Watch {
		return
	}
	s := span{lowest: fixedBand}
	for _, r := range l.Rules {
		b := fixedBand
		if a := r.Adaptive; a != nil {
			b = band{low: a.Low, high: a.High, ceiling: a.High}
		}
		s.rules, s.lowest = append(s.rules, ruleBand{r.VariantID, r.Rate, b}), s.lowest.and(b)
	}
	l.spans = []span{s}
}

// Pace is the scales that demand has given a limit, oldest first. It never changes.
// Before its first step a limit is unscaled.
type Pace []Step

// Step is one change of pace.
type Step struct {
	Since Instant `json:"since"`
	Scale Scale   `json:"scale"`
}

// PaceNotice is how long before it starts a step must be in the log. That is longer
// than a term, so every owner that may decide under a step has heard of it.
const PaceNotice = changeGrace

// maxSteps bounds the work of bringing a bucket up to date.
const maxSteps = 512

// Then returns p with one more step, which is taken to be no earlier than the last.
// Past maxSteps the oldest two become one, at the lower scale.
func (p Pace) Then(s Step) Pace {
	if len(p) > 0 {
		s.Since = max(s.Since, p[len(p)-1].Since)
	}
	next := append(slices.Clip(p), s)
	if len(next) > maxSteps {
		next[1] = Step{Since: next[0].Since, Scale: min(next[0].Scale, next[1].Scale)}
		return next[1:]
	}
	return next
}

// At returns the scale at t, and a later time until which it stays so.
func (p Pace) At(t Instant) (scale Scale, until Instant) {
	next := len(p)
	if next > 0 && p[next-1].Since > t {
		next = sort.Search(next, func(i int) bool { return p[i].Since > t })
	}
	scale, until = Unscaled, Never
	if next > 0 {
		scale = p[next-1].Scale
	}
	if next < len(p) {
		until = p[next].Since
	}
	return scale, until
}

// SetPace may be called while l is in use. The new pace may only add steps that have yet to start, so that
// no answer about the past changes.
func (l *Limit) SetPace(p Pace) { l.pace.Store(&p) }

// Pace returns what SetPace was last given.
func (l *Limit) Pace() Pace {
	if p := l.pace.Load(); p != nil {
		return *p
	}
	return nil
}

// A band confines one rule's scale: the pace to between low and high, and its product
// with a schedule and a reputation to the ceiling.
type band struct{ low, high, ceiling Scale }

var fixedBand = band{low: Unscaled, high: Unscaled, ceiling: MaxScale}

// and returns a band that gives no more than either.
func (b band) and(c band) band {
	return band{min(b.low, c.low), min(b.high, c.high), min(b.ceiling, c.ceiling)}
}

type ruleBand struct {
	variant VariantID
	rate    Rate
	band
}

// A span is the time for which a policy gave a limit's rules their bands. The first
// reaches back for ever.
type span struct {
	since  Instant
	rules  []ruleBand
	lowest band
}

// followSpans is the part of Follow that keeps the earlier policies' bands, so that a higher max does not
// speed up the refill of time that passed before it was set.
func (l *Limit) followSpans(old *Limit, at Instant) {
	if l.spans == nil && old.spans == nil {
		return
	}
	before, now := old.spans, span{lowest: fixedBand}
	if before == nil {
		before = []span{now}
	}
	if l.spans != nil {
		now = l.spans[0]
	}
	l.spans, now.since = before, at
	if !slices.Equal(now.rules, before[len(before)-1].rules) {
		l.spans = append(slices.Clip(before[max(0, len(before)-maxChanges+1):]), now)
	}
}

// bandAt returns a bucket's band at t, and until when it has that one. If the bucket does not
// name its variant, that is the strictest band of those with its rate.
func (r *Rule) bandAt(b *Level, t Instant) (_ band, until Instant) {
	variant, named := b.Under.Variant, b.Under.Flags&notInPolicy == 0
	if b.Under.Flags&marked == 0 {
		variant, named = r.VariantID, r.pacing != unvaried
	}
	spans, until := r.Limit.spans, Never
	if spans == nil {
		return fixedBand, until
	}
	for len(spans) > 1 && spans[len(spans)-1].since > t {
		spans, until = spans[:len(spans)-1], spans[len(spans)-1].since
	}
	s := &spans[len(spans)-1]
	if r.pacing == slowest {
		return band{s.lowest.low, s.lowest.low, s.lowest.ceiling}, until
	}
	strictest, found := fixedBand, false
	for _, each := range s.rules {
		switch {
		case each.rate != b.Rate:
		case each.variant == variant && named:
			return each.band, until
		case found:
			strictest = strictest.and(each.band)
		default:
			strictest, found = each.band, true
		}
	}
	return strictest, until
}

// pacing is how a rule follows demand and conduct.
type pacing uint8

const (
	inForce  pacing = iota
	unvaried        // as in force, but by the strictest variant if the bucket names none
	steady          // not at all: the rate is the subject's own
	slowest         // at the lowest scale that could be in force: for a lease or a sweep
)

func (r *Rule) atSlowest() *Rule {
	own := *r
	own.pacing = slowest
	return &own
}

// Paced reports whether demand or conduct can move l's rate, or once could.
func (l *Limit) Paced() bool { return l.spans != nil || l.Reputation != nil }

func (b *Bucket) paced(r *Rule) bool { return r.Limit.Paced() || b.Conduct.At != 0 }

// scaleAt returns all that scales b's refill at t, and a later time until which it
// stays so.
func (b *Bucket) scaleAt(r *Rule, t Instant) (Scale, Instant) {
	l := r.Limit
	scheduled, until := l.scheduledAt(t)
	if b.Under.Flags&ownRate != 0 || r.pacing == steady && b.Rate == r.Rate {
		return scheduled, until
	}
	earned := b.Conduct.scale(l.Reputation)
	if r.pacing == slowest && l.Reputation != nil {
		earned = min(earned, l.Reputation.Min)
	}
	pace, paceEnds := l.Pace().At(t)
	band, bandEnds := r.bandAt(&b.Level, t)
	product := scheduled * min(max(pace, band.low), band.high) * earned / (Unscaled * Unscaled)
	return min(max(product, MinScale), band.ceiling), min(until, paceEnds, bandEnds)
}

// Scale returns what the schedule, demand and conduct together make of b's refill now.
func (b *Bucket) Scale(r *Rule) Scale {
	scale, _ := b.scaleAt(r, b.At)
	return scale
}

// unscheduled is a rule for time that has been stretched already.
var unscheduled = &Rule{Limit: &Limit{}}

// elapseCount moves b's current count to a later time, scaling a refill by scaleAt.
func (b *Bucket) elapseCount(r *Rule, to Instant) {
	if !r.Limit.Algorithm.Refills() {
		b.Tally = r.counter().elapse(b.Tally, r, to)
		return
	}
	var c tokens
	elapsed := stretched(func(t Instant) (Scale, Instant) { return b.scaleAt(r, t) }, b.At, to, c.wait(b.Tally, 0))
	b.Tally = c.elapse(b.Tally, unscheduled, b.At.Add(elapsed))
	b.At = to
	b.Conduct.fade(r.Limit.Reputation, to)
}

// pacedUntil is a counter's until, for a paced bucket.
func (b *Bucket) pacedUntil(r *Rule, most Units) Instant {
	t := b.Tally
	wait := tokens{}.wait(t, most)
	if wait == time.Duration(Never) { // No scale brings that within reach.
		return tokens{}.until(t, unscheduled, most)
	}
	return min(afterStretched(func(t Instant) (Scale, Instant) { return b.scaleAt(r, t) }, t.At, wait), Never-1)
}

// Scaled returns how many units r gives in each of its periods under a scale.
func (r Rate) Scaled(s Scale) float64 { return float64(r.Count) * float64(s) / float64(Unscaled) }

// Under spells r under a scale: 187.5/s.
func (r Rate) Under(s Scale) string {
	_, period, _ := strings.Cut(r.String(), "/")
	return strconv.FormatFloat(r.Scaled(s), 'f', -1, 64) + "/" + period
}

// Factor returns s as a number: 1.5 for half as much again.
func (s Scale) Factor() float64 { return float64(s) / float64(Unscaled) }
