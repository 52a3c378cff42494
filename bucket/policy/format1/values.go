package format1

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/bucket"
)

// fields is a map whose keys have been checked.
type fields map[string]*node

// fields reads a map that may have the given keys, which spaces separate.
func (n *node) fields(keys string) fields {
	fs := fields{}
	known := strings.Fields(keys)
	for _, e := range n.pairs() {
		if !slices.Contains(known, e.key) {
			panic(refusal{e.value.line, "unknown key " + strconv.Quote(e.key)})
		}
		fs[e.key] = e.value
	}
	return fs
}

func (n *node) pairs() []entry {
	if n == nil {
		return nil
	}
	n.require(n.kind == mapping, "a map")
	return n.entries
}

func (n *node) list(most int) []*node {
	if n == nil {
		return nil
	}
	n.require(n.kind == sequence && len(n.items) <= most, "a list of up to "+strconv.Itoa(most))
	return n.items
}

// oneOrMany returns the entries of a list, or else n alone.
func (n *node) oneOrMany() []*node {
	switch {
	case n == nil:
		return nil
	case n.kind == sequence:
		return n.items
	}
	return []*node{n}
}

// some is oneOrMany for a list that must not be empty.
func (n *node) some() []*node {
	items := n.oneOrMany()
	n.require(n == nil || len(items) > 0, "an entry")
	return items
}

// text returns a single value without the spaces around it, or nothing for a nil node.
func (n *node) text() string {
	if n == nil {
		return ""
	}
	n.require(n.kind == scalar, "a single value")
	return strings.TrimSpace(n.raw)
}

func (n *node) matching(pattern *regexp.Regexp) string {
	text := n.text()
	n.require(n == nil || pattern.MatchString(text), "a name")
	return text
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,255}$`)

func (n *node) name() string { return n.matching(namePattern) }

var separators = strings.NewReplacer("-", "_", " ", "_")

// word returns which of words n is, whatever its letter case and separators. The first
// is the default.
func (n *node) word(words ...string) string {
	if n == nil {
		return words[0]
	}
	word := separators.Replace(strings.ToLower(n.text()))
	n.require(slices.Contains(words, word), "one of "+strings.Join(words, ", "))
	return word
}

// flag is false by default.
func (n *node) flag() bool {
	word := n.word("false", "no", "off", "true", "yes", "on")
	return word == "true" || word == "yes" || word == "on"
}

// is reports whether n is that word, in any letter case.
func (n *node) is(word string) bool {
	return n != nil && n.kind == scalar && strings.EqualFold(n.text(), word)
}

const (
	digits   = "0123456789"
	maxUnits = 999_999_999_999_999
)

func (n *node) whole(byDefault, least, most bucket.Units) bucket.Units {
	if n == nil {
		return byDefault
	}
	number := bucket.Units(n.digitsIn(n.text()))
	n.require(least <= number && number <= most, "a number within its range")
	return number
}

// digitsIn reads a part of n's text as decimal digits, which underscores may group.
func (n *node) digitsIn(part string) int64 {
	number, err := strconv.ParseUint(strings.ReplaceAll(part, "_", ""), 10, 63)
	n.require(err == nil, "a whole number")
	return int64(number)
}

// thousandthsIn reads a part of n's text as a number with up to three decimals.
func (n *node) thousandthsIn(part string) int64 {
	whole, fraction, _ := strings.Cut(part, ".")
	n.require(whole+fraction != "" && strings.Trim(whole+fraction, digits) == "", "a number")
	fraction = strings.TrimRight(fraction, "0")
	n.require(len(fraction) <= 3, "up to three decimals")
	return n.digitsIn(whole + (fraction + "000")[:3])
}

// Scales are in thousandths.
const (
	unscaled = 1000
	maxScale = 1000 * unscaled
)

func (n *node) scale(byDefault, least, most bucket.Scale) bucket.Scale {
	if n == nil {
		return byDefault
	}
	scale := bucket.Scale(n.thousandthsIn(n.text()))
	n.require(least <= scale && scale <= most, "a scale within its range")
	return scale
}

// percentage returns the thousandths of a number, and whether a percent sign follows it.
func (n *node) percentage() (thousandths int64, percent bool) {
	number, percent := strings.CutSuffix(n.text(), "%")
	return n.thousandthsIn(strings.TrimSpace(number)), percent
}
