package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/varco-limiter/varco/bucket/policy"
)

// MaxFileBytes is the size of the largest file that is imported.
const MaxFileBytes = policy.MaxSourceBytes

// maxMistakes is how many are listed. Every warning is.
const maxMistakes = 100

// File is one of envoyproxy/ratelimit's configuration files.
type File struct {
	Name   string
	Source []byte
}

// Options are the settings of envoyproxy/ratelimit that change what its files mean.
type Options struct {
	// MergeDomains is MERGE_DOMAIN_CONFIG: several files may share a domain.
	MergeDomains bool
}

// Note is a mistake in a file, or a warning about it. Its text is one printable line.
type Note struct {
	File string
	Line int
	Text string
}

func (n Note) String() string { return fmt.Sprintf("%s:%d: %s", n.File, n.Line, n.Text) }

// Mistakes is the error of files that were refused.
type Mistakes []Note

func (ms Mistakes) Error() string {
	lines := make([]string, len(ms))
	for i, m := range ms {
		lines[i] = m.String()
	}
	return strings.Join(lines, "\n")
}

// Import returns a valid policy that answers descriptors as files do. Its warnings
// name all that it does not carry over, and head the policy as comments too.
func Import(files []File, o Options) (source []byte, warnings []Note, err error) {
	r := &report{files: files}
	var domains []*domain
	for i, file := range files {
		if d := (reader{r, i}).domain(file.Source); d != nil {
			domains = r.join(domains, d, o)
		}
	}
	for _, d := range domains {
		r.refuseTwins(d.nodes)
		r.readJoined(d.nodes)
	}
	if r.mistakes != nil {
		return nil, nil, r.refusal()
	}
	t := translator{report: r, taken: map[string]bool{}}
	for _, d := range domains {
		t.domain(d)
	}
	if r.mistakes != nil {
		return nil, nil, r.refusal()
	}
	// The policy's own parser has the last word, said of the rules that it came from.
	body, origin := t.print()
	p, err := policy.Parse(body)
	if problems, ok := errors.AsType[policy.Problems](err); ok {
		for _, problem := range problems {
			r.fail(origin(problem.Line), "cannot be carried over: %s", problem.Text)
		}
		return nil, nil, r.refusal()
	}
	for _, w := range p.Warnings {
		r.warn(origin(w.Line), "%s", w.Text)
	}
	warnings = r.notes(r.warnings)
	source = append(heading(warnings), body...)
	if len(source) > policy.MaxSourceBytes {
		return nil, nil, fmt.Errorf("with its %d warnings, the policy would be larger than %d MiB", len(warnings), policy.MaxSourceBytes>>20)
	}
	return source, warnings, nil
}

// join adds one file's domain to the others.
func (r *report) join(domains []*domain, d *domain, o Options) []*domain {
	if _, err := netip.ParsePrefix(d.name); err == nil || strings.Contains(d.name, "*") {
		r.fail(d.at, "domain: %.80q cannot be carried over, since a policy reads it as a pattern or a network; rename it here and in Envoy", d.name)
	}
	switch i := slices.IndexFunc(domains, func(other *domain) bool { return other.name == d.name }); {
	case i < 0:
		return append(domains, d)
	case o.MergeDomains:
		domains[i].nodes = append(domains[i].nodes, d.nodes...)
	default:
		r.fail(d.at, "domain: %.80q is also in %s; if the service ran with MERGE_DOMAIN_CONFIG, add --merge-domains", d.name, r.where(domains[i].at))
	}
	return domains
}

func (r *report) refuseTwins(nodes []*node) {
	seen := map[Entry]place{}
	for _, n := range nodes {
		if first, twin := seen[n.Entry]; twin {
			r.fail(n.at, "this descriptor has the same key and value as the one at %s", r.where(first))
		} else {
			seen[n.Entry] = n.at
		}
		r.refuseTwins(n.nodes)
	}
}

// A place is a line of one of the files.
type place struct{ file, line int }

type remark struct {
	at   place
	text string
}

// A report is what there is to say of some files.
type report struct {
	files              []File
	mistakes, warnings []remark
}

func (r *report) fail(at place, format string, args ...any) {
	r.mistakes = append(r.mistakes, remark{at, fmt.Sprintf(format, args...)})
}

func (r *report) warn(at place, format string, args ...any) {
	r.warnings = append(r.warnings, remark{at, fmt.Sprintf(format, args...)})
}

func (r *report) where(at place) string {
	return fmt.Sprintf("%s:%d", printable(r.files[at.file].Name), at.line)
}

// notes returns remarks in the files' order, each once however many aliases lead to it.
func (r *report) notes(remarks []remark) (notes []Note) {
	slices.SortFunc(remarks, func(a, b remark) int {
		return cmp.Or(a.at.file-b.at.file, a.at.line-b.at.line, strings.Compare(a.text, b.text))
	})
	for _, m := range slices.Compact(remarks) {
		notes = append(notes, Note{printable(r.files[m.at.file].Name), m.at.line, printable(m.text)})
	}
	return notes
}

func (r *report) refusal() Mistakes {
	notes := r.notes(r.mistakes)
	if more := len(notes) - maxMistakes; more > 0 {
		notes = notes[:maxMistakes+1]
		notes[maxMistakes].Text = fmt.Sprintf("%d more from here on are not listed", more)
	}
	return notes
}

func printable(s string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return unicode.ReplacementChar
	}, s)
}
