package sheet

import (
	"regexp"
	"strings"
)

var (
	// formula is how a cell starts that a spreadsheet would run. East Asian ones run the wide forms too.
	// An apostrophe is among them so that one in front of a cell is always the guard.
	formula = regexp.MustCompile(`^[\s\p{Z}\p{C}]*[=+\-@'＝＋－＠]`)
	// kept is what has only digits and marks, and yet survives: a whole number of up to 15 digits, and
	// an address or a network.
	kept = regexp.MustCompile(`^(?:0|[1-9]\d{0,14}|\d{1,3}(?:\.\d{1,3}){3}(?:/\d{1,2})?|[\d:]*::[\d:]*(?:/\d{1,3})?)$`)
	// altered is what a spreadsheet would take for something other than text, and save in another spelling.
	altered = regexp.MustCompile(`(?i)^\s*(?:` + strings.Join([]string{
		marks + `*\d(?:\d|` + marks + `)*(?:e[+-]?\d+|[ap]m)?`,                       // 007, $5, (5), 3-4, 1e5, 2 pm
		`(?:\d{1,2}[-/. ]*)?` + month + `[-/., ]*\d[\d,/ -]*|\d{1,2}[-/. ]*` + month, // SEPT2, 2 Jan 2027, 2-Jan
		`true|false|#n/a|#[a-z/0]+[!?]`,
	}, "|") + `)\s*$`)
)

const (
	// marks stand between and around the digits of numbers, amounts, dates and times.
	marks = `[-.,/:%() \p{Sc}]`
	month = `(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)`
)

// TextCell returns text as a cell of CSV that stays text in a spreadsheet. Where it would not, an
// apostrophe goes in front. It is quoted if it has anything that some spreadsheet parts cells at.
func TextCell(text string) string {
	if formula.MatchString(text) || altered.MatchString(text) && !kept.MatchString(text) {
		text = "'" + text
	}
	if strings.ContainsAny(text, "\",;| \t\r\n") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}
