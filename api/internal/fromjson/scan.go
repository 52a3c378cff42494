package fromjson

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"github.com/varco-limiter/varco/api/internal/call"
	"github.com/varco-limiter/varco/bucket"
)

// scanner reads JSON of a shape that its caller knows, without allocating. The
// strings that it returns point into the body, or into spare if they had escapes.
// It never skips a value, so no input can make it nest deeper than that shape.
type scanner struct {
	text  string
	at    int
	spare []byte
}

func newScanner(body, spare []byte) scanner {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	return scanner{text: alias(body), spare: spare}
}

func alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// peek returns the next byte that is not white space, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) word(word string) bool {
	if s.peek() != word[0] || !strings.HasPrefix(s.text[s.at:], word) {
		return false
	}
	s.at += len(word)
	return true
}

func (s *scanner) malformed(want string) error {
	if s.at >= len(s.text) {
		return bucket.Invalid("", "malformed JSON: it ends where %s was expected", want)
	}
	return bucket.Invalid("", "malformed JSON at byte %d: expected %s", s.at+1, want)
}

// mismatch reports that the next value is not of the wanted type.
func (s *scanner) mismatch(want string) error {
	var found string
	switch c := s.peek(); {
	case c == '{':
		found = "an object"
	case c == '[':
		found = "a list"
	case c == '"':
		found = "a string"
	case c == '-' || isDigit(c):
		found = "a number"
	case s.word("true") || s.word("false"):
		found = "a boolean"
	case s.word("null"):
		found = "null"
	default:
		return s.malformed(want)
	}
	return bucket.Invalid("", "must be %s, not %s", want, found)
}

// finish checks that nothing follows the value that was read with err, and
// blames the body for a fault that is in no field.
func (s *scanner) finish(err error) error {
	s.peek() // skips white space
	if err == nil && s.at < len(s.text) {
		err = s.malformed("the end")
	}
	if input, ok := err.(*bucket.InputError); ok && input.Field == "" { //nolint:errorlint // the scanner's errors are never wrapped
		return call.Within("body", err)
	}
	return err
}

// object calls member with each name, for it to read the value.
func (s *scanner) object(member func(name string) error) error {
	if !s.take('{') {
		return s.mismatch("an object")
	}
	if s.take('}') {
		return nil
	}
	for {
		if s.peek() != '"' {
			return s.malformed("a name in double quotes")
		}
		name, err := s.string()
		if err != nil {
			return err
		}
		if !s.take(':') {
			return s.malformed("':'")
		}
		if err := member(name); err != nil {
			return call.Within(name, err)
		}
		if s.take('}') {
			return nil
		}
		if !s.take(',') {
			return s.malformed("',' or '}'")
		}
	}
}

// table is an object with names of the caller's choosing. Many languages write
// an empty one as null.
func (s *scanner) table(member func(name string) error) error {
	if s.word("null") {
		return nil
	}
	return s.object(member)
}

func (s *scanner) list(element func() error) error {
	if !s.take('[') {
		return s.mismatch("a list")
	}
	if s.take(']') {
		return nil
	}
	for i := 0; ; i++ {
		if err := element(); err != nil {
			return call.Within(call.Index(i), err)
		}
		if s.take(']') {
			return nil
		}
		if !s.take(',') {
			return s.malformed("',' or ']'")
		}
	}
}

func (s *scanner) string() (string, error) {
	if !s.take('"') {
		return "", s.mismatch("a string")
	}
	run, unescaped := s.at, len(s.spare)
	var high byte
	for s.at < len(s.text) {
		switch c := s.text[s.at]; {
		case c == '"':
			text := s.text[run:s.at]
			if len(s.spare) > unescaped {
				s.spare = append(s.spare, text...)
				text = alias(s.spare[unescaped:])
			}
			if high >= utf8.RuneSelf && !utf8.ValidString(text) {
				return "", bucket.Invalid("", "malformed JSON: the string before byte %d is not UTF-8", s.at+1)
			}
			s.at++
			return text, nil
		case c == '\\':
			s.spare = append(s.spare, s.text[run:s.at]...)
			r, ok := s.escape()
			if !ok {
				return "", s.malformed(`an escape such as \n or \u00e8`)
			}
			s.spare, run = utf8.AppendRune(s.spare, r), s.at
		case c < ' ':
			return "", s.malformed("a control character to be escaped")
		default:
			high |= c
			s.at++
		}
	}
	return "", s.malformed("a closing quote")
}

// escape reads one escape. Half a surrogate pair becomes U+FFFD when it is
// appended, as in encoding/json.
func (s *scanner) escape() (rune, bool) {
	if s.at+1 < len(s.text) {
		if i := strings.IndexByte(`"\/bfnrt`, s.text[s.at+1]); i >= 0 {
			s.at += 2
			return rune("\"\\/\b\f\n\r\t"[i]), true
		}
	}
	r, ok := s.codeUnit()
	if !ok {
		return 0, false
	}
	s.at += len(`\u0000`)
	if low, ok := s.codeUnit(); ok {
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			s.at += len(`\u0000`)
			return pair, true
		}
	}
	return r, true
}

func (s *scanner) codeUnit() (rune, bool) {
	rest := s.text[s.at:]
	if len(rest) < len(`\u0000`) || !strings.HasPrefix(rest, `\u`) {
		return 0, false
	}
	unit, err := strconv.ParseUint(rest[2:6], 16, 16)
	return rune(unit), err == nil
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// number returns a number as it was written.
func (s *scanner) number(want string) (string, error) {
	if c := s.peek(); c != '-' && !isDigit(c) {
		return "", s.mismatch(want)
	}
	start := s.at
	s.oneOf('-', '-')
	ok := s.oneOf('0', '0') || s.digits()
	if ok && s.oneOf('.', '.') {
		ok = s.digits()
	}
	if ok && s.oneOf('e', 'E') {
		s.oneOf('+', '-')
		ok = s.digits()
	}
	if !ok {
		return "", s.malformed("a digit")
	}
	return s.text[start:s.at], nil
}

func (s *scanner) oneOf(a, b byte) bool {
	if s.at == len(s.text) || s.text[s.at] != a && s.text[s.at] != b {
		return false
	}
	s.at++
	return true
}

func (s *scanner) digits() bool {
	start := s.at
	for s.at < len(s.text) && isDigit(s.text[s.at]) {
		s.at++
	}
	return s.at > start
}

var errFraction = bucket.Invalid("", "must be a whole number")

// maxNumberBytes bounds the work of reading one number exactly.
const maxNumberBytes = 64

// integer reads a whole number. Languages that have only floats write some as
// 3.0 or 1e3.
func (s *scanner) integer() (int64, error) {
	text, err := s.number("a whole number")
	if err != nil {
		return 0, err
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	near, _ := strconv.ParseFloat(text, 64) // infinite if it is out of range
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	switch size := math.Abs(near); {
	case size > float64(bucket.MaxUnits) || len(text) > maxNumberBytes:
		return 0, call.ErrOutOfRange
	case strings.Trim(mantissa, "-0.") == "":
		return 0, nil
	case size < 1:
		return 0, errFraction
	}
	if exact, ok := new(big.Rat).SetString(text); !ok || !exact.IsInt() {
		return 0, errFraction
	}
	return int64(near), nil
}

func (s *scanner) boolean() (bool, error) {
	switch {
	case s.word("true"):
		return true, nil
	case s.word("false"):
		return false, nil
	}
	return false, s.mismatch("true or false")
}

// attribute reads a string, or a number or boolean as its text.
func (s *scanner) attribute() (string, error) {
	switch {
	case s.peek() == '"':
		return s.string()
	case s.word("true"):
		return "true", nil
	case s.word("false"):
		return "false", nil
	}
	return s.number("a string, number or boolean")
}
