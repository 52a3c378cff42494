package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/bucket"
)

const (
	maxThresholds = 8
	// maxThreshold leaves room for subjects that go on with credit.
	maxThreshold = 1000
	// keepForNotify is how long a limit with notify keeps usage, unless it says. A warning may
	// fire up to three days after its window.
	keepForNotify = 7 * bucket.Day
)

// notify reads a limit's thresholds, once its rules and its usage are known.
func (p *parser) notify(f field, l *bucket.Limit) {
	if !f.set() {
		return
	}
	if _, off := p.turnedOff(f); off {
		return
	}
	faults := p.faults
	for _, item := range p.some(f) {
		l.Notify = append(l.Notify, p.thresholds(item)...)
	}
	slices.Sort(l.Notify)
	l.Notify = slices.Compact(l.Notify)
	switch {
	case p.faults > faults:
	case len(l.Notify) > maxThresholds:
		p.fail(f.Line, "notify: it has %d thresholds; the most is %d", len(l.Notify), maxThresholds)
	case l.Algorithm != bucket.FixedWindow:
		p.fail(f.Line, "notify: a warning comes once in a window, and a %s limit has none that ends; write algorithm: fixed_window", l.Algorithm)
	default:
		p.checkNotifiedRules(f, l)
	}
	if l.KeepUsage == 0 {
		l.KeepUsage = keepForNotify
	}
}

// thresholds reads 80%, or several with commas between them.
func (p *parser) thresholds(f field) (all []bucket.Percent) {
	const what = "whole percentages from 1% to 1000%, such as [80%, 100%]"
	text, ok := p.text(f, what)
	if !ok {
		return nil
	}
	for word := range strings.SplitSeq(text, ",") {
		number, percent := strings.CutSuffix(strings.TrimSpace(word), "%")
		n, err := strconv.Atoi(strings.TrimSpace(number))
		if err != nil || !percent || !inRange(n, 1, maxThreshold) {
			p.expected(f, what)
			return nil
		}
		all = append(all, bucket.Percent(n))
	}
	return all
}

// checkNotifiedRules finds the rules whose windows are too short to warn in.
func (p *parser) checkNotifiedRules(f field, l *bucket.Limit) {
	for _, r := range l.Rules {
		if r.Capacity > 0 && r.Rate.Period < bucket.MinNotifyPeriod {
			p.fail(f.Line, "notify: needs windows of a minute or more, and %s has %s", ruleName(r), r.Rate)
			return
		}
	}
}

func notifySetting(l, before *bucket.Limit) setting {
	s := setting{key: "notify", shown: strings.Join(each(l.Notify, bucket.Percent.String), ", ")}
	isNew := func(p bucket.Percent) bool { return !slices.Contains(before.Notify, p) }
	switch {
	case !slices.ContainsFunc(l.Notify, isNew):
	case before.KeepUsage == 0:
		s.warning = "thresholds go by usage, which is counted only from now on, so warnings may be late or missing in the current window"
	default:
		s.warning = "subjects that are past a new threshold in the current window are warned at once"
	}
	return s
}
