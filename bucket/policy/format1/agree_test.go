package format1_test

// These tests hold the frozen reader against the parser of the day. When the parser is
// changed on purpose, name the sources that it now reads another way in movedOn. The reader
// and its golden files stay as they are.

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/format1"
)

// movedOn has texts that mark a source as one that the parser no longer reads as format 1 did.
var movedOn = []string{}

// agree reports whether both accept a source, and fails unless they make the same of it.
func agree(t *testing.T, source string) (accepted bool) {
	t.Helper()
	form, frozenErr := format1.Compile([]byte(source))
	for _, mark := range movedOn {
		if strings.Contains(source, mark) {
			return false
		}
	}
	parsed, err := policy.Parse([]byte(source))
	if (err == nil) != (frozenErr == nil) {
		t.Fatalf("%.2000q\nthe parser: %v\nformat 1: %v", source, err, frozenErr)
	}
	if err != nil {
		return false
	}
	if got, want := unzipped(t, form), unzipped(t, parsed.Compiled()); !bytes.Equal(got, want) {
		t.Fatalf("%.2000q\nthe parser: %.4000s\nformat 1: %.4000s", source, want, got)
	}
	loaded, err := policy.Load(form, nil)
	if err != nil || !loaded.SameMeaning(parsed) {
		t.Fatalf("%.2000q\ndoes not load as it was parsed: %v", source, err)
	}
	return true
}

func FuzzAgreement(f *testing.F) {
	for _, s := range samples(f) {
		f.Add(s.source)
	}
	f.Fuzz(func(t *testing.T, source string) { agree(t, source) })
}

func TestAgreementAtTheBounds(t *testing.T) {
	for _, b := range bounds {
		agree(t, b.source(b.most))
		agree(t, b.source(b.most+1))
	}
	agree(t, afterSpending(t, lastStep))
	agree(t, afterSpending(t, lastStep+1))
}

// A fuzzer that changes bytes seldom makes a valid policy with several keys that bear on
// each other, so these are built from the grammar.
func TestAgreementOnRandomPolicies(t *testing.T) {
	const tries = 3000
	random := rand.New(rand.NewPCG(1, 1))
	accepted := 0
	for range tries {
		if agree(t, spell(random, "policy")) {
			accepted++
		}
	}
	if accepted < tries/10 || accepted > tries*9/10 {
		t.Errorf("%d of %d are valid, which leaves one side barely tested", accepted, tries)
	}
}
