package policy

import (
	"bytes"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

// corpus returns valid policies by name. Together they use every key.
func corpus(t *testing.T) map[string]string {
	sources := map[string]string{"the example": Example}
	for _, pattern := range []string{"testdata/*.yaml", "../../deploy/examples/*.yaml", "envoy/testdata/*.policy.yaml"} {
		files, _ := filepath.Glob(pattern)
		if len(files) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		for _, file := range files {
			sources[file] = read(t, file)
		}
	}
	return sources
}

func mustParse(t *testing.T, source string) *Policy {
	t.Helper()
	p, err := Parse([]byte(source))
	if err != nil {
		t.Fatalf("%s\n%v", source, err)
	}
	return p
}

// Without this, a new key could be dropped by the compiled form and no test would see it.
func TestTheCorpusUsesEveryKey(t *testing.T) {
	under := map[string]*section{
		"limits": &limitSection, "variants": &variantSection, "schedule": &scalingSection, "during": &duringSection,
		"fallback": &fallbackSection, "identify": &identifySection, "jwt": &jwtSection, "forward_auth": &forwardAuthSection,
		"adaptive": &adaptiveSection, "reputation": &reputationSection, "fair": &fairSection, "ban": &banSection, "usage": &usageSection,
	}
	used := map[*section][]string{}
	var walk func(*tree.Node, *section)
	walk = func(n *tree.Node, s *section) {
		for _, item := range n.Items {
			walk(item, s)
		}
		for _, f := range n.Fields {
			used[s] = append(used[s], f.Key)
			walk(f.Value, under[f.Key])
			for i := 0; f.Key == "parts" && i < len(f.Value.Fields); i++ {
				walk(f.Value.Fields[i].Value, &declarationSection)
			}
		}
	}
	for _, source := range corpus(t) {
		root, _ := tree.Read([]byte(source))
		walk(root, &policySection)
	}
	for _, s := range sections {
		for _, key := range s.keys {
			if !slices.Contains(used[s], key) {
				t.Errorf("no policy uses %q in %s; add it to testdata/every-key.yaml", key, s.name)
			}
		}
	}
}

// forgetSlots checks that each attribute has one slot of its own, and then clears those
// that were given out in order of appearance, which the compiled form does not keep.
func forgetSlots(t *testing.T, p *Policy) {
	owners := map[filter.Slot]string{}
	forget := func(name string, slot *filter.Slot) {
		if *slot != p.slots[name] || owners[*slot] != name {
			t.Errorf("%s has slot %d, which is that of %q", name, *slot, owners[*slot])
		}
		*slot = min(*slot, filter.Path+1)
	}
	for name, slot := range p.slots {
		owners[slot] = name
	}
	for _, d := range p.Parts {
		for _, test := range slices.Concat(d.match...) {
			forget(test.Attribute, &test.Slot)
		}
	}
	for _, s := range p.selectors {
		for _, c := range slices.Concat(s.per, s.tenant) {
			for i := range c {
				forget(c[i].name, &c[i].slot)
			}
		}
		for _, f := range append([]filter.Filter{s.filter}, s.variants...) {
			for _, test := range slices.Concat(slices.Concat(f.Match, f.Except)...) {
				forget(test.Attribute, &test.Slot)
			}
		}
	}
	for name, slot := range p.slots {
		p.slots[name] = min(slot, filter.Path+1)
	}
}

func TestALoadedPolicyHasEveryFieldOfTheParsedOne(t *testing.T) {
	for name, source := range corpus(t) {
		parsed := mustParse(t, source)
		loaded, err := Load(parsed.Compiled(), []byte(source))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if !bytes.Equal(loaded.Compiled(), parsed.Compiled()) {
			t.Errorf("%s compiles to other bytes once it is loaded", name)
		}
		parsed.Warnings, parsed.Advice = nil, nil
		forgetSlots(t, parsed)
		forgetSlots(t, loaded)
		if !reflect.DeepEqual(parsed, loaded) {
			t.Errorf("%s: the compiled form drops something that the parser sets; Diff sees %v", name, Diff(parsed, loaded))
		}
	}
}

func TestSpellingIsNotCompiled(t *testing.T) {
	short := mustParse(t, "limits: [{name: a, per: [u, t], rate: 600/m, match: {method: get, path: /a/../b}}]")
	long := mustParse(t, "limits: [{rate: 6_00 per 60s, burst: 600, allowance: 10, cost: 1, algorithm: Token-Bucket, timezone: utc, "+
		"name: a, per: [t, u], match: [{method: [GET], path: /%62}]}]\nfallback: {for: 900s}")
	if !bytes.Equal(short.Compiled(), long.Compiled()) {
		t.Error("two spellings compile to different bytes")
	}
}

func TestSameMeaning(t *testing.T) {
	const source = "limits: [{name: a, rate: 1/s, match: {path: /%FF}}]"
	p := mustParse(t, source)
	for other, want := range map[string]bool{
		"# A line further down.\n" + source:                   true,
		source + "\nforward_auth: {max_delay: 3s}":            false,
		"limits: [{name: a, rate: 2/s, match: {path: /%FF}}]": false,
		"limits: [{name: a, rate: 1/s, match: {path: /%FE}}]": false,
	} {
		if got := p.SameMeaning(mustParse(t, other)); got != want {
			t.Errorf("%s\ngot %v", other, got)
		}
	}
	if p.selectors[0].line != 1 {
		t.Error("comparing changed the policy")
	}
}
