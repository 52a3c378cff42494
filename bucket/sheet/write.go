package sheet

import (
	"regexp"
	"strings"
)

var (
	// formula is how a cell starts that a spreadsheet would run. East Asian ones run the wide forms too.
	// An apostrophe is among them so that one in front of a cell is always the guard.
	formula = regexp.MustCompile(`^[\s\p{Z}\p{C}]*[=+\-@'＝＋－＠]`)
	// altered is what a spreadsheet would take for a number, a date or a time, and save in another
	// spelling. A whole number of up to 15 digits survives.
	altered = regexp.MustCompile(`^(?:0\d+|\d{16,}|\d*[.,]\d+|[\d.]+[eE][+-]?\d+|[\d.]+%|\d{1,4}(?:[-/:]\d{1,4}){1,2})$`)
)

// TextCell returns text as a cell of CSV that stays text in a spreadsheet. Where it would not, an
// apostrophe goes in front. It is quoted if it has anything that some spreadsheet parts cells at.
func TextCell(text string) string {
	if formula.MatchString(text) || altered.MatchString(text) {
		text = "'" + text
	}
	if strings.ContainsAny(text, "\",;| \t\r\n") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}
