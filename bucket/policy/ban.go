package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

var banSection = section{name: "ban", keys: []string{"for", "factor", "max", "forget"}}

const (
	minBan        = time.Millisecond
	defaultForget = bucket.Day
)

// ban reads the key `ban`, which is a map, or the duration of its `for` alone.
func (p *parser) ban(f field, s *selector) *bucket.BanRule {
	if !f.set() {
		return nil
	}
	if _, off := p.turnedOff(f); off {
		return nil
	}
	faults, fs := p.faults, fields{"for": f}
	if f.Value.Kind != tree.Scalar || gluedColon.MatchString(f.Value.Text) {
		fs = p.fields(f, &banSection)
	}
	if !fs["for"].set() && p.faults == faults {
		p.fail(f.Line, "ban: needs for, the length of a first ban, as in ban: {for: 15m}")
	}
	const length = "a duration from 1ms to 366d, such as 15m"
	r := &bucket.BanRule{Factor: bucket.Unscaled, Max: bucket.MaxBan, Forget: defaultForget}
	r.For = p.duration(fs["for"], minBan, bucket.MaxBan, length)
	if fs["factor"].set() {
		r.Factor = p.scale(fs["factor"])
	}
	if fs["max"].set() {
		r.Max = p.duration(fs["max"], minBan, bucket.MaxBan, length)
	}
	if fs["forget"].set() {
		r.Forget = p.duration(fs["forget"], 0, bucket.MaxBan, "a duration from 0s to 366d, such as 7d")
	}
	switch {
	case p.faults > faults:
	case r.Factor < bucket.Unscaled:
		p.fail(fs["factor"].Line, "factor: must be at least 1, or each ban would be shorter than the last")
	case r.Max < r.For:
		p.fail(fs["max"].Line, "max: %s is shorter than a first ban, which is for %s", describeDuration(r.Max), describeDuration(r.For))
	case r.Factor == bucket.Unscaled && !fs["factor"].set() && (fs["max"].set() || fs["forget"].set()):
		p.warn(f.Line, "ban: max and forget have no effect without a factor, such as factor: 2")
	case len(s.per) == 0:
		p.warn(f.Line, "ban: limit %q has no per, so one caller who runs into it gets everyone banned", s.limit.Name)
	}
	return r
}

func soundBan(r *compiled.Ban) bool {
	return inRange(r.For, minBan, r.Max) && r.Max <= bucket.MaxBan && inRange(r.Forget, 0, bucket.MaxBan) &&
		inRange(r.Factor, bucket.Unscaled, bucket.MaxScale)
}

func banSetting(r *bucket.BanRule) setting {
	s := setting{key: "ban"}
	if r != nil {
		s.shown, s.exact = describeBan(r), fmt.Sprint(*r)
	}
	return s
}

func describeBan(r *bucket.BanRule) string {
	text := "for " + describeDuration(r.For)
	if r.Factor == bucket.Unscaled {
		return text
	}
	return fmt.Sprintf("%s, then %g times longer each time up to %s, until %s pass without one",
		text, float64(r.Factor)/float64(bucket.Unscaled), describeDuration(r.Max), describeDuration(r.Forget))
}

// Label names the subject that some attributes have under l, in text that may be stored and shown:
// `tenant=acme api_key=****`, or `everyone` without a `per`. It has nothing of a value that may be a
// secret, no control characters, and at most bucket.MaxWhoseBytes bytes.
func (p *Policy) Label(l *bucket.Limit, attributes []bucket.Attribute) string {
	var text strings.Builder
	known := p.EachCounted(l, attributes, func(name, value string) {
		if !isPlain(name) {
			value = Masked
		}
		if text.Len() > 0 {
			text.WriteByte(' ')
		}
		text.WriteString(name)
		text.WriteByte('=')
		text.WriteString(value[:min(len(value), bucket.MaxWhoseBytes)])
	})
	if known && text.Len() == 0 {
		return "everyone"
	}
	const cut = "…"
	whose := strings.Map(printable, text.String())
	if len(whose) > bucket.MaxWhoseBytes {
		whose = strings.ToValidUTF8(whose[:bucket.MaxWhoseBytes-len(cut)], "") + cut
	}
	return whose
}
