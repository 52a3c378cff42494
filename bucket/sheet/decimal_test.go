package sheet

import "testing"

func TestDecimal(t *testing.T) {
	const refused = ""
	for _, c := range []struct {
		text      string
		thousands rune
		want      string
	}{
		{"50", 0, "50"}, {"50.00", '.', "50.00"}, {"50,5", 0, "50.5"}, {"0,125", ',', "0.125"}, {".5", 0, ".5"},
		{"1,250.50", '.', "1250.50"}, {"1.250,50", ',', "1250.50"}, {"1\u00a0250,50", 0, "1250.50"}, {"1,250,000", 0, "1250000"},
		{"1,250", ',', "1250"}, {"1,250", '.', "1.250"}, {"1.250", '.', "1250"}, {"1.250", ',', "1.250"},
		{"1,250", 0, refused}, {"1,25,0", ',', refused}, {"1.2.3", 0, refused}, {"", 0, refused}, {"-1", 0, refused},
	} {
		got, err := Decimal(c.text, c.thousands)
		if got != c.want || (err != nil) != (c.want == refused) {
			t.Errorf("%q with thousands of %q: got %q, %v; want %q", c.text, c.thousands, got, err, c.want)
		}
	}
}
