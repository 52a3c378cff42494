package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

// A main policy may declare parts, each a file of limits that one team keeps. The main policy says
// which requests a part sees, and how large it may be. The part knows nothing of either, so the two
// are parsed and stored apart, and [Policy.With] puts them together.

const (
	// MaxParts is how many parts a policy may declare.
	MaxParts = 64

	// maxPartName leaves a limit's own name most of the room.
	maxPartName = 64
)

// Part is a main policy's declaration of a part.
type Part struct {
	Name string
	// Share is the percentage of the largest policy that is set aside for it.
	Share int

	match filter.Condition
}

// Match describes, in one printable line, the requests that the part's limits may meet.
func (d *Part) Match() string { return conditionSetting("", d.match).shown }

// admits reports whether a request is within the part. A nil part is the whole policy.
func (d *Part) admits(r *filter.Request) bool { return d == nil || d.match.Fitting(r) >= 0 }

// Declares returns the declaration of a part, or nil.
func (p *Policy) Declares(name string) *Part {
	if i := slices.IndexFunc(p.Parts, func(d *Part) bool { return d.Name == name }); i >= 0 {
		return p.Parts[i]
	}
	return nil
}

// OutsidePart warns of each limit of a part that no request within the part's match can meet. p is a
// result of [Policy.With], and the lines are those of the part's file.
func (p *Policy) OutsidePart(name string) (warnings []Problem) {
	var prover filter.Prover
	for _, s := range p.selectors {
		if s.within == nil || s.within.Name != name {
			continue
		}
		var cause string
		switch within := s.within.match; {
		case s.filter.Match != nil && prover.Disjoint(within, s.filter.Match):
			cause = "its match contradicts"
		case s.filter.Except != nil && len(within) > 0 && prover.Covers(s.filter.Except, within):
			cause = "its except covers"
		default:
			continue
		}
		text := fmt.Sprintf("limit %q can never apply: %s the match of part %s, which is %s", s.limit.Name, cause, name, s.within.Match())
		warnings = append(warnings, Problem{s.line, text})
	}
	return warnings
}

// A part's name has no dot, so no two parts can have a limit of one name.
var partPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]*$`)

// CheckPartName returns why a text cannot name a part, as a *bucket.InputError.
func CheckPartName(name string) error {
	if len(name) > maxPartName || !partPattern.MatchString(name) {
		return bucket.Invalid("part", "expected a name of up to %d ASCII letters, digits, _ and -, such as payments, found %s", maxPartName, quote(name))
	}
	return nil
}

var (
	declarationSection = section{name: "a part's declaration", keys: []string{"match", "share"}}
	partSection        = section{name: "a part", keys: []string{"version", "limits"}}
)

// declarations reads `parts`.
func (p *parser) declarations(f field) {
	switch {
	case !f.set():
	case f.Value.Kind != tree.Map:
		p.expectedMap(f, "a map of names, such as {payments: {match: {service: payments}}}")
	case len(f.Value.Fields) > MaxParts:
		p.fail(f.Line, "parts: has %d entries; the most is %d", len(f.Value.Fields), MaxParts)
	default:
		for _, entry := range f.Value.Fields {
			p.declaration(field(entry))
		}
	}
}

func (p *parser) declaration(f field) {
	if err := CheckPartName(f.Key); err != nil {
		p.fail(f.Line, "%v", err)
		return
	}
	fs := p.fields(f, &declarationSection)
	if fs == nil {
		return
	}
	if !fs["match"].set() {
		p.fail(f.Line, "part %s needs a match, such as {service: %[1]s}; to let it limit every request, write match: {}", f.Key)
	}
	p.policy.Parts = append(p.policy.Parts, &Part{Name: f.Key, Share: p.partShare(fs["share"]), match: p.condition(fs["match"])})
}

func (p *parser) partShare(f field) int {
	const what = "a whole percentage from 1% to 99%"
	text, ok := p.text(f, what)
	if !ok {
		return defaultShare
	}
	number, hasSign := strings.CutSuffix(text, "%")
	percent, ok := parseWhole(strings.TrimSpace(number))
	if !ok || !hasSign || !inRange(percent, 1, 99) {
		p.expected(f, what)
		return defaultShare
	}
	return int(percent)
}

// ParsePart compiles the file of a part. Its limits get the part's name and a dot before their own,
// unless they have that already. Its error is a Problems, or that of [CheckPartName].
//
// The result is a policy of those limits alone, for [Policy.With].
func ParsePart(name string, source []byte) (*Policy, error) {
	if err := CheckPartName(name); err != nil {
		return nil, err
	}
	return parse(name, source)
}

// partDocument is document for a part's file.
func (p *parser) partDocument(root *tree.Node) {
	for _, entry := range root.Fields {
		if slices.Contains(policySection.keys, entry.Key) && !slices.Contains(partSection.keys, entry.Key) {
			p.fail(entry.Line, "%s: belongs in the main policy; a part has only limits", entry.Key)
		}
	}
	if p.faults > 0 {
		return
	}
	top := p.fields(field{Key: "the part", Line: root.Line, Value: root}, &partSection)
	if top == nil {
		return
	}
	p.word(top["version"], "1")
	p.pathStyleChosen = true // by the main policy
	p.limits(top["limits"], root.Line)
	p.doubtNames()
}

// qualified returns the whole name of a limit that the file at hand names on some line.
func (p *parser) qualified(name string, line int) string {
	if p.policy.Part == "" || name == "" {
		return name
	}
	prefix := p.policy.Part + "."
	whole := prefix + strings.TrimPrefix(name, prefix)
	if !validName(whole) {
		p.fail(line, "the name %s is longer than %d bytes", quote(whole), bucket.MaxNameBytes)
	}
	return whole
}

func diffParts(before, after *Policy) (changes []Change) {
	settings := func(d *Part) []setting {
		match := conditionSetting("match", d.match)
		match.warning = "its limits keep their buckets and overrides, and meet the requests that fit the new match"
		return []setting{match, {key: "share", shown: fmt.Sprint(d.Share, "%")}}
	}
	summary := func(d *Part) string { return fmt.Sprintf("%s: share %d%%, match %s", d.Name, d.Share, d.Match()) }
	for _, old := range before.Parts {
		if after.Declares(old.Name) == nil {
			changes = append(changes, Change{Kind: Removed, Text: summary(old),
				Warning: "its limits stop applying, and their buckets and overrides are set aside; " + untilUndone})
		}
	}
	for _, d := range after.Parts {
		if old := before.Declares(d.Name); old != nil {
			changes = append(changes, diffSettings("", d.Name+": ", settings(old), settings(d))...)
		} else {
			changes = append(changes, Change{Kind: Added, Text: summary(d)})
		}
	}
	for i := range changes {
		changes[i].Section = "parts"
	}
	return changes
}
