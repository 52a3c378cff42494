package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

// A reader takes typed values from YAML. It notes each mistake and carries on,
// so that one run shows them all.
type reader struct {
	mistakes, warnings []Problem
	// faults counts mistakes, the repeated and unlisted ones too.
	faults int
}

// A field is a key and its value. Its Value is nil if the key was left out.
type field tree.Field

func (f field) set() bool { return f.Value != nil }

// fields is a map whose keys have been checked.
type fields map[string]field

func (r *reader) fail(line int, format string, args ...any) {
	r.faults++
	r.mistakes = note(r.mistakes, line, format, args...)
}

func (r *reader) warn(line int, format string, args ...any) {
	r.warnings = note(r.warnings, line, format, args...)
}

// note adds a problem once, however many aliases lead to it.
func note(problems []Problem, line int, format string, args ...any) []Problem {
	if len(problems) > maxProblems {
		return problems
	}
	p := Problem{line, strings.Map(printable, fmt.Sprintf(format, args...))}
	if slices.Contains(problems, p) {
		return problems
	}
	if len(problems) == maxProblems {
		p.Text = fmt.Sprintf("there are more; only %d are listed", maxProblems)
	}
	return append(problems, p)
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}

func byLine(problems []Problem) []Problem {
	slices.SortStableFunc(problems[:min(len(problems), maxProblems)], func(a, b Problem) int { return a.Line - b.Line })
	return problems
}

func (r *reader) expected(f field, what string) {
	found := f.Value.Kind.String()
	if f.Value.Kind == tree.Scalar {
		found = quote(f.Value.Text)
	}
	r.fail(f.Line, "%s: expected %s, found %s", f.Key, what, found)
}

var gluedColon = regexp.MustCompile(`^\w+:\S`)

// expectedMap is expected where a map belongs, which YAML takes for text if its colon has no space.
func (r *reader) expectedMap(f field, what string) {
	if gluedColon.MatchString(f.Value.Text) {
		r.fail(f.Value.Line, "%s: %s is read as one word; add a space after the colon", f.Key, quote(f.Value.Text))
		return
	}
	r.expected(f, what)
}

// fields returns nil if f is not a map.
func (r *reader) fields(f field, s *section) fields {
	if !f.set() {
		return nil
	}
	if f.Value.Kind != tree.Map {
		r.expectedMap(f, "a map with keys such as "+oneOf(s.keys[:min(len(s.keys), 4)]))
		return nil
	}
	known := fields{}
	for _, entry := range f.Value.Fields {
		if slices.Contains(s.keys, entry.Key) {
			known[entry.Key] = field(entry)
			continue
		}
		r.fail(entry.Line, "%s", s.refuse(entry.Key))
	}
	return known
}

// items returns the entries of a list, each under f's key and on its own line.
func (r *reader) items(f field, what string, most int) []field {
	switch {
	case !f.set():
	case f.Value.Kind != tree.List:
		r.expected(f, "a list of "+what+", each starting with a dash")
	case len(f.Value.Items) > most:
		r.fail(f.Line, "%s: has %d entries; the most is %d", f.Key, len(f.Value.Items), most)
	default:
		return oneOrMany(f)
	}
	return nil
}

// oneOrMany returns the entries of a list, or else f alone.
func oneOrMany(f field) []field {
	if !f.set() {
		return nil
	}
	if f.Value.Kind != tree.List {
		return []field{f}
	}
	items := make([]field, len(f.Value.Items))
	for i, item := range f.Value.Items {
		items[i] = field{Key: f.Key, Line: item.Line, Value: item}
	}
	return items
}

// some is oneOrMany for a list that must not be empty.
func (r *reader) some(f field) []field {
	items := oneOrMany(f)
	if f.set() && len(items) == 0 {
		r.fail(f.Line, "%s: the list is empty; give it an entry, or leave the key out", f.Key)
	}
	return items
}

// text returns f's single value, without the spaces around it.
func (r *reader) text(f field, what string) (string, bool) {
	if !f.set() {
		return "", false
	}
	if f.Value.Kind != tree.Scalar {
		r.expected(f, what)
		return "", false
	}
	return strings.TrimSpace(f.Value.Text), true
}

func (r *reader) whole(f field, least, most bucket.Units) (bucket.Units, bool) {
	what := fmt.Sprintf("a whole number from %d to %d", least, most)
	text, ok := r.text(f, what)
	if !ok {
		return 0, false
	}
	n, ok := parseWhole(text)
	if !ok || bucket.Units(n) < least || bucket.Units(n) > most {
		r.expected(f, what)
		return 0, false
	}
	return bucket.Units(n), true
}

var separators = strings.NewReplacer("-", "_", " ", "_")

// word returns which of words f is, whatever its letter case and separators.
func (r *reader) word(f field, words ...string) (index int, ok bool) {
	text, ok := r.text(f, oneOf(words))
	if !ok {
		return 0, false
	}
	index = slices.Index(words, separators.Replace(strings.ToLower(text)))
	if index < 0 {
		r.expected(f, oneOf(words))
		return 0, false
	}
	return index, true
}

func (r *reader) flag(f field) bool {
	const what = "true or false"
	text, ok := r.text(f, what)
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		if ok {
			r.expected(f, what)
		}
	}
	return false
}

// A name needs no escaping in a structured header, a metric's label or a shell.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:-]*$`)

func (r *reader) name(f field) string {
	what := fmt.Sprintf("up to %d ASCII letters, digits and _ . : -, such as sign-in", bucket.MaxNameBytes)
	name, ok := r.text(f, what)
	if ok && (!validName(name) || !namePattern.MatchString(name)) {
		r.expected(f, what)
		return ""
	}
	return name
}

// message returns f as one line, since a gateway may put it in a header.
func (r *reader) message(f field) string {
	if f.Value.Kind == tree.List || f.Value.Kind == tree.Map {
		r.fail(f.Line, "%s: expected a sentence, found %s; if it has a colon or brackets, quote it", f.Key, f.Value.Kind)
		return ""
	}
	text, _ := r.text(f, "a sentence")
	text = strings.Join(strings.FieldsFunc(text, func(c rune) bool { return c == '\n' || c == '\r' || c == '\t' }), " ")
	if len(text) > maxMessageBytes || strings.ContainsFunc(text, unicode.IsControl) {
		r.expected(f, fmt.Sprintf("up to %d bytes without control characters", maxMessageBytes))
	}
	return text
}
