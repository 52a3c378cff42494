package policy

import (
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
)

// Replaced is the attribute by which several checks of one request replace each
// other's limits. It has the names of limits to leave out, with spaces between.
// Only a limit that some other replaces can be left out so.
const Replaced = "envoy.replaced"

// Replaces returns the limits that a request does not meet if it meets l.
func (p *Policy) Replaces(l *bucket.Limit) []*bucket.Limit {
	if s := p.byName[l.Name]; s != nil {
		return s.replaces
	}
	return nil
}

// dropReplaced takes the replaced limits out of a check's draws. A limit that is
// replaced still replaces others, so the order of the policy does not matter.
func (p *Policy) dropReplaced(draws []bucket.Draw, c *bucket.Check, r *request) []bucket.Draw {
	for i := range draws {
		r.replaced = append(r.replaced, p.Replaces(draws[i].Rule.Limit)...)
	}
	p.addReplacedElsewhere(c, r)
	draws = slices.DeleteFunc(draws, func(d bucket.Draw) bool { return slices.Contains(r.replaced, d.Rule.Limit) })
	r.forgetReplaced()
	return draws
}

// addReplacedElsewhere adds the limits that the other checks of c's request replace.
func (p *Policy) addReplacedElsewhere(c *bucket.Check, r *request) {
	if i := slices.IndexFunc(c.Attributes, func(a bucket.Attribute) bool { return a.Name == Replaced }); i >= 0 {
		for name := range strings.SplitSeq(c.Attributes[i].Value, " ") {
			if s := p.byName[name]; s != nil && s.replacedBy != nil {
				r.replaced = append(r.replaced, s.limit)
			}
		}
	}
}

func (r *request) forgetReplaced() {
	clear(r.replaced)
	r.replaced = r.replaced[:0]
}

// A replacement is one name of a `replaces`. The limit may come later in the file.
type replacement struct {
	by   *selector
	name string
	line int
}

func (p *parser) replaces(s *selector, f field) {
	for _, item := range p.some(f) {
		if name := p.name(item); name != "" {
			p.replacements = append(p.replacements, replacement{s, p.qualified(name, item.Line), item.Line})
		}
	}
}

// linkReplacements runs once every limit is known.
func (p *parser) linkReplacements() {
	for _, r := range p.replacements {
		switch target := p.policy.byName[r.name]; {
		case p.faults > maxProblems:
		case target == nil && p.policy.Part != "":
			p.fail(r.line, "replaces: a part can replace only its own limits, and it has none named %s", quote(r.name))
		case target == nil:
			p.fail(r.line, "replaces: %s", p.policy.noSuchLimit(r.name))
		case target == r.by:
			p.fail(r.line, "replaces: a limit cannot replace itself")
		case !slices.Contains(r.by.replaces, target.limit):
			if slices.Contains(target.replaces, r.by.limit) {
				p.warn(r.line, "replaces: %q and %q replace each other, so a request that meets both has neither", r.name, r.by.limit.Name)
			}
			p.policy.replace(r.by, target)
		}
	}
}

// replace makes one limit replace another, in a policy that is being built.
func (p *Policy) replace(by, target *selector) {
	by.replaces = append(by.replaces, target.limit)
	target.replacedBy = append(target.replacedBy, by.limit.Name)
	p.replacing = true
}

func (s *selector) replacesSetting() setting {
	names := make([]string, len(s.replaces))
	for i, l := range s.replaces {
		names[i] = l.Name
	}
	return setting{key: "replaces", shown: strings.Join(abridged(names), ", "), exact: sortedSet(names)}
}
