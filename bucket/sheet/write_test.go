package sheet

import "testing"

func TestTextStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"acme": "acme", "1042": "1042", "203.0.113.7": "203.0.113.7", "ada@example.com": "ada@example.com", "": "",
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "＝1": "'＝1", " \t=1": "\"' \t=1\"", "'a": "''a",
		"007": "'007", "12345678901234567": "'12345678901234567", "1e5": "'1e5", "1.10": "'1.10", "3-4": "'3-4",
		`Acme, "Inc"`: `"Acme, ""Inc"""`, "a;=1": `"a;=1"`, "a\n=1": "\"a\n=1\"",
	} {
		if got := TextCell(text); got != want {
			t.Errorf("%q is written %q, want %q", text, got, want)
		}
	}
}
