package cli

import (
	"strings"
	"testing"
)

func TestHostPort(t *testing.T) {
	for addr, want := range map[string]string{
		"a.example": "a.example:9429", "10.0.0.1:1": "10.0.0.1:1", ":7": "127.0.0.1:7",
		"::1": "[::1]:9429", "[::1]": "[::1]:9429", "[::1]:7": "[::1]:7",
		"http://10.0.0.1:8429": "", "a:http": "", "a:70000": "",
	} {
		if got, err := hostPort(addr); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", addr, got, err, want)
		}
	}
}

func TestSpanNeverRoundsDown(t *testing.T) {
	for ms, want := range map[int64]string{0: "0s", 106: "106ms", 11_500: "11.5s", 60_001: "1m1s", 3_600_000: "1h", 86_399_999: "24h", 90_000_001: "1d2h"} {
		if got := span(ms); got != want {
			t.Errorf("%d ms: got %s, want %s", ms, got, want)
		}
	}
}

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	const text = "è\x1b[2J\u009b\u202e\n\t\x7f"
	var out strings.Builder
	var rows table
	rows.row(text, 1)
	rows.print(&out)
	if err := printValue(&out, text); err != nil {
		t.Fatal(err)
	}
	const want = `è\x1b[2J\u009b\u202e\n\t\x7f  1` + "\n" + `"è\u001b[2J\u009b\u202e\n\t\u007f"` + "\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
