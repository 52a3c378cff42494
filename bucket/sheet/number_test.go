package sheet_test

import (
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/sheet"
)

func TestWholeNumbersInAnySpelling(t *testing.T) {
	for text, want := range map[string]int64{
		"1500": 1500, "007": 7, "1 500": 1500, "1\u00a0500": 1500, "1\u202f500": 1500, "1'500": 1500, "1_500": 1500,
		"1500.0": 1500, "1500,00": 1500, "1,500.00": 1500, "1.500,00": 1500, "1 500,0": 1500,
		"1,500,000": 1500000, "1.500.000": 1500000, "15,00,000": 1500000,
	} {
		if got, err := sheet.Whole(text, 0); got != want || err != nil {
			t.Errorf("%q is %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestOneMarkIsThousandsOnlyWhereTheFileSaysSo(t *testing.T) {
	for separator, want := range map[rune]string{',': "1,500", ';': "1.500", '\t': ""} {
		for _, text := range []string{"1,500", "1.500"} {
			got, err := sheet.Whole(text, sheet.Thousands(separator))
			if text == want && got != 1500 || text != want && (err == nil || !strings.Contains(err.Error(), "thousands or decimals")) {
				t.Errorf("%q between %q is %d, %v", text, separator, got, err)
			}
		}
	}
}

func TestWhatIsNoWholeNumber(t *testing.T) {
	for _, text := range []string{"", "1.5", "1,5", "0,500", "-1", "+1", "1,50", "12 34", "1,500.000", "1.5E+03", "5k", "99999999999999999999"} {
		if got, err := sheet.Whole(text, ','); err == nil {
			t.Errorf("%q is read as %d", text, got)
		}
	}
}
