package compiled

import "fmt"

// maxParts stops a few places from standing for gigabytes. It counts variants, clauses,
// tests and values wherever they are used, and is twice what a source can have.
const maxParts = 8 << 20

// An unpacker puts the entries of tables back where they are used. It keeps its first
// error, and does little after that.
type unpacker struct {
	from  *packedPolicy
	parts int
	err   error
}

func unpack(packed *packedPolicy) (*Policy, error) {
	u := &unpacker{from: packed}
	p := packed.Policy
	for _, l := range packed.Limits {
		p.Limits = append(p.Limits, u.limit(l))
	}
	if packed.FallbackPerIP != nil {
		p.FallbackPerIP = new(u.limit(*packed.FallbackPerIP))
	}
	for _, d := range packed.Parts {
		d.Part.Match = u.condition(d.Match)
		p.Parts = append(p.Parts, d.Part)
	}
	if u.err != nil {
		return nil, u.err
	}
	return &p, nil
}

func entry[T any](u *unpacker, table []T, at place) (found T) {
	switch {
	case u.err != nil, at == 0:
	case u.parts > maxParts:
		u.err = fmt.Errorf("it has more than %d parts", maxParts)
	case at < 0, int(at) > len(table):
		u.err = fmt.Errorf("it names entry %d of a table that has %d", at, len(table))
	default:
		found = table[at-1]
	}
	return found
}

func (u *unpacker) limit(packed packedLimit) Limit {
	l := packed.Limit
	l.Filter = u.filter(packed.packedFilter)
	for _, at := range packed.Rules {
		r := entry(u, u.from.Rules, at)
		r.Rule.Message = entry(u, u.from.Messages, r.Message)
		r.Rule.Prices = entry(u, u.from.PriceLists, r.Prices)
		u.parts += len(r.Rule.Prices)
		l.Rules = append(l.Rules, r.Rule)
	}
	for _, v := range entry(u, u.from.VariantLists, packed.Variants) {
		u.parts++
		v.Filter = u.filter(v.packedFilter)
		l.Variants = append(l.Variants, v.Variant)
	}
	return l
}

func (u *unpacker) filter(packed packedFilter) Filter {
	return Filter{Match: u.condition(packed.Match), Except: u.condition(packed.Except)}
}

func (u *unpacker) condition(packed [][]packedTest) (c Condition) {
	for _, tests := range packed {
		var clause Clause
		for _, t := range tests {
			t.Test.Values = entry(u, u.from.ValueLists, t.Values)
			u.parts += 1 + len(t.Test.Values)
			clause = append(clause, t.Test)
		}
		u.parts++
		c = append(c, clause)
	}
	return c
}
