package filter

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// scans is the plain way to tell whether s fits any of some texts and patterns.
func scans(values []Value, s string) bool {
	return slices.ContainsFunc(values, func(v Value) bool {
		return v.parts == nil && v.Text == s || v.parts != nil && fitsPattern(v.parts, s)
	})
}

func TestPatternsAreSearchedAsAScanWould(t *testing.T) {
	values := rapid.Map(rapid.StringMatching(`[ab]{1,5}\*?|[ab]{0,4}\*([ab]{1,2}\*)?[ab]{1,4}`), Text)
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(values, 1, 16).Draw(t, "values")
		test := NewTest("path", Path, values)
		for _, s := range rapid.SliceOfN(rapid.StringMatching(`[abc]{0,2}[ab]{0,7}`), 40, 40).Draw(t, "texts") {
			if got := test.fitsText(s); got != scans(values, s) {
				t.Fatalf("%q fits: %v", s, got)
			}
		}
	})
}

func TestAStarAmongManyPatternsStillAsksForTheAttribute(t *testing.T) {
	test := NewTest("path", Path, append(numbered("/%d/*", 10), Text("*")))
	if test.fitsText("") || !test.fitsText("x") {
		t.Errorf("an absent attribute fits: %v; any other: %v", test.fitsText(""), test.fitsText("x"))
	}
}

func TestClausesAreSearchedAsAScanWould(t *testing.T) {
	texts := rapid.Map(rapid.StringMatching(`[ab]{0,3}|[ab]{1,3}\*[ab]?|\*[ab]{0,2}`), Text)
	ips := rapid.OneOf(networks, rapid.Map(rapid.SampledFrom([]string{"192.0.2.1", "192.0.2.9", "*.1", "64:ff9b::*", ""}), Text))
	clauses := rapid.Custom(func(t *rapid.T) Clause {
		c := Clause{
			NewTest("ip", IP, rapid.SliceOfN(ips, 1, 2).Draw(t, "ips")),
			NewTest("path", Path, rapid.SliceOfN(texts, 1, 2).Draw(t, "paths")),
			NewTest("method", Method, rapid.SliceOfN(texts, 1, 2).Draw(t, "methods")),
		}
		return rapid.Permutation(c).Draw(t, "order")[:rapid.IntRange(1, 3).Draw(t, "tests")]
	})
	words := rapid.StringMatching(`[ab]{0,4}|c`)
	rapid.Check(t, func(t *rapid.T) {
		var c Condition = rapid.SliceOfN(clauses, scanUpTo+1, 10).Draw(t, "clauses")
		match, except := New(c, nil), New(nil, c)
		for last := range byte(20) {
			r := &Request{Addr: address(last), NAT64: last%2 == 0}
			r.Values[IP], r.Values[Path], r.Values[Method] = r.Addr.String(), words.Draw(t, "path"), words.Draw(t, "method")
			if r.NAT64 {
				r.Untranslated = "64:ff9b::1"
			}
			if fits := c.Fitting(r) >= 0; match.Admits(r) != fits || except.Admits(r) == fits {
				t.Fatalf("%q fits: %v; the match admits it: %v; the except: %v", r.Values[:3], fits, match.Admits(r), except.Admits(r))
			}
		}
	})
}

func numbered(format string, n int) (values []Value) {
	for i := range n {
		values = append(values, Text(fmt.Sprintf(format, i)))
	}
	return values
}

// routes returns a match with a clause for each path, all of one method.
func routes(paths []Value) (c Condition) {
	for _, path := range paths {
		c = append(c, Clause{NewTest("method", Method, []Value{Text("GET")}), NewTest("path", Path, []Value{path})})
	}
	return c
}

func get(path string) *Request {
	r := new(Request)
	r.Values[Method], r.Values[Path] = "GET", path
	return r
}

func TestOneOfManyPrefixesIsFoundWithoutTryingTheOthers(t *testing.T) {
	paths := numbered("/shops/%d/*", 5000)
	r, inOneTest, inClauses := get("/shops/4999/cart"), NewTest("path", Path, paths), New(routes(paths), nil)
	var patterns, clauses int
	inOneTest.manyPatterns.contains(r.Values[Path], func([]string) bool { patterns++; return false })
	inClauses.match.attributes[0].patterns.contains(r.Values[Path], func(Clause) bool { clauses++; return false })
	if patterns != 1 || clauses != 1 || len(inClauses.match.others) > 0 {
		t.Errorf("tried %d patterns and %d clauses, and %d clauses are not filed", patterns, clauses, len(inClauses.match.others))
	}
	if n := testing.AllocsPerRun(10, func() { _ = inOneTest.fits(r) && inClauses.Admits(r) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// BenchmarkLongMatch asks for the last of the values, so that a scan would try them all.
func BenchmarkLongMatch(b *testing.B) {
	for _, kind := range []struct{ name, value, path string }{
		{"texts", "/shops/%d/cart", "/shops/%d/cart"},
		{"prefixes", "/shops/%d/*", "/shops/%d/cart"},
		{"suffixes", "/shops/*/items/%d", "/shops/7/items/%d"},
	} {
		for _, n := range []int{50, 5000, 50_000} {
			paths, r := numbered(kind.value, n), get(fmt.Sprintf(kind.path, n-1))
			run := func(shape string, f Filter) {
				b.Run(fmt.Sprintf("%s/%s/%d", kind.name, shape, n), func(b *testing.B) {
					for b.Loop() {
						if !f.Admits(r) {
							b.Fatal("not admitted")
						}
					}
				})
			}
			run("values", New(Condition{{NewTest("path", Path, paths)}}, nil))
			run("clauses", New(routes(paths), nil))
		}
	}
}
