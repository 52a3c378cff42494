package policy

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
	"github.com/varco-limiter/varco/bucket/policy/internal/normal"
)

// A subject is a hash, so any text names some bucket. An operator who writes a network, a pattern or a
// list as a policy would gets the bucket of that very text, which no request ever meets: the block is
// accepted, and blocks nobody. What is here refuses such values.

// Per returns the names of the attributes that a limit counts by. Each entry has the alternatives
// of one part of its `per`, of which a subject needs the first that it has.
func (p *Policy) Per(limit string) (parts [][]string, _ error) {
	s := p.byName[limit]
	if s == nil {
		return nil, bucket.Invalid("limit", "%s", p.noSuchLimit(limit))
	}
	for _, c := range s.per {
		parts = append(parts, each(c, func(a attribute) string { return a.name }))
	}
	return parts, nil
}

// Shared reports whether a limit has one bucket for everyone, and if so, whether it has any use for some
// attributes: to be met at all, or to choose a variant.
func (p *Policy) Shared(limit string, attributes []bucket.Attribute) (shared, used bool) {
	s := p.byName[limit]
	if s == nil || len(s.per) > 0 {
		return false, false
	}
	with, without := p.open(attributes), p.open(nil)
	defer p.close(with)
	defer p.close(without)
	meets := func(r *request) bool { return s.within.admits(&r.Request) && s.filter.Admits(&r.Request) }
	return true, meets(with) && !meets(without) || s.rule(with, everyone) != s.rule(without, everyone)
}

// nameAddress readies r's ip for a limit that counts by it. A network of the length that the limit
// counts by is one subject, as any of its addresses is.
func (r *request) nameAddress(s *selector, a *attribute) error {
	value := r.Values[filter.IP]
	if r.countedAddr.IsValid() || !strings.ContainsAny(value, digits+"*/:") {
		return nil // A gateway may well send a word, such as "unknown".
	}
	network, err := netip.ParsePrefix(value)
	if err != nil {
		return bucket.Invalid("attributes.ip", "%s is not one address; give each address by itself, or for many, put networks such as 203.0.113.0/24 in the match of a variant of %q",
			quote(value), s.limit.Name)
	}
	addr, bits := network.Addr(), network.Bits()
	if addr.Is4In6() && bits >= wholeIPv6-wholeIPv4 {
		addr, bits = addr.Unmap(), bits-(wholeIPv6-wholeIPv4)
	}
	counted := int(cmp.Or(a.grouping.ipv6Bits, usualIPv6))
	if addr.Is4() {
		counted = int(cmp.Or(a.grouping.ipv4Bits, wholeIPv4))
	}
	switch {
	case bits == addr.BitLen():
		r.setIP(addr.String())
		return nil
	case bits == counted:
		ip := r.buffer.Address(addr) // Not setIP, which would take 64:ff9b:: for a client behind NAT64.
		r.Addr, r.Values[filter.IP], r.countedAddr, r.countedIP = ip.Addr, ip.Matched, ip.Addr, ip.Counted
		return nil
	case bits > counted:
		return bucket.Invalid("attributes.ip", "%s is only a part of a subject: limit %q counts each /%d as one, so give %s",
			value, s.limit.Name, counted, new(normal.Buffer).Network(netip.PrefixFrom(addr, counted)))
	case counted == addr.BitLen():
		return bucket.Invalid("attributes.ip", "%s is a network, and limit %q counts single addresses. %s", value, s.limit.Name, s.wayInPolicy("ip", value))
	}
	return bucket.Invalid("attributes.ip", "%s is many subjects: limit %q counts each /%d as one. %s", value, s.limit.Name, counted, s.wayInPolicy("ip", value))
}

// wayInPolicy says how to treat all the subjects alike that a value matches.
func (s *selector) wayInPolicy(name, match string) string {
	none := "rate: 0/s"
	if s.limit.Algorithm == bucket.Concurrency {
		none = "max: 0"
	}
	return "To cover them all, give the limit a variant in the policy; this one blocks: " +
		"variants: [{name: blocked, match: {" + name + ": " + quote(match) + "}, " + none + "}]"
}

// listOfWords is ada,bob or [ada, bob]. "Acme, Inc." and CN=ada,OU=sales are not.
var listOfWords = regexp.MustCompile(`^(?:[^\s,=]+(?:,[^\s,=]+)+|\[[^\[\]]*,[^\[\]]*\]|/[^\s,]*(?:, /[^\s,]*)+)$`)

// Literal checks attributes that a person has typed to name one subject of a limit. It refuses a value
// that looks like a pattern or a list. A request can carry any text, so the subject that really has such
// a value is named with it in double quotes, which Literal takes off. Its error is a *bucket.InputError.
func (p *Policy) Literal(limit string, attributes []bucket.Attribute) ([]bucket.Attribute, error) {
	s := p.byName[limit]
	if s == nil {
		return attributes, nil // Select says so.
	}
	for i, a := range attributes {
		if a.Name == "ip" || !strings.ContainsAny(a.Value, "*,") || !s.per.has(a.Name) {
			continue
		}
		inner, opened := strings.CutPrefix(a.Value, `"`)
		inner, closed := strings.CutSuffix(inner, `"`)
		const escape = "If it is one subject's own value, put it in double quotes"
		switch field := "attributes." + a.Name; {
		case opened && closed && !strings.Contains(inner, `"`):
			attributes = slices.Clone(attributes)
			attributes[i].Value = inner
		case strings.Contains(a.Value, "*"):
			return nil, bucket.Invalid(field, "is a pattern, and this takes one subject. %s. %s", s.wayInPolicy(a.Name, a.Value), escape)
		case listOfWords.MatchString(a.Value):
			return nil, bucket.Invalid(field, "is a list, and this takes one subject: name each by itself, or sync a file with a row for each. %s", escape)
		}
	}
	return attributes, nil
}

func (p per) has(name string) bool {
	return slices.ContainsFunc(p, func(c choice) bool {
		return slices.ContainsFunc(c, func(a attribute) bool { return a.name == name })
	})
}
