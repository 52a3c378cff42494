package logformat

import (
	"errors"
	"slices"
	"strings"
)

// ErrUnknown is for a line or a record that has none of the formats.
var ErrUnknown = errors.New("neither a line of a known access log, nor a JSON object, nor CSV under a header with a time column")

// Directive starts the line that names the columns of a W3C log. A record that is a
// row of one has it as a key.
const Directive = "#Fields:"

// patterns has each format's, compiled.
var patterns = func() (compiled []pattern) {
	for _, f := range formats {
		compiled = append(compiled, compile(f.line))
	}
	return compiled
}()

// plainSpaces undoes what a browser or a chat does to a log that is pasted. A
// server escapes these characters, so none of them is a client's.
var plainSpaces = strings.NewReplacer("\u00a0", " ", "\u202f", " ")

// ReadLine reads a line of text.
func ReadLine(line string) (e Entry, _ error) {
	if strings.ContainsRune(line, '\u00a0') || strings.ContainsRune(line, '\u202f') {
		line = plainSpaces.Replace(line)
	}
	words := split(line, make([]word, 0, 32))
	for i := range formats {
		if formats[i].line != "" && patterns[i].find(line, words, &e) {
			return formats[i].finish(e)
		}
	}
	return e, ErrUnknown
}

// ReadRecord reads a record, of which value gives each key's text.
func ReadRecord(value func(key string) (text string, present bool)) (e Entry, _ error) {
	absent := func(key string) bool {
		_, present := value(key)
		return !present
	}
	for _, f := range formats {
		if f.has == nil || slices.ContainsFunc(f.has, absent) {
			continue
		}
		for field, keys := range f.keys {
			for _, key := range keys {
				text, _ := value(key)
				e.fill(field, text)
			}
		}
		return f.finish(e)
	}
	return e, ErrUnknown
}

func (f *format) finish(e Entry) (Entry, error) {
	if f.refusal != "" {
		return Entry{}, errors.New(f.refusal)
	}
	e.finish(f.unescape)
	return e, nil
}
