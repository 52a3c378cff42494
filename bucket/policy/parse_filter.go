package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
	"github.com/varco-limiter/varco/bucket/policy/internal/normal"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

// maxAttributeNames is how many different attributes a policy can name.
const maxAttributeNames = 1000

// attribute checks a name, and gives it a slot.
func (p *parser) attribute(name string, line int) attribute {
	odd := func(c rune) bool { return c == '|' || c == ',' || unicode.IsSpace(c) || !unicode.IsPrint(c) }
	slot, known := p.policy.slots[name]
	switch {
	case known:
	case !validName(name) || strings.ContainsFunc(name, odd):
		p.fail(line, "%s is not an attribute's name: expected up to %d bytes without spaces, commas or |", quote(name), bucket.MaxNameBytes)
	case len(p.policy.slots) == maxAttributeNames:
		p.fail(line, "the policy names more than %d different attributes", maxAttributeNames)
	default:
		if name == "path" {
			p.adviseLoosePaths(line)
		}
		return p.policy.slotted(name)
	}
	if !known {
		slot = filter.MaxSlots - 1 // no attribute's, so that its values get no special reading
	}
	return attribute{name: name, slot: slot}
}

func (p *parser) filter(fs fields) filter.Filter {
	return filter.New(p.condition(fs["match"]), p.condition(fs["except"]))
}

func (p *parser) condition(f field) (c filter.Condition) {
	for _, item := range p.some(f) {
		if item.Value.Kind != tree.Map {
			p.expectedMap(item, "attributes and their values, such as {method: POST, path: /login}")
			continue
		}
		if len(item.Value.Fields) == 0 && f.Key == "except" {
			p.fail(item.Line, "except: an empty map fits every request; leave the key out")
		}
		clause := filter.Clause{}
		for _, entry := range item.Value.Fields {
			clause = append(clause, p.test(field(entry)))
		}
		c = append(c, clause)
	}
	return c
}

func (p *parser) test(f field) *filter.Test {
	p.mention(f.Key, f.Line, false)
	a := p.attribute(f.Key, f.Line)
	var values []filter.Value
	for _, item := range p.some(f) {
		switch {
		case item.Value.Kind == tree.Nothing && strings.Contains(f.Key, ":"):
			p.fail(f.Line, "%s has no value; a colon needs a space after it", quote(f.Key))
		case item.Value.Kind == tree.Nothing && strings.HasPrefix(f.Key, "/"):
			p.fail(f.Line, "%s has no value; inside { }, write several values as a list: [/a, /b]", quote(f.Key))
		case item.Value.Kind != tree.Scalar:
			p.expected(item, "a value to match, or a list of them")
		case len(item.Value.Text) > bucket.MaxValueBytes:
			p.expected(item, fmt.Sprintf("a value of up to %d bytes", bucket.MaxValueBytes))
		case a.slot == filter.Path:
			values = append(values, p.path(item)...)
		default:
			p.doubtValue(a.name, item)
			values = append(values, p.value(a, item))
		}
	}
	return filter.NewTest(a.name, a.slot, values)
}

// value spells a value as a request's would be.
func (p *parser) value(a attribute, f field) filter.Value {
	text := f.Value.Text
	if a.slot == filter.Method {
		if strings.ContainsAny(text, " ,|") {
			p.expected(f, "one method, or a list such as [GET, HEAD]")
		}
		return filter.Text(strings.Clone(new(normal.Buffer).Method(text)))
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		if prefix != prefix.Masked() {
			p.warn(f.Line, "%s: %s is read as the whole network %s", a.name, text, prefix.Masked())
		}
		return filter.Network(prefix.Masked())
	}
	if a.slot == filter.IP {
		return p.address(f)
	}
	if a.name == "eu" && !slices.Contains([]string{"true", "false", "*", ""}, text) {
		p.warn(f.Line, "eu: values are matched as typed, and GeoIP gives true or false, never %s", quote(text))
	}
	return filter.Text(text)
}

func (p *parser) address(f field) filter.Value {
	text := f.Value.Text
	if addr := normal.Addr(text); addr.IsValid() {
		return filter.Text(addr.String())
	}
	switch addressLike := strings.Trim(strings.ToLower(text), digits+"abcdef.:*") == ""; {
	case text == "", addressLike && strings.Contains(text, "*"):
		text = strings.ToLower(text)
	case strings.ContainsAny(text, digits) && strings.ContainsAny(text, ".:/"):
		p.expected(f, "an address, a network such as 192.0.2.0/24, or a list of them")
	default:
		p.warn(f.Line, "ip: %s is not an address, so it fits only a request with that very text", quote(text))
	}
	return filter.Text(text)
}

func isNetwork(text string) bool {
	_, err := netip.ParsePrefix(text)
	return err == nil
}
