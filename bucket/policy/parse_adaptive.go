package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

// maxAdaptive bounds the limits whose demand is learnt: each has a model on every node.
const maxAdaptive = 32

const maxFew = 100_000

var (
	tuningKeys        = []string{"confidence", "every", "few", "watch"}
	adaptiveSection   = section{name: "adaptive", keys: slices.Concat([]string{"min", "max"}, tuningKeys)}
	reputationSection = section{name: "reputation", keys: []string{"min", "max", "half_life"}}

	defaultTuning     = bucket.Tuning{Confidence: 0.95, Every: 10 * time.Second, Few: 10}
	defaultReputation = bucket.Reputation{Min: bucket.Unscaled / 2, Max: 2 * bucket.Unscaled, HalfLife: bucket.Week}
)

// turnedOff reports whether f is a flag in place of a map, and whether that is false.
func (p *parser) turnedOff(f field) (isFlag, off bool) {
	if f.Value.Kind != tree.Scalar {
		return false, false
	}
	var quiet reader
	on := quiet.flag(f)
	return quiet.faults == 0, quiet.faults == 0 && !on
}

// movable says why a key cannot move l's refill, if it cannot.
func (p *parser) movable(f field, l *bucket.Limit) bool {
	switch {
	case !l.Algorithm.Refills():
		p.fail(f.Line, "%s: moves a refill, which a %s limit does not have; use a token_bucket or a leaky_bucket", f.Key, l.Algorithm)
	case l.CallerRate:
		p.fail(f.Line, "%s: cannot move a rate that the caller gives; leave out caller_rate", f.Key)
	default:
		return true
	}
	return false
}

// adaptive gives r its range. A variant with its own rate inherits none, as the limit's
// min and max were meant for another.
func (p *parser) adaptive(rule fields, r *bucket.Rule) {
	f, faults := rule["adaptive"], p.faults
	if rule["rate"].set() || f.set() {
		r.Adaptive = nil
	}
	if !f.set() {
		return
	}
	if _, off := p.turnedOff(f); off {
		return
	}
	fs := p.fields(f, &adaptiveSection)
	if fs == nil || !p.movable(f, r.Limit) {
		return
	}
	p.tunings = append(p.tunings, fs)
	least, most := r.Rate, r.Rate
	if rate, ok := p.rate(fs["min"], r.Limit); ok {
		least = rate
	}
	if rate, ok := p.rate(fs["max"], r.Limit); ok {
		most = rate
	}
	switch {
	case p.faults > faults, r.Rate.Period == 0 && !r.Unlimited: // The rate's own mistake has been noted.
	case !fs["min"].set() && !fs["max"].set():
		p.fail(f.Line, "adaptive: needs a max or a min, such as max: 300/s")
	case r.Rate.Count == 0:
		p.fail(f.Line, "adaptive: needs a rate to start from that neither blocks nor is unlimited")
	case least.Count == 0:
		p.fail(fs["min"].Line, "min: must be above zero")
	default:
		var within bool
		r.Adaptive, within = bucket.AdaptiveBetween(least, r.Rate, most)
		if !within {
			p.fail(f.Line, "adaptive: the rate of %s must be from the min of %s to the max of %s",
				r.Limit.Currency.Rate(r.Rate), r.Limit.Currency.Rate(least), r.Limit.Currency.Rate(most))
		}
	}
}

// tune reads what holds for all of a limit's rules, wherever it was set: they have one
// demand, and so one forecast.
func (p *parser) tune(s *selector, rule fields) {
	stated, l := fields{}, s.limit
	for _, fs := range p.tunings {
		for _, key := range tuningKeys {
			if first, f := stated[key], fs[key]; f.set() && !first.set() {
				stated[key] = f
			} else if f.set() && f.Value.Text != first.Value.Text {
				p.fail(f.Line, "%s: holds for the whole limit, and is set differently on line %d", key, first.Line)
			}
		}
	}
	if p.tunings == nil {
		return
	}
	t := defaultTuning
	t.Watch = p.flag(stated["watch"])
	if few, ok := p.whole(stated["few"], 1, maxFew); ok {
		t.Few = int(few)
	}
	if f := stated["confidence"]; f.set() {
		t.Confidence = p.confidence(f)
	}
	if f := stated["every"]; f.set() {
		const what = "whole seconds that divide an hour, such as 10s, 1m or 5m"
		t.Every = p.duration(f, time.Second, time.Hour, what)
		if t.Every > 0 && (t.Every%time.Second != 0 || time.Hour%t.Every != 0) {
			p.expected(f, what)
		}
	}
	p.adaptives++
	if p.adaptives == maxAdaptive+1 {
		p.fail(s.line, "adaptive: at most %d limits can have it", maxAdaptive)
	}
	if len(s.per) == 0 {
		p.warn(s.line, "adaptive: has no effect without per, since demand means many subjects and this limit has one")
	}
	if a := l.Rules[0].Adaptive; a != nil && !t.Watch && slices.ContainsFunc(l.Schedule, func(s bucket.Scaling) bool { return s.Scale > a.High }) {
		p.warn(rule["schedule"].Line, "schedule: scales the rate past the adaptive max of %s, and stops there", l.Currency.Rate(a.Max))
	}
	p.tunings = nil
	l.Tune(t)
}

func (p *parser) confidence(f field) float64 {
	const what = "a number from 0.5 to 0.999, such as 0.95"
	text, ok := p.text(f, what)
	number, percent := strings.CutSuffix(text, "%")
	n, valid := parseThousandths(strings.TrimSpace(number))
	confidence := float64(n) / 1000
	if percent {
		confidence = float64(n) / 100_000
	}
	if ok && (!valid || confidence < 0.5 || confidence > 0.999) {
		p.expected(f, what)
	}
	return confidence
}

// duration returns zero after a mistake.
func (p *parser) duration(f field, least, most time.Duration, what string) time.Duration {
	text, ok := p.text(f, what)
	d, err := ParseDuration(text)
	if ok && (err != nil || d < least || d > most) {
		p.expected(f, what)
		return 0
	}
	return d
}

func (p *parser) reputation(f field, l *bucket.Limit) *bucket.Reputation {
	if !f.set() {
		return nil
	}
	var fs fields
	switch isFlag, off := p.turnedOff(f); {
	case off:
		return nil
	case !isFlag:
		fs = p.fields(f, &reputationSection)
	}
	r := defaultReputation
	if least := fs["min"]; least.set() {
		r.Min = p.scale(least)
		if r.Min > bucket.Unscaled {
			p.fail(least.Line, "min: must be at most 1, where a new subject starts")
		}
	}
	if most, faults := fs["max"], p.faults; most.set() {
		r.Max = p.scale(most)
		if r.Max < bucket.Unscaled && p.faults == faults {
			p.fail(most.Line, "max: must be at least 1, where a new subject starts")
		}
	}
	if fs["half_life"].set() {
		r.HalfLife = p.duration(fs["half_life"], bucket.MinHalfLife, bucket.MaxHalfLife, "a duration from 10s to 366d, such as 7d")
	}
	if !p.movable(f, l) {
		return nil
	}
	return &r
}

// describeDuration spells d as a policy does.
func describeDuration(d time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		suffix string
	}{{bucket.Day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d%unit.length == 0 {
			return strconv.FormatInt(int64(d/unit.length), 10) + unit.suffix
		}
	}
	return d.String()
}

func describeAdaptive(r *bucket.Rule) string {
	if r.Adaptive == nil {
		return ""
	}
	return fmt.Sprintf("%s to %s", r.Limit.Currency.Rate(r.Adaptive.Min), r.Limit.Currency.Rate(r.Adaptive.Max))
}

// diffTuning compares a limit that is not adaptive as one with the defaults.
func diffTuning(limit string, before, after *bucket.Tuning) []Change {
	if after == nil {
		return nil
	}
	changes := diffSettings(limit, "adaptive: ", tuningSettings(cmp.Or(before, &defaultTuning)), tuningSettings(after))
	if before == nil {
		for i := range changes {
			changes[i].Warning = "" // Nothing has been learnt yet.
		}
	}
	return changes
}

func tuningSettings(t *bucket.Tuning) []setting {
	return []setting{
		{key: "confidence", shown: fmt.Sprint(t.Confidence)},
		{key: "every", shown: describeDuration(t.Every), warning: "what was learnt of this limit's demand is forgotten"},
		{key: "few", shown: strconv.Itoa(t.Few)},
		{key: "watch", shown: strconv.FormatBool(t.Watch)},
	}
}

func reputationSetting(r *bucket.Reputation) setting {
	if r == nil {
		return setting{key: "reputation", warning: "every subject's reputation is forgotten"}
	}
	return setting{key: "reputation", shown: describeReputation(r)}
}

func describeReputation(r *bucket.Reputation) string {
	return fmt.Sprintf("x%g to x%g, half-life %s", r.Min.Factor(), r.Max.Factor(), describeDuration(r.HalfLife))
}

// describeMoves says what can move r's rate, each part after a semicolon.
func describeMoves(r *bucket.Rule) (text string) {
	switch l := r.Limit; {
	case r.Adaptive != nil && l.Tuning.Watch:
		text = "; demand is watched, and would move the rate from " + describeAdaptive(r)
	case r.Adaptive != nil:
		text = "; demand moves the rate from " + describeAdaptive(r)
	}
	if r.Limit.Reputation != nil && !r.Unlimited {
		text += "; reputation scales the rate " + describeReputation(r.Limit.Reputation)
	}
	return text
}
