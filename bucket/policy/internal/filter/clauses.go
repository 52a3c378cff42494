package filter

import "slices"

// clauseIndex finds, in a long condition, the few clauses that a request may fit. Each is filed
// under the values of one of its tests.
type clauseIndex struct {
	attributes []*clausesOf
	// others have no test to file them under, and are tried in turn.
	others Condition
}

// clausesOf has the clauses that are filed under one attribute.
type clausesOf struct {
	// first is one of that attribute's tests, for its slot.
	first    *Test
	texts    map[string][]Clause
	patterns byEnds[Clause]
}

// newClauseIndex returns nil for a condition that is quicker to scan.
func newClauseIndex(c Condition) *clauseIndex {
	if len(c) <= scanUpTo {
		return nil
	}
	x, crowds := new(clauseIndex), countValues(c)
	for _, clause := range c {
		if t := crowds.rarest(clause); t != nil {
			x.attribute(t).add(t, clause)
		} else {
			x.others = append(x.others, clause)
		}
	}
	return x
}

func (x *clauseIndex) attribute(t *Test) *clausesOf {
	i := slices.IndexFunc(x.attributes, func(a *clausesOf) bool { return a.first.Slot == t.Slot })
	if i < 0 {
		i, x.attributes = len(x.attributes), append(x.attributes, &clausesOf{first: t, texts: map[string][]Clause{}})
	}
	return x.attributes[i]
}

func (a *clausesOf) add(t *Test, c Clause) {
	for _, v := range t.Values {
		if v.parts == nil {
			a.texts[v.Text] = append(a.texts[v.Text], c)
		} else {
			a.patterns.add(v.parts[0], v.parts[len(v.parts)-1], c)
		}
	}
}

func (x *clauseIndex) fits(r *Request) bool {
	for _, a := range x.attributes {
		if a.fits(r.Values[a.first.Slot], r) || a.first.Slot == IP && r.Untranslated != "" && a.fits(r.Untranslated, r) {
			return true
		}
	}
	return x.others.Fitting(r) >= 0
}

func (a *clausesOf) fits(s string, r *Request) bool {
	fits := func(c Clause) bool { return c.Failing(r) == nil }
	return slices.ContainsFunc(a.texts[s], fits) || a.patterns.contains(s, fits)
}

// crowds counts the tests of a condition that would be filed in each place.
type crowds map[filing]int

type filing struct {
	slot       Slot
	head, tail string
}

func (t *Test) filing(v Value) filing {
	if v.parts == nil {
		return filing{t.Slot, v.Text, ""}
	}
	return filing{t.Slot, v.parts[0], v.parts[len(v.parts)-1]}
}

func countValues(c Condition) crowds {
	counts := crowds{}
	for _, t := range slices.Concat(c...) {
		for _, v := range t.Values {
			counts[t.filing(v)]++
		}
	}
	return counts
}

// rarest returns the test of c whose values the fewest others share: the path rather than the
// method. It passes over tests with a network, which fit more than their text.
func (counts crowds) rarest(c Clause) (best *Test) {
	var least int
	for _, t := range c {
		var crowd int
		for _, v := range t.Values {
			crowd = max(crowd, counts[t.filing(v)])
		}
		if t.networks == nil && (best == nil || crowd < least) {
			best, least = t, crowd
		}
	}
	return best
}
