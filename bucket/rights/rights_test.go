package rights_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/rights"
)

func TestRightsAreReadAsPeopleTypeThem(t *testing.T) {
	got, err := rights.Parse("Support", " read", "read")
	if err != nil || got != rights.Read|rights.Support || got.String() != "read, support" {
		t.Errorf("got %v, %v", got, err)
	}
	if all, _ := rights.Parse(rights.All.Names()...); all != rights.All || len(all.Names()) != 7 {
		t.Errorf("the names of all are %v", all)
	}
	for _, bad := range []string{"", "admin", "reads"} {
		if _, err := rights.Parse("read", bad); err == nil || !strings.Contains(err.Error(), "choose from check, refund") {
			t.Errorf("%q: %v", bad, err)
		}
	}
}

func TestAScopeHasOnlyPlainPatterns(t *testing.T) {
	if got, err := rights.ParseScope([]string{"plan*", " *-eu", "plan*"}); err != nil || got.String() != "*-eu, plan*" {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range [][]string{{""}, {"plan?"}, {"[a-z]"}, {`a\*`}, {"a b"}, slices.Repeat([]string{"a"}, 33), slices.Repeat([]string{strings.Repeat("a", 200)}, 3)} {
		if got, err := rights.ParseScope(bad); err == nil {
			t.Errorf("%q gave %v", bad, got)
		}
	}
}

// words returns every text of some letters, up to a length.
func words(letters string, length int) []string {
	all := []string{""}
	for i := 0; len(all[i]) < length; i++ {
		for _, letter := range letters {
			all = append(all, all[i]+string(letter))
		}
	}
	return all[1:]
}

// No pattern has a c, so the names with one show what a star lets in.
func TestAScopeIncludesJustThoseWhoseEveryNameItCovers(t *testing.T) {
	patterns, names := words("ab*", 3), words("abc", 4)
	for _, outer := range patterns {
		for _, inner := range patterns {
			o, i := rights.Scope{outer}, rights.Scope{inner}
			escapes := slices.ContainsFunc(names, func(name string) bool { return i.Covers(name) && !o.Covers(name) })
			if o.Includes(i) == escapes {
				t.Errorf("%s includes %s: %v", outer, inner, escapes)
			}
		}
	}
	plans := rights.Scope{"plan*"}
	if plans.Includes(nil) || plans.Includes(rights.Scope{"plan", "login"}) || !rights.Scope(nil).Includes(plans) || plans.Covers("myplan") || !plans.Covers("plan") {
		t.Error("plan* is not what it says")
	}
}

func TestAHashIsStoredAsText(t *testing.T) {
	token := rights.NewToken()
	text, _ := rights.HashOf(token).MarshalText()
	var back rights.Hash
	if err := back.UnmarshalText(text); err != nil || back != rights.HashOf(token) || back.UnmarshalText(append(text, text...)) == nil {
		t.Errorf("%s came back as %x: %v", text, back, err)
	}
	if !rights.LooksNamed(token) || rights.LooksNamed("varco_a-file's-token") || token == rights.NewToken() {
		t.Errorf("got %s", token)
	}
}
