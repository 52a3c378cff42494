package format1

import (
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

// attribute checks and counts a name that n gives.
func (c *compiler) attribute(n *node, name string) string {
	odd := func(r rune) bool { return r == '|' || r == ',' || unicode.IsSpace(r) || !unicode.IsPrint(r) }
	n.require(name != "" && len(name) <= 256 && !strings.ContainsFunc(name, odd), "an attribute's name")
	c.attributes[name] = true
	n.require(len(c.attributes) <= 1000, "up to 1000 attributes")
	return name
}

func (c *compiler) per(n *node) (per [][]string) {
	seen := map[string]bool{}
	for _, item := range n.some() {
		var choice []string
		for name := range strings.SplitSeq(item.text(), "|") {
			name = c.attribute(item, strings.TrimSpace(name))
			item.require(!seen[name], "each attribute once")
			seen[name] = true
			choice = append(choice, name)
		}
		per = append(per, choice)
	}
	n.require(len(per) <= 8, "up to 8 entries")
	slices.SortFunc(per, func(a, b []string) int { return strings.Compare(strings.Join(a, "|"), strings.Join(b, "|")) })
	return per
}

func (c *compiler) filter(fs fields) compiled.Filter {
	for _, item := range fs["except"].some() {
		item.require(len(item.pairs()) > 0, "an attribute in except")
	}
	return compiled.Filter{Match: c.condition(fs["match"]), Except: c.condition(fs["except"])}
}

func (c *compiler) condition(n *node) (condition compiled.Condition) {
	for _, item := range n.some() {
		var clause compiled.Clause
		for _, e := range item.pairs() {
			test := compiled.Test{Attribute: c.attribute(e.value, e.key)}
			for _, value := range e.value.some() {
				test.Values = append(test.Values, value.valueOf(e.key))
			}
			clause = append(clause, test)
		}
		condition = append(condition, clause)
	}
	return condition
}

// valueOf spells a value as a request's would be. The spaces around it count.
func (n *node) valueOf(attribute string) compiled.Value {
	text := n.raw
	n.require(n.kind == scalar && len(text) <= 8<<10, "a value of up to 8 KiB")
	network, err := netip.ParsePrefix(text)
	switch {
	case attribute == "method":
		n.require(!strings.ContainsAny(text, " ,|"), "one method")
		text = upperASCII(text)
	case attribute == "path":
		n.require(!strings.Contains(strings.ToUpper(text), "%2A"), "a star that is not escaped")
		text = normalPath(text)
	case err == nil:
		return compiled.Value{Network: normalNetwork(network)}
	case attribute == "ip":
		text = n.ip()
	}
	return compiled.Value{Text: compiled.Text(text)}
}

// ip reads an address, a pattern of addresses, or a text that is nothing like one.
func (n *node) ip() string {
	if addr := normalAddr(n.raw); addr.IsValid() {
		return addr.String()
	}
	lower := strings.ToLower(n.raw)
	if strings.Trim(lower, digits+"abcdef.:*") == "" && strings.Contains(lower, "*") {
		return lower
	}
	n.require(!strings.ContainsAny(n.raw, digits) || !strings.ContainsAny(n.raw, ".:/"), "an address")
	return n.raw
}
