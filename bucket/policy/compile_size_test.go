package policy_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
)

func joined(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ",")
}

// noise returns text that hardly compresses.
func noise(random *rand.Rand, length int) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	text := make([]byte, length)
	for i := range text {
		text[i] = letters[random.IntN(len(letters))]
	}
	return string(text)
}

// The compiled form travels beside its source, so what the source says once must not be
// stored many times, even where the copies are too far apart for gzip.
func TestInheritanceAndAliasesDoNotSwellTheCompiledForm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	variants := joined(1000, func(i int) string {
		return fmt.Sprintf("{name: v%d, match: {tenant: %s}, burst: %d}", i, noise(random, 16), i+1)
	})
	keys := joined(3000, func(int) string { return noise(random, 32) })
	// sharing returns a policy whose first limit has an anchor, and whose others use it.
	sharing := func(anchor, alias string) string {
		source := "limits:\n- name: first\n  rate: 9/s\n  " + anchor + "\n"
		for i := range 20 {
			source += fmt.Sprintf("- name: l%d\n  rate: 9/s\n  %s\n", i, alias)
		}
		return source
	}
	for name, source := range map[string]string{
		"a message": limits("{name: a, rate: 9/s, message: " + noise(random, 1024) + ", variants: [" + variants + "]}"),
		"variants":  sharing("variants: &v ["+variants+"]", "variants: *v"),
		"values":    sharing("match:\n    key: &k ["+keys+"]", "except:\n    key: *k"),
	} {
		p := parse(t, source)
		form := p.Compiled()
		text := compiledJSON(t, source)
		if len(form) > len(source) || len(text) > 6*len(source) {
			t.Errorf("%s: a source of %d bytes gives %d of JSON, and %d compressed", name, len(source), len(text), len(form))
		}
		loaded, err := policy.Load(form, nil)
		if err != nil || !loaded.SameMeaning(p) {
			t.Errorf("%s: does not load as it was parsed: %v", name, err)
		}
	}
}
