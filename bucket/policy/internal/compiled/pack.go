package compiled

// A place names an entry of a table, counting from 1. Zero stands for an empty value.
type place int

// packedPolicy is the JSON that is stored. Each table is in the order of first use.
type packedPolicy struct {
	Policy
	Limits        []packedLimit `json:"limits,omitempty"`
	FallbackPerIP *packedLimit  `json:"fallback_per_ip,omitempty"`
	Parts         []packedPart  `json:"parts,omitempty"`

	Messages     []string          `json:"messages,omitempty"`
	Rules        []packedRule      `json:"rules,omitempty"`
	PriceLists   [][]Price         `json:"price_lists,omitempty"`
	ValueLists   [][]Value         `json:"value_lists,omitempty"`
	VariantLists [][]packedVariant `json:"variant_lists,omitempty"`
}

type packedLimit struct {
	Limit
	packedFilter
	Rules    []place `json:"rules"`
	Variants place   `json:"variants,omitzero"`
}

type packedPart struct {
	Part
	Match [][]packedTest `json:"match"`
}

type packedVariant struct {
	Variant
	packedFilter
}

type packedRule struct {
	Rule
	Message place `json:"message,omitzero"`
	Prices  place `json:"prices,omitzero"`
}

type packedFilter struct {
	Match  [][]packedTest `json:"match,omitempty"`
	Except [][]packedTest `json:"except,omitempty"`
}

type packedTest struct {
	Test
	Values place `json:"values"`
}

// A table keeps one entry for each key.
type table[K comparable, T any] struct {
	entries []T
	places  map[K]place
}

func (t *table[K, T]) add(key K, entry T) place {
	if t.places == nil {
		t.places = map[K]place{}
	}
	if t.places[key] == 0 {
		t.entries = append(t.entries, entry)
		t.places[key] = place(len(t.entries))
	}
	return t.places[key]
}

// A packer fills the tables of one policy. The key of a rule or a list is its JSON.
type packer struct {
	messages     table[string, string]
	rules        table[string, packedRule]
	priceLists   table[string, []Price]
	valueLists   table[string, []Value]
	variantLists table[string, []packedVariant]
}

func pack(p *Policy) *packedPolicy {
	var k packer
	packed := &packedPolicy{Policy: *p}
	for _, l := range p.Limits {
		packed.Limits = append(packed.Limits, k.limit(l))
	}
	if p.FallbackPerIP != nil {
		packed.FallbackPerIP = new(k.limit(*p.FallbackPerIP))
	}
	for _, d := range p.Parts {
		packed.Parts = append(packed.Parts, packedPart{d, k.condition(d.Match)})
	}
	packed.Messages = k.messages.entries
	packed.Rules = k.rules.entries
	packed.PriceLists = k.priceLists.entries
	packed.ValueLists = k.valueLists.entries
	packed.VariantLists = k.variantLists.entries
	return packed
}

func (k *packer) limit(l Limit) packedLimit {
	packed := packedLimit{Limit: l, packedFilter: k.filter(l.Filter)}
	for _, r := range l.Rules {
		packed.Rules = append(packed.Rules, k.rule(r))
	}
	var variants []packedVariant
	for _, v := range l.Variants {
		variants = append(variants, packedVariant{v, k.filter(v.Filter)})
	}
	if variants != nil {
		packed.Variants = k.variantLists.add(string(marshal(variants)), variants)
	}
	return packed
}

func (k *packer) rule(r Rule) place {
	packed := packedRule{Rule: r}
	if r.Message != "" {
		packed.Message = k.messages.add(r.Message, r.Message)
	}
	if r.Prices != nil {
		packed.Prices = k.priceLists.add(string(marshal(r.Prices)), r.Prices)
	}
	return k.rules.add(string(marshal(packed)), packed)
}

func (k *packer) filter(f Filter) packedFilter {
	return packedFilter{Match: k.condition(f.Match), Except: k.condition(f.Except)}
}

func (k *packer) condition(c Condition) (packed [][]packedTest) {
	for _, clause := range c {
		tests := make([]packedTest, len(clause))
		for i, t := range clause {
			tests[i] = packedTest{t, k.valueLists.add(string(marshal(t.Values)), t.Values)}
		}
		packed = append(packed, tests)
	}
	return packed
}
