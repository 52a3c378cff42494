package build

import (
	"strings"
	"testing"
)

func TestAVersionFitsInGossip(t *testing.T) {
	defer func(r, v string) { release, version = r, v }(release, version)
	for given, want := range map[string]string{"v1.2.3": "v1.2.3", strings.Repeat("x", 100): strings.Repeat("x", maxBytes)} {
		release = given
		version = name()
		if got := Version(); got != want {
			t.Errorf("release %q is shown as %q", given, got)
		}
	}
}
