package policy

import (
	"strings"

	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
	"github.com/varco-limiter/varco/bucket/policy/internal/normal"
)

// pathStyles are the values of identify's `paths`.
var pathStyles = []string{"exact", "loose"}

// pathStyle reads `paths`. It runs before the limits, whose values it respells.
func (p *parser) pathStyle(f field) {
	style, _ := p.word(f, pathStyles...)
	p.policy.Identify.LoosePaths = pathStyles[style] == "loose"
	p.pathStyleChosen = f.set()
}

// adviseLoosePaths speaks once, at the first use of a path, unless the policy has chosen.
func (p *parser) adviseLoosePaths(line int) {
	if !p.pathStyleChosen && p.policy.Advice == nil {
		p.policy.Advice = []Problem{{line, "paths are matched exactly, but many servers take /LOGIN, /login/ and /login;x for /login; " +
			"add identify: {paths: loose}, or paths: exact if yours does not"}}
	}
}

// path returns the values that one path of a policy stands for.
func (p *parser) path(f field) []filter.Value {
	text := f.Value.Text
	path := strings.Clone(new(normal.Buffer).Path(text))
	switch {
	case strings.Contains(strings.ToUpper(text), "%2A"):
		p.fail(f.Line, "path: %%2A is a star, and a star always stands for any text; write *")
	case p.doubtValue("path", f):
	case strings.ContainsAny(text, "?#"), strings.Contains(text, "://") && text[0] != '/':
		p.warn(f.Line, "path: requests are matched without their host and query, so %s is read as %s", quote(text), quote(path))
	case path != "" && path[0] != '/' && path[0] != '*':
		p.warn(f.Line, "path: %s does not start with a slash, as the path of an HTTP request does", quote(text))
	}
	if !p.policy.Identify.LoosePaths {
		return []filter.Value{filter.Text(path)}
	}
	loose := strings.Clone(new(normal.Buffer).Loose(path))
	if strings.Contains(path, ";") {
		p.warn(f.Line, "path: loose paths are matched without their parameters, so %s is read as %s", quote(text), quote(loose))
	}
	if strings.HasSuffix(path, "*/") {
		p.warn(f.Line, "path: loose paths are matched without their final slash, so %s is read as %s, and fits paths that end in none; "+
			"write %[2]s if that is meant, or else list the paths", quote(text), quote(loose))
	}
	return loosePaths(path)
}

// loosePaths returns the values that a normalised path stands for where paths are loose. Replicas use
// it for parts, so it can never change.
func loosePaths(path string) []filter.Value {
	loose := strings.Clone(new(normal.Buffer).Loose(path))
	values := []filter.Value{filter.Text(loose)}
	// /api/* takes in /api/, which is now spelt /api.
	if parent, ok := strings.CutSuffix(strings.TrimRight(loose, "*"), "/"); ok && parent != "" {
		values = append(values, filter.Text(parent))
	}
	return values
}
