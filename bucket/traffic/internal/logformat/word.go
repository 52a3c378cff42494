package logformat

import "strings"

// A word is one field of a line of text.
type word struct {
	// mark is what encloses it, one of " [ {, or else 0.
	mark byte
	// start and end are its place in the line, with the marks. text is without them.
	start, end int
	text       string
}

// maxWords is how many are looked at. The longest format has some 30.
const maxWords = 256

// split appends the words of a line.
func split(line string, words []word) []word {
	for at := 0; at < len(line) && len(words) < maxWords; {
		if line[at] == ' ' || line[at] == '\t' {
			at++
			continue
		}
		mark, text, length := firstWord(line[at:])
		words = append(words, word{mark, at, at + length, text})
		at += length
	}
	return words
}

func firstWord(s string) (mark byte, text string, length int) {
	switch s[0] {
	case '"':
		end := closingQuote(s)
		return '"', s[1:end], min(end+1, len(s))
	case '[', '{':
		// A bracket may also start a user's name, or an address with a port: [::1]:80.
		end := 1 + strings.IndexAny(s[1:], enclosing[s[0]]+`"`)
		if end > 0 && s[end] == enclosing[s[0]][1] && endsWord(s[end+1:]) {
			return s[0], s[1:end], end + 1
		}
	}
	// A list, such as X-Forwarded-For, goes on after a comma and a space.
	for length < len(s) && !endsWord(s[length:]) || inList(s, length) {
		length++
	}
	return 0, s[:length], length
}

var enclosing = map[byte]string{'[': "[]", '{': "{}"}

func endsWord(rest string) bool { return rest == "" || rest[0] == ' ' || rest[0] == '\t' }

func inList(s string, space int) bool {
	return space+1 < len(s) && s[space-1] == ',' && s[space+1] != '[' && s[space+1] != '"'
}

// closingQuote returns the end of s if there is none, as in a line that syslog has cut.
// Not every server escapes a client's quotes, so one within a word does not count.
func closingQuote(s string) int {
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '\\':
			i++
		case s[i] == '"' && (endsWord(s[i+1:]) || strings.IndexByte(",;|", s[i+1]) >= 0):
			return i
		}
	}
	return len(s)
}
