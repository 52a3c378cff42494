package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

func (p *parser) per(f field) (result per) {
	seen := map[string]bool{}
	var parts []string
	for _, item := range p.some(f) {
		const what = "an attribute such as ip, a list such as [tenant, user], or user|ip"
		text, ok := p.text(item, what)
		if ok && strings.Contains(text, ",") {
			p.expected(item, what)
			continue
		} else if !ok {
			continue
		}
		var c choice
		for part := range strings.SplitSeq(text, "|") {
			part = strings.TrimSpace(part)
			parts = append(parts, part)
			a := p.counted(part, item.Line)
			if seen[a.name] {
				p.fail(item.Line, "%s: %s is named twice", f.Key, quote(a.name))
			}
			seen[a.name], c = true, append(c, a)
		}
		result = append(result, c)
	}
	p.doubtStrayGroupings(parts, f.Line)
	if len(result) > maxPer {
		p.fail(f.Line, "%s: has %d entries; the most is %d", f.Key, len(result), maxPer)
		return nil
	}
	slices.SortFunc(result, func(a, b choice) int { return strings.Compare(a.names(), b.names()) })
	return result
}

// counted reads an attribute of `per`, and the words after it that group its values. A space
// parts them because ip/56 and lower(email) are valid names, and must stay so.
func (p *parser) counted(text string, line int) attribute {
	words := strings.Fields(text)
	if len(words) == 0 {
		return p.attribute(text, line)
	}
	p.mention(words[0], line, true)
	a := p.attribute(words[0], line)
	switch {
	case len(words) == 1:
	case a.slot == filter.IP && strings.HasPrefix(words[1], "/"):
		a.grouping = p.prefixLengths(words[1:], line)
	case a.slot != filter.IP && len(words) == 2 && strings.EqualFold(words[1], lowercase):
		a.grouping.lower = true
	default:
		p.fail(line, "per: %s is not an attribute's name; write several as [tenant, user], the first one present as user|ip, "+
			"networks as ip /24 /56, and any letter case as email %s", quote(text), lowercase)
	}
	return a
}

// prefixLengths reads /24 /56, or one length that is IPv4's if it can be.
func (p *parser) prefixLengths(words []string, line int) grouping {
	lengths := each(words, func(word string) int {
		number, slash := strings.CutPrefix(word, "/")
		n, err := strconv.ParseUint(number, 10, 8)
		if !slash || err != nil {
			return 0
		}
		return int(n)
	})
	switch {
	case len(lengths) > 1:
	case lengths[0] <= wholeIPv4:
		lengths = []int{lengths[0], usualIPv6}
	default:
		lengths = []int{wholeIPv4, lengths[0]}
	}
	if len(lengths) > 2 || !inRange(lengths[0], 1, wholeIPv4) || !inRange(lengths[1], 1, wholeIPv6) {
		p.fail(line, "per: expected a prefix length for IPv4, from /1 to /32, or for IPv6, up to /128, or both in that order as in ip /24 /56; found %s",
			quote(strings.Join(words, " ")))
		return grouping{}
	}
	return byNetwork(uint8(lengths[0]), uint8(lengths[1]))
}
