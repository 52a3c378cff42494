package policy

import (
	"cmp"
	"slices"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// Servers disagree on which path a target such as /api/sms/..%2F..%2Fz names, and Varco
// cannot know which is behind it. So such a request has several readings, and none of them
// may buy it anything: it meets each limit that one reading meets, under the strictest rule
// that any gives it.

// readings is a set of a request's paths, with a bit for each.
type readings uint8

func (r *request) ambiguous() bool { return len(r.paths) > 1 }

func (r *request) everyReading() readings { return 1<<len(r.paths) - 1 }

// read makes one of r's paths the one that filters and subjects see.
func (r *request) read(i int) {
	r.Values[filter.Path] = r.paths[i]
	r.hashed = r.hashed[:0]
}

// A meeting is how the readings of a request meet one limit.
type meeting struct {
	// admitted are those that meet it by themselves, and so replace what it replaces.
	admitted readings
	// standing are those on whose account it applies. It is empty if it does not.
	standing readings
}

func (s *selector) meeting(r *request) meeting {
	var matched, excepted readings
	for i := range r.paths {
		r.read(i)
		if s.within.admits(&r.Request) && (s.filter.Match == nil || s.filter.Match.Fitting(&r.Request) >= 0) {
			matched |= 1 << i
		}
		if s.filter.Except.Fitting(&r.Request) >= 0 {
			excepted |= 1 << i
		}
	}
	if excepted == r.everyReading() {
		return meeting{}
	}
	admitted := matched &^ excepted
	return meeting{admitted: admitted, standing: cmp.Or(admitted, matched)}
}

// strictest returns the draw of the first reading with the strictest rule, and leaves r at
// that reading. If there is no draw, it leaves r at the first.
func (s *selector) strictest(r *request, among readings) (draw bucket.Draw, ok bool) {
	chosen := 0
	for i := range r.paths {
		if among&(1<<i) == 0 {
			continue
		}
		r.read(i)
		subject, complete := r.subject(s.per)
		if !complete {
			continue
		}
		if rule := s.rule(r, subject); draw.Rule == nil || stricter(rule, draw.Rule) {
			draw, chosen = bucket.Draw{Rule: rule, Subject: subject, Tenant: s.tenantOf(r)}, i
		}
	}
	r.read(chosen)
	return draw, draw.Rule != nil
}

// settle leaves r at the reading by which s counts it.
func (s *selector) settle(r *request) {
	if r.ambiguous() {
		s.strictest(r, s.meeting(r).standing)
	}
}

// stricter reports whether a lets fewer requests through than b: in the long run, or else at
// once. The floats only put rules in order, and spend no units.
func stricter(a, b *bucket.Rule) bool {
	if a.Unlimited || b.Unlimited {
		return !a.Unlimited
	}
	pace := func(r *bucket.Rule) float64 {
		return float64(r.Rate.Count) / (dearness(r) * float64(max(r.Rate.Period, 1)))
	}
	atOnce := func(r *bucket.Rule) float64 { return float64(r.Capacity) / dearness(r) }
	return cmp.Or(cmp.Compare(pace(a), pace(b)), cmp.Compare(atOnce(a), atOnce(b))) < 0
}

// matchReadings is match for an ambiguous request.
func (p *Policy) matchReadings(c *bucket.Check, r *request, draws []bucket.Draw, use purpose) ([]bucket.Draw, error) {
	given := len(draws)
	r.meetings = r.meetings[:0]
	for _, s := range p.selectors {
		m := s.meeting(r)
		draw, ok := s.strictest(r, m.standing)
		if !ok {
			continue
		}
		draws = append(draws, draw)
		r.meetings = append(r.meetings, m)
		err := price(&draws[len(draws)-1], c, use)
		if err != nil {
			return draws[:given], err
		}
	}
	if p.replacing {
		draws = draws[:given+len(p.dropReplacedInEveryReading(draws[given:], c, r))]
	}
	return draws, nil
}

// dropReplacedInEveryReading keeps a limit that any reading meets without its replacement.
func (p *Policy) dropReplacedInEveryReading(draws []bucket.Draw, c *bucket.Check, r *request) []bucket.Draw {
	for i := range r.paths {
		for j, m := range r.meetings {
			if m.admitted&(1<<i) != 0 {
				r.replaced = append(r.replaced, p.Replaces(draws[j].Rule.Limit)...)
			}
		}
		p.addReplacedElsewhere(c, r)
		for j := range draws {
			if slices.Contains(r.replaced, draws[j].Rule.Limit) {
				r.meetings[j].standing &^= 1 << i
			}
		}
		r.forgetReplaced()
	}
	kept := draws[:0]
	for j, m := range r.meetings {
		if m.standing != 0 {
			kept = append(kept, draws[j])
		}
	}
	return kept
}

// ReplacesFor is [Policy.Replaces] for a check that meets l, and for the other checks of its
// request. It returns none if only some readings of the check's path meet l.
func (p *Policy) ReplacesFor(l *bucket.Limit, c *bucket.Check) []*bucket.Limit {
	s := p.byName[l.Name]
	if s == nil || s.replaces == nil {
		return nil
	}
	r := p.open(c.Attributes)
	defer p.close(r)
	if r.ambiguous() && s.meeting(r).admitted != r.everyReading() {
		return nil
	}
	return s.replaces
}
