package logformat

import "strings"

// An element is one word of a pattern.
type element struct {
	variable
	mark byte
	// optional may be absent, and several may be more than one word.
	optional, several bool
	// last says that the line fits even if it ends, or differs, from here on.
	last bool
	// skips stands for all words up to the next quoted one.
	skips bool
	// added stands for the rest of the line.
	added bool
}

type pattern struct {
	elements []element
	anchored bool
}

// compile reads a pattern, whose words are:
//
//	$name   one of the variables; of two for one field, the later counts
//	_       any word
//	*       all words up to the next quoted one
//	+       the rest of the line, which may have X-Forwarded-For among other fields
//	|       what follows may be missing
//	^       nothing may come before; otherwise a prefix may, as from syslog or docker logs
//
// or else stand for themselves. A word may be in "", [] or {}, as it is in the line.
// After it, ... says that it may be several, and ? that it may be absent.
func compile(text string) (p pattern) {
	last := false
	for w := range strings.FieldsSeq(text) {
		switch w {
		case "^":
			p.anchored = true
		case "|":
			last = true
		case "*":
			p.elements = append(p.elements, element{skips: true})
		case "+":
			p.elements = append(p.elements, element{added: true})
		default:
			p.elements = append(p.elements, newElement(w, last))
		}
	}
	return p
}

func newElement(text string, last bool) element {
	e := element{last: last}
	text, e.optional = strings.CutSuffix(text, "?")
	text, e.several = strings.CutSuffix(text, "...")
	e.mark, text, _ = firstWord(text)
	switch {
	case text[0] == '$':
		e.variable = variables[text[1:]]
	case text != "_":
		e.fits = func(s string) bool { return s == text }
	}
	return e
}

// maxPrefixWords is over twice what syslog and a container's runtime add together.
const maxPrefixWords = 32

// find fills in e from the first place at which the pattern fits. A prefix ends before
// any quote, so that nothing a client sends can pass for a line.
func (p pattern) find(line string, words []word, e *Entry) bool {
	for i, w := range words[:min(len(words), maxPrefixWords)] {
		if match(p.elements, line, words[i:], e) {
			return true
		}
		if p.anchored || w.mark == '"' {
			break
		}
	}
	return false
}

// match changes e only if it succeeds, and from the last element to the first.
func match(elements []element, line string, words []word, e *Entry) bool {
	if len(elements) == 0 {
		return true
	}
	first, rest := &elements[0], elements[1:]
	if first.added {
		e.fill(trailing, soleAddresses(words))
		return true
	}
	if first.skips {
		for len(words) > 0 && words[0].mark != '"' {
			words = words[1:]
		}
		return match(rest, line, words, e)
	}
	for i, w := range words {
		text := w.text
		if first.mark == 0 {
			text = line[words[0].start:w.end]
		}
		if !first.takes(w, text) {
			break
		}
		if match(rest, line, words[i+1:], e) {
			if first.set != nil {
				first.set(e, text)
			}
			return true
		}
		if !first.several {
			break
		}
	}
	if first.optional {
		return match(rest, line, words, e)
	}
	return first.last
}

func (el *element) takes(w word, text string) bool {
	unquoted := w.mark != '"' || el.several && w.text == ""
	return (w.mark == el.mark || el.mark == 0 && unquoted) && (el.fits == nil || el.fits(text))
}
