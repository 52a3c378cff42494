package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// Replicas run what is in this file, in every region, and must all come to the same limits. So its
// results can never change. It also runs between two entries of the log, so it reads no text and builds no
// index: it shares those of the policies that it is given.

// Conflict is a way in which a part does not fit its main policy. A change that makes one is refused.
// But two regions can each accept one half of it at once, so [Policy.With] has an outcome for each.
type Conflict struct {
	Part string
	// Problem has a line of the part's file.
	Problem
	// Outcome says what is in force meanwhile.
	Outcome string
}

// partFacts is what With needs of a part, and would take too long to work out.
type partFacts struct {
	size size
	// loosened has each of its tests of a path as a main policy with loose paths needs it.
	loosened map[*filter.Test]*filter.Test
}

// finish completes a policy that was just parsed or loaded.
func (p *Policy) finish() {
	if p.Part == "" {
		return
	}
	p.facts = partFacts{size: p.measure(), loosened: map[*filter.Test]*filter.Test{}}
	for _, s := range p.selectors {
		for t := range s.tests {
			if t.Slot != filter.Path {
				continue
			}
			var values []filter.Value
			for _, v := range t.Values {
				values = append(values, loosePaths(v.Text)...)
			}
			p.facts.loosened[t] = filter.NewTest(t.Attribute, t.Slot, values)
		}
	}
}

// Main returns p without the limits of its parts.
func (p *Policy) Main() *Policy {
	if p.main != nil {
		return p.main
	}
	return p
}

// With returns p's main policy with some parts in force, whose limits follow its own in the order of
// their declarations. It ignores a part that is not declared. The result shares its limits with
// those that it was made of, and has the main policy's Source.
func (p *Policy) With(parts ...*Policy) (*Policy, []Conflict) {
	main := p.Main()
	c := composer{whole: &Policy{
		Source: main.Source, Regions: main.Regions, Fallback: main.Fallback, Gateway: main.Gateway, Parts: main.Parts,
		Warnings: main.Warnings, Advice: main.Advice, main: main, replacing: main.replacing,
		Limits: slices.Clone(main.Limits), selectors: slices.Clone(main.selectors),
		byName: maps.Clone(main.byName), byID: maps.Clone(main.byID), slots: maps.Clone(main.slots),
	}}
	for _, d := range main.Parts {
		if i := slices.IndexFunc(parts, func(part *Policy) bool { return part.Part == d.Name }); i >= 0 {
			c.whole.parts = append(c.whole.parts, parts[i])
		}
	}
	if c.whole.parts == nil {
		return main, nil
	}
	leftOut := c.giveSlots()
	for _, part := range c.whole.parts {
		if !slices.Contains(leftOut, part) {
			c.add(part)
		}
	}
	return c.whole, c.conflicts
}

// A composer puts one policy together.
type composer struct {
	whole     *Policy
	conflicts []Conflict
}

func (c *composer) conflict(part *Policy, line int, outcome, format string, args ...any) {
	c.conflicts = append(c.conflicts, Conflict{part.Part, Problem{line, fmt.Sprintf(format, args...)}, outcome})
}

// giveSlots gives the parts' attributes their slots, and returns the parts that there is no room for.
// Those within their shares come first, and always have room. One that is over its share stays in force if it
// can, since leaving it out would stop its limits.
func (c *composer) giveSlots() (leftOut []*Policy) {
	excess := func(part *Policy) string { return part.facts.size.excess(c.whole.Declares(part.Part).room()) }
	give := func(part *Policy) {
		for _, name := range part.Attributes() {
			c.whole.slotted(name)
		}
	}
	var oversize []*Policy
	for _, part := range c.whole.parts {
		if excess(part) == "" {
			give(part)
		} else {
			oversize = append(oversize, part)
		}
	}
	for _, part := range oversize {
		outcome := "it is in force all the same"
		if len(c.whole.slots)+len(part.slots) > maxSlotted {
			leftOut, outcome = append(leftOut, part), "none of its limits is in force"
		} else {
			give(part)
		}
		c.conflict(part, 1, outcome, "part %s %s in its share of %d%%", part.Part, excess(part), c.whole.Declares(part.Part).Share)
	}
	return leftOut
}

func (c *composer) add(part *Policy) {
	whole, declared := c.whole, c.whole.Declares(part.Part)
	for _, s := range part.selectors {
		l := s.limit
		if whole.byName[l.Name] != nil || whole.byID[l.ID] != nil {
			c.conflict(part, s.line, "only the main policy's is in force", "both part %s and the main policy have a limit named %q", part.Part, l.Name)
			continue
		}
		if l.Home != "" && !slices.Contains(whole.Regions, l.Home) {
			c.conflict(part, s.line, "it keeps that home", "the home of limit %s, %s, is not among the main policy's regions", l.Name, l.Home)
		}
		bound := *s
		bound.within = declared
		bound.per = each(s.per, func(names choice) choice { return each(names, c.attribute) })
		bound.tenant = each(s.tenant, func(names choice) choice { return each(names, c.attribute) })
		bound.filter = c.filter(part, s.filter)
		bound.variants = each(s.variants, func(f filter.Filter) filter.Filter { return c.filter(part, f) })
		whole.Limits, whole.selectors = append(whole.Limits, l), append(whole.selectors, &bound)
		whole.byName[l.Name], whole.byID[l.ID] = &bound, l
	}
	whole.replacing = whole.replacing || part.replacing
}

// attribute and filter return those of a part, with the slots and the style of paths of the whole.
func (c *composer) attribute(a attribute) attribute {
	a.slot = c.whole.slots[a.name]
	return a
}

func (c *composer) filter(part *Policy, f filter.Filter) filter.Filter {
	test := func(t *filter.Test) *filter.Test {
		if t.Slot == filter.Path && c.whole.Identify.LoosePaths {
			return part.facts.loosened[t]
		}
		moved := *t
		moved.Slot = c.whole.slots[t.Attribute]
		return &moved
	}
	clause := func(tests filter.Clause) filter.Clause { return each(tests, test) }
	return filter.Filter{Match: each(f.Match, clause), Except: each(f.Except, clause)}
}
