package meter

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	labelBytes = 120
	// A secret shows its last few characters, if it has so many that they give nothing away.
	hintBytes, leastHinted = 4, 20
	masked, cut            = "****", "…"
)

// plainWords make up the names of the attributes that are no secret. Any other may be one:
// a policy can call an API key what it likes.
var plainWords = []string{
	"account", "addr", "address", "agent", "app", "client", "country", "customer", "domain", "email", "endpoint", "eu",
	"group", "host", "id", "ip", "method", "model", "name", "org", "organization", "path", "plan", "project", "region",
	"remote", "route", "service", "team", "tenant", "tier", "user", "username", "workspace",
}

func isPlain(attribute string) bool {
	for word := range strings.FieldsFuncSeq(attribute, func(r rune) bool { return r == '_' || r == '-' || r == '.' }) {
		if !slices.ContainsFunc(plainWords, func(plain string) bool { return strings.EqualFold(plain, word) }) {
			return false
		}
	}
	// A bare ID may be a session's.
	return !strings.EqualFold(attribute, "id")
}

// A label names a subject, in its own memory: `tenant=acme api_key=****9f2c`. A secret is
// masked as it is written, so it is never kept.
type label struct {
	text   [labelBytes]byte
	length int
	full   bool
}

func (l *label) write(p *policy.Policy, limit *bucket.Limit, attributes []bucket.Attribute) {
	known := p.EachCounted(limit, attributes, func(name, value string) {
		if l.length > 0 {
			l.add(" ")
		}
		l.add(name)
		l.add("=")
		if isPlain(name) {
			l.add(value)
			return
		}
		if l.add(masked); len(value) >= leastHinted {
			l.add(value[len(value)-hintBytes:])
		}
	})
	if known && l.length == 0 {
		l.add("everyone")
	}
}

func (l *label) add(s string) {
	if l.full {
		return
	}
	room := labelBytes - len(cut) - l.length
	if l.full = len(s) > room; l.full {
		for room > 0 && !utf8.RuneStart(s[room]) {
			room--
		}
		s = s[:room]
	}
	if l.length += copy(l.text[l.length:], s); l.full {
		l.length += copy(l.text[l.length:], cut)
	}
}
