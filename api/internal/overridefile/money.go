package overridefile

import (
	"regexp"

	"github.com/varco-limiter/varco/bucket/sheet"
)

// firstNumber is the number in a cell, between whatever its currency and period are written with.
var firstNumber = regexp.MustCompile(`^([^\d.,]*)([\d.,](?:[\d.,_'’ \x{a0}\x{202f}\x{2009}]*\d)?)(.*)$`)

// plainMoney rewrites a cell's amount as a policy would have it: "1.250,50 €/month" is "1250.50 €/month".
func (r *reader) plainMoney(cell string) (string, error) {
	m := firstNumber.FindStringSubmatch(cell)
	if m == nil {
		return cell, nil // Whoever reads it says what is wrong.
	}
	thousands := r.thousands
	if r.isJSON {
		thousands = ',' // Its numbers have a decimal point everywhere.
	}
	number, err := sheet.Decimal(m[2], thousands)
	return m[1] + number + m[3], err
}
