package sheet

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	// spacers group digits everywhere, and are nowhere a decimal mark.
	spacers = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "'", " ", "’", " ", "_", " ")
	// zeroDecimals is 1000.0 or 1.000,00. Three zeros may be thousands, so they are left for the next.
	zeroDecimals = regexp.MustCompile(`^(.*\d)([.,])(?:0{1,2}|0{4,})$`)
	// groups is 1,000,000, and 10,00,000 as India writes it.
	groups = regexp.MustCompile(`^[1-9]\d{0,2}(?:(?:,\d{2,3})*,\d{3}|(?:\.\d{3})+|(?: \d{3})+)$`)
	// scientific is how a spreadsheet shows a large number, having rounded it.
	scientific = regexp.MustCompile(`^\d(?:[.,]\d+)?[eE]\+\d\d$`)
)

// Rounded reports whether text is a number that a spreadsheet has shortened, such as 1.23457E+11.
func Rounded(text string) bool { return strings.Contains(text, "+") && scientific.MatchString(text) }

// Thousands returns the mark that groups digits where CSV has this separator, or zero if that could be
// either. Spreadsheets part cells with a semicolon where the comma is the decimal mark.
func Thousands(separator rune) rune { return map[rune]rune{',': ',', ';': '.'}[separator] }

// Whole reads a whole number that is not negative, with its digits grouped in any way. 1,500 and 1.500
// mean different things in different places, so it takes such a text only if its mark is thousands.
func Whole(text string, thousands rune) (int64, error) {
	if n, err := strconv.ParseUint(text, 10, 63); err == nil {
		return int64(n), nil
	}
	digits, decimals := spacers.Replace(text), false
	if m := zeroDecimals.FindStringSubmatch(digits); m != nil && !strings.Contains(m[1], m[2]) {
		digits, decimals = m[1], true
	}
	if groups.MatchString(digits) {
		mark := rune(digits[strings.IndexAny(digits, ",. ")])
		if mark != ' ' && mark != thousands && !decimals && strings.Count(digits, string(mark)) == 1 {
			return 0, fmt.Errorf("%q may have thousands or decimals; write it without the %q", text, mark)
		}
		digits = strings.ReplaceAll(digits, string(mark), "")
	}
	n, err := strconv.ParseUint(digits, 10, 63)
	switch {
	case err == nil:
		return int64(n), nil
	case Rounded(text):
		return 0, fmt.Errorf("%q may have been rounded by a spreadsheet; format the column as a plain number", text)
	}
	return 0, fmt.Errorf("expected a whole number, found %.40q", text)
}

var (
	firstGroup = regexp.MustCompile(`^[1-9]\d{0,2}$`)
	laterGroup = regexp.MustCompile(`^\d{3}(?:\.\d+)?$`)
)

// Severed reports whether two neighbouring cells of a row may be one number, such as 1,000, whose comma
// was taken for a separator. A quote around either, or a space after the comma, says that they are not.
func Severed(row, left, right string) bool {
	left, right = strings.TrimLeft(left, " "), strings.TrimRight(right, " ")
	return laterGroup.MatchString(right) && firstGroup.MatchString(left) && strings.Contains(row, left+","+right)
}
