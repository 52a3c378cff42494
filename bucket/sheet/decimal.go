package sheet

import (
	"fmt"
	"regexp"
	"strings"
)

var decimal = regexp.MustCompile(`^([\d., ]*?)(?:([.,])(\d+))?$`)

// Decimal rewrites a number that is not negative with a decimal point, and without groups: 1.234,50 is
// 1234.50. 1,500 and 1.500 mean different things in different places, so it reads them by thousands,
// the file's mark for groups, and refuses them if the file has none.
func Decimal(text string, thousands rune) (string, error) {
	m := decimal.FindStringSubmatch(spacers.Replace(text))
	if m == nil || m[1]+m[3] == "" {
		return "", fmt.Errorf("expected a number, found %.40q", text)
	}
	whole, mark, decimals := m[1], m[2], m[3]
	if len(decimals) == 3 && firstGroup.MatchString(whole) {
		if thousands == 0 {
			return "", fmt.Errorf("%q may have thousands or decimals; write it without the %q, or with another number of decimals", text, mark)
		}
		if mark == string(thousands) {
			return whole + decimals, nil
		}
	}
	if mark != "" && strings.Contains(whole, mark) { // A mark that repeats groups digits.
		whole, decimals = whole+mark+decimals, ""
	}
	if strings.ContainsAny(whole, "., ") && !groups.MatchString(whole) {
		return "", fmt.Errorf("expected a number, found %.40q", text)
	}
	whole = strings.NewReplacer(".", "", ",", "", " ", "").Replace(whole)
	return strings.TrimSuffix(whole+"."+decimals, "."), nil
}
