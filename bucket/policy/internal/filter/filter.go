// Package filter decides whether a request fits a `match` or an `except`.
package filter

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket/policy/internal/normal"
)

// Slot stands for an attribute's name. A policy numbers the names that it uses.
type Slot uint16

// The attributes that are normalised have the same slots in every policy.
const (
	IP Slot = iota
	Method
	Path
)

// MaxSlots is how many different attributes a policy can name.
const MaxSlots = 1024

// Request is the normalised attributes of a check. An absent one is empty.
type Request struct {
	Values [MaxSlots]string
	// Addr is the ip attribute, if that is an address.
	Addr netip.Addr
	// NAT64 lets an address from a translator fit as its IPv4 address. It still fits as
	// itself too, for the policies that name it so: Untranslated has that spelling of Addr
	// where Values has the other.
	NAT64        bool
	Untranslated string
}

// Filter is a `match` and an `except`. Its zero value admits every request.
type Filter struct {
	Match, Except Condition
	// These are nil for a short condition.
	match, except *clauseIndex
}

// New returns the filter of two conditions, either of which may be nil.
func New(match, except Condition) Filter {
	return Filter{Match: match, Except: except, match: newClauseIndex(match), except: newClauseIndex(except)}
}

// Admits reports whether r fits f's match, if it has one, and not its except.
func (f *Filter) Admits(r *Request) bool {
	return (f.Match == nil || f.Match.fits(f.match, r)) && !f.Except.fits(f.except, r)
}

// Condition fits when any of its clauses does.
type Condition []Clause

func (c Condition) fits(index *clauseIndex, r *Request) bool {
	if index != nil {
		return index.fits(r)
	}
	return c.Fitting(r) >= 0
}

// Fitting returns the index of the first clause that r fits, or -1.
func (c Condition) Fitting(r *Request) int {
	for i, clause := range c {
		if clause.Failing(r) == nil {
			return i
		}
	}
	return -1
}

// Clause fits when all of its tests do.
type Clause []*Test

// Failing returns the first test that r fails, or nil.
func (c Clause) Failing(r *Request) *Test {
	for _, t := range c {
		if !t.fits(r) {
			return t
		}
	}
	return nil
}

// Value is one thing that an attribute may be: a text, a pattern or a network.
type Value struct {
	// Text is normalised. In a pattern, * stands for any run of characters.
	Text    string
	Network netip.Prefix

	parts []string // a pattern's text between its stars
}

// Text returns the value for a text or a pattern.
func Text(text string) Value {
	if strings.Contains(text, "*") {
		return Value{Text: text, parts: strings.Split(text, "*")}
	}
	return Value{Text: text}
}

// Network returns the value that the addresses of p fit.
func Network(p netip.Prefix) Value { return Value{Text: p.String(), Network: p} }

// fitsPattern takes each part at its earliest place, which leaves the most room
// for the rest. So it never goes back, whatever the number of stars.
func fitsPattern(parts []string, s string) bool {
	if s == "" {
		return false // even * asks for the attribute to be there
	}
	s, ok := strings.CutPrefix(s, parts[0])
	if !ok {
		return false
	}
	for _, part := range parts[1 : len(parts)-1] {
		_, s, ok = strings.Cut(s, part)
		if !ok {
			return false
		}
	}
	return strings.HasSuffix(s, parts[len(parts)-1])
}

// Test fits when its attribute fits any of its values.
type Test struct {
	Attribute string
	Slot      Slot
	Values    []Value

	// Long lists of texts, networks and patterns are common, so none is scanned.
	few          []string
	many         map[string]bool
	networks     []netip.Prefix // sorted, and none inside another
	fewPatterns  [][]string
	manyPatterns *byEnds[[]string]
}

// scanUpTo is how many texts, patterns or clauses are quicker to compare than to look up.
const scanUpTo = 4

// NewTest returns the test of one attribute.
func NewTest(attribute string, slot Slot, values []Value) *Test {
	t := &Test{Attribute: attribute, Slot: slot, Values: values}
	var networks []netip.Prefix
	for _, v := range values {
		if v.parts != nil {
			t.fewPatterns = append(t.fewPatterns, v.parts)
			continue
		}
		if v.Network.IsValid() {
			networks = append(networks, v.Network)
		}
		t.few = append(t.few, v.Text)
	}
	if len(t.few) > scanUpTo {
		t.many = make(map[string]bool, len(t.few))
		for _, text := range t.few {
			t.many[text] = true
		}
		t.few = nil
	}
	if len(t.fewPatterns) > scanUpTo {
		t.manyPatterns = new(byEnds[[]string])
		for _, parts := range t.fewPatterns {
			t.manyPatterns.add(parts[0], parts[len(parts)-1], parts)
		}
		t.fewPatterns = nil
	}
	slices.SortFunc(networks, netip.Prefix.Compare)
	for _, n := range networks {
		if len(t.networks) == 0 || !t.networks[len(t.networks)-1].Overlaps(n) {
			t.networks = append(t.networks, n)
		}
	}
	return t
}

func (t *Test) fits(r *Request) bool {
	s := r.Values[t.Slot]
	if t.fitsText(s) || t.Slot == IP && r.Untranslated != "" && t.fitsText(r.Untranslated) {
		return true
	}
	if t.networks == nil {
		return false
	}
	addr := r.Addr
	if t.Slot != IP {
		addr = normal.Addr(s)
	}
	return t.fitsAddress(addr) || r.NAT64 && addr.Is6() && t.fitsAddress(normal.BehindNAT64(addr))
}

func (t *Test) fitsText(s string) bool {
	if slices.Contains(t.few, s) || t.many != nil && t.many[s] {
		return true
	}
	for _, parts := range t.fewPatterns {
		if fitsPattern(parts, s) {
			return true
		}
	}
	return t.manyPatterns != nil && t.manyPatterns.contains(s, func(parts []string) bool { return fitsPattern(parts, s) })
}

func (t *Test) fitsAddress(addr netip.Addr) bool {
	i, starts := slices.BinarySearchFunc(t.networks, addr, func(n netip.Prefix, a netip.Addr) int { return n.Addr().Compare(a) })
	return starts || i > 0 && t.networks[i-1].Contains(addr)
}
