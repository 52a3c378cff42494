package credential

import (
	"slices"
	"strings"
	"testing"
)

func TestTokensAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		"One\ntwo=", "One\r\ntwo=\r\n", "\uFEFFOne\ntwo=\n", "One\rtwo=\r", "\n  One\t\n\n# until März\ntwo= \n",
	} {
		if got, err := ParseTokens([]byte(text)); !slices.Equal(got, []string{"One", "two="}) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"": "no token", "\n# none\n": "no token", "Bearer hunter2": "token 1 has a space", "a\nhunter2é": "token 2 has",
		"\xff\xfeh\x00u\x00": "UTF-8", strings.Repeat("hunter2", 600): "over 4096", strings.Repeat("hunter2\n", 65): "over 64",
	} {
		if _, err := ParseTokens([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.20q: got %v, want %s", text, err, want)
		}
	}
}
