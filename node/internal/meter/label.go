package meter

import (
	"unicode/utf8"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

const (
	labelBytes = 120
	cut        = "…"
)

// A label names a subject, in its own memory: `tenant=acme api_key=****9f2c`. A secret is
// masked as it is written, so it is never kept.
type label struct {
	text   [labelBytes]byte
	length int
	full   bool
}

func (l *label) write(p *policy.Policy, limit *bucket.Limit, attributes []bucket.Attribute) {
	known := p.EachCounted(limit, attributes, l.addAttribute)
	if known && l.length == 0 {
		l.add("everyone")
	}
}

func (l *label) addAttribute(name, value string) {
	l.addWord(name)
	l.add("=")
	shown, masked := policy.Mask(name, value)
	if masked {
		l.add(policy.Masked)
	}
	l.add(shown)
}

func (l *label) addWord(word string) {
	if l.length > 0 {
		l.add(" ")
	}
	l.add(word)
}

func (l *label) add(s string) {
	if l.full {
		return
	}
	room := labelBytes - len(cut) - l.length
	l.full = len(s) > room
	if l.full {
		for room > 0 && !utf8.RuneStart(s[room]) {
			room--
		}
		s = s[:room]
	}
	l.length += copy(l.text[l.length:], s)
	if l.full {
		l.length += copy(l.text[l.length:], cut)
	}
}
