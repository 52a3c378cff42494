package policy_test

import (
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

func TestAMaskShowsWholeCharacters(t *testing.T) {
	for value, want := range map[string]string{
		"sk-test-0123456789-wxyz": "wxyz",
		"sk-test-0123456789-€€€":  "€",
		"sk-test-0123456789-éabc": "abc",
	} {
		if shown, masked := policy.Mask("api_key", value); shown != want || !masked {
			t.Errorf("%s shows %q, not %q", value, shown, want)
		}
	}
}
