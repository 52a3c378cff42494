package policy

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// A grouping counts several values of an attribute as one. Its zero value counts each by
// itself, and IPv6 addresses by their /64.
//
// It is no part of a limit's ID. So a change keeps the buckets and overrides of the subjects
// that it leaves as they were, such as every IPv4 client's when IPv6 goes to /56.
type grouping struct {
	ipv4Bits, ipv6Bits uint8 // zero for the default
	lower              bool
}

const (
	wholeIPv4, wholeIPv6 = 32, 128
	usualIPv6            = 64

	lowercase = "lowercase"
)

func byNetwork(ipv4Bits, ipv6Bits uint8) (g grouping) {
	if ipv4Bits != wholeIPv4 {
		g.ipv4Bits = ipv4Bits
	}
	if ipv6Bits != usualIPv6 {
		g.ipv6Bits = ipv6Bits
	}
	return g
}

// String spells g as it follows an attribute's name in a policy.
func (g grouping) String() string {
	switch {
	case g.lower:
		return " " + lowercase
	case g == grouping{}:
		return ""
	case g.ipv6Bits == 0:
		return fmt.Sprintf(" /%d", g.ipv4Bits)
	case g.ipv4Bits == 0 && g.ipv6Bits > wholeIPv4:
		return fmt.Sprintf(" /%d", g.ipv6Bits)
	}
	return fmt.Sprintf(" /%d /%d", cmp.Or(g.ipv4Bits, wholeIPv4), g.ipv6Bits)
}

// counted returns the value that a subject takes from a.
func (r *request) counted(a *attribute) string {
	switch g := a.grouping; {
	case g.lower:
		return r.buffer.Lower(r.Values[a.slot])
	case a.slot != filter.IP:
		return r.Values[a.slot]
	case g.ipv4Bits != 0 && r.countedAddr.Is4():
		return r.buffer.Network(netip.PrefixFrom(r.countedAddr, int(g.ipv4Bits)))
	case g.ipv6Bits != 0 && r.countedAddr.Is6():
		return r.buffer.Network(netip.PrefixFrom(r.countedAddr, int(g.ipv6Bits)))
	}
	return r.countedIP
}

func (p per) groupingsForm() (form []compiled.Grouping) {
	for _, c := range p {
		for _, a := range c {
			if g := a.grouping; g != (grouping{}) {
				form = append(form, compiled.Grouping{Attribute: a.name, IPv4Bits: g.ipv4Bits, IPv6Bits: g.ipv6Bits, Lowercase: g.lower})
			}
		}
	}
	return form
}

func (p per) loadGrouping(form compiled.Grouping) {
	for _, c := range p {
		for i := range c {
			if c[i].name == form.Attribute {
				c[i].grouping = grouping{ipv4Bits: form.IPv4Bits, ipv6Bits: form.IPv6Bits, lower: form.Lowercase}
			}
		}
	}
}

func soundGrouping(g compiled.Grouping) bool {
	return g.IPv4Bits <= wholeIPv4 && g.IPv6Bits <= wholeIPv6
}

// perSetting warns by what the change from before does to the limit's buckets.
func (s *selector) perSetting(before *selector) setting {
	counts := setting{key: "per", shown: s.per.String(), warning: afresh}
	if s.limit.ID == before.limit.ID {
		counts.warning = "subjects are regrouped: those whose value is now counted as another start afresh, without their credit and overrides"
	}
	return counts
}
