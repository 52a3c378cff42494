package envoy

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

func heading(warnings []Note) []byte {
	b := []byte(`# Imported from envoyproxy/ratelimit. Each descriptor that Envoy sends is one check:
# envoy.N is its Nth entry as key=value, and envoy.depth is how many entries it has.
`)
	if warnings != nil {
		b = append(b, "#\n"...)
	}
	for _, w := range warnings {
		b = fmt.Appendf(b, "# WARNING %s\n", w)
	}
	return b
}

// print returns the policy, and the way from its lines to the rules that they came from.
func (t *translator) print() (source []byte, origin func(line int) place) {
	b := bytes.NewBufferString("version: 1\nlimits:")
	origins := []place{{line: 1}, {line: 1}}
	for _, l := range t.limits {
		start := b.Len()
		fmt.Fprintf(b, "\n  # %s", t.where(l.at))
		l.print(b)
		for range bytes.Count(b.Bytes()[start:], []byte("\n")) {
			origins = append(origins, l.at)
		}
	}
	if t.limits == nil {
		b.WriteString(" []\n")
	}
	return b.Bytes(), func(line int) place { return origins[min(max(line, 1), len(origins))-1] }
}

func (l *limit) print(b *bytes.Buffer) {
	set := func(key, value string) {
		if value != "" {
			fmt.Fprintf(b, "    %s: %s\n", key, value)
		}
	}
	if l.rule == nil {
		b.WriteString(": a descriptor that carries its own limit meets this one alone")
	}
	fmt.Fprintf(b, "\n  - name: %s\n", scalar(l.name))
	match := []string{domainName + ": " + scalar(l.domain)}
	if l.rule == nil {
		set("match", "{"+match[0]+"}")
		set("per", overrideName)
		set("rate", "unlimited")
		set("caller_rate", "true")
	} else {
		var except, per []string
		for i, s := range l.steps {
			match = append(match, positionNames[i]+": "+values(s.match))
			if s.except != nil {
				except = append(except, positionNames[i]+": "+values(s.except))
			}
			if s.counted {
				per = append(per, positionNames[i])
			}
		}
		match = append(match, depthName+": "+strconv.Itoa(len(l.steps)), overrideName+`: ""`)
		set("match", "{"+strings.Join(match, ", ")+"}")
		for i := range except {
			except[i] = "{" + except[i] + "}"
		}
		set("except", oneOrList(except))
		set("per", oneOrList(per))
		set("rate", l.rule.rate)
		set("replaces", values(l.replaces))
		if l.shadow {
			set("shadow", "true")
		}
		if l.rule.rate == "unlimited" {
			return
		}
	}
	set("algorithm", "fixed_window")
	set("unit", Hits)
	set("charge", "always")
}

func oneOrList(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// values breaks a long list into lines.
func values(texts []string) string {
	const width = 80
	items, used := make([]string, len(texts)), 0
	for i, text := range texts {
		items[i] = scalar(text)
		used += len(items[i]) + 2
		if used > width && i > 0 {
			items[i], used = "\n        "+items[i], len(items[i])
		}
	}
	return strings.ReplaceAll(oneOrList(items), " \n", "\n")
}

var plain = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_./=-]*$`)

// scalar spells any text in YAML, whose escapes include those of Go.
func scalar(text string) string {
	if plain.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
