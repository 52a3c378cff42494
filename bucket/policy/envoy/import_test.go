package envoy_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/envoy"
)

func files(sources ...string) (all []envoy.File) {
	for i, source := range sources {
		all = append(all, envoy.File{Name: fmt.Sprintf("%c.yaml", 'a'+i), Source: []byte(source)})
	}
	return all
}

// descriptors returns a file whose descriptors start on line 3.
func descriptors(each ...string) string {
	return "domain: d\ndescriptors:\n  - " + strings.Join(each, "\n  - ") + "\n"
}

const daily = "rate_limit: {unit: day, requests_per_unit: 5}"

func imported(t *testing.T, o envoy.Options, sources ...string) (*policy.Policy, []envoy.Note) {
	t.Helper()
	source, warnings, err := envoy.Import(files(sources...), o)
	if err != nil {
		t.Fatalf("%.2000s\n%v", sources, err)
	}
	p, err := policy.Parse(source)
	if err != nil {
		t.Fatalf("%s\n%v", source, err)
	}
	return p, warnings
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// The names and the `per` of limits identify their buckets, so they must not drift.
func TestThePolicyIsPrintedAsItAlwaysWas(t *testing.T) {
	file, want := read(t, "testdata/shop.yaml"), read(t, "testdata/shop.policy.yaml")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	for _, saved := range []string{file, "\ufeff" + file, strings.ReplaceAll(file, "\n", "\r\n"), utf16, file + "---\n"} {
		if p, warnings := imported(t, envoy.Options{}, saved); string(p.Source) != want || warnings != nil {
			t.Errorf("got\n%s\nwith the warnings %v", p.Source, warnings)
		}
	}
}

func TestWhatIsNotCarriedOverIsNamed(t *testing.T) {
	for descriptor, want := range map[string]string{
		"{key: k, quota_mode: true, " + daily + "}":                                    "quota_mode is not carried over",
		"{key: k, detailed_metric: true, " + daily + "}":                               "detailed_metric is not carried over",
		"{key: k, value_to_metric: yes, " + daily + "}":                                "value_to_metric is not carried over",
		"{key: k, metadata: {a: {b: c}}, " + daily + "}":                               "metadata is not carried over",
		"{key: k, rate_limit: {unit: week, requests_per_unit: 1}}":                     "the start of a week is not carried over",
		"{key: k, rate_limit: {unit: day}}":                                            "it denies every request",
		"{key: k, rate_limit: {unit: day, requests_per_unit: 1, shadow_mode: true}}":   "shadow_mode belongs in a descriptor, not in rate_limit",
		"{key: k, shadow_mode: true, descriptors: [{key: j, " + daily + "}]}":          "do not inherit it",
		"{key: k, rate_limit: {unlimited: true, replaces: [{name: gone}]}}":            `no rule of this domain is named "gone"`,
		"{key: k, " + daily + "}\n  - {key: k, value: '*'}":                            "can never apply",
		"{key: 'hdr*', " + daily + "}":                                                 "not carried over as a wildcard",
		"{key: k, value: 1.10, " + daily + "}":                                         "refuses this file, since 1.10 without quotes",
		"{key: k, rate_limit: {unit: day, requests_per_unit: '5'}}":                    `refuses this file, since "5" has quotes`,
		"{key: k, rate_limit: {unlimited: 'true'}}":                                    `refuses this file, since "true" has quotes`,
		"{key: user, value: '*', " + daily + "}\n  - {key: user_id}":                   `can also take entries with the key "user_id"`,
		"{key: a_b, value: c, " + daily + "}\n  - {key: a}":                            `can also take entries with the key "a"`,
		"{key: k, value: '1.10', rate_limit: {unit: day, requests_per_unit: +10}}":     "",
		"{key: k, value: 10.0.0.1, " + daily + "}\n  - {key: k_id}":                    "",
		"{key: k, quota_mode: false, detailed_metric: no, metadata: ~, " + daily + "}": "",
	} {
		p, warnings := imported(t, envoy.Options{}, descriptors(descriptor))
		switch {
		case len(p.Limits) != 2 || p.Limits[0].Shadow:
			t.Errorf("%s: the rule is not in\n%s", descriptor, p.Source)
		case want == "" && warnings == nil:
		case want == "", len(warnings) != 1, !strings.HasPrefix(warnings[0].String(), "a.yaml:3: "), !strings.Contains(warnings[0].Text, want):
			t.Errorf("%s: got %v, want %q", descriptor, warnings, want)
		case !strings.Contains(string(p.Source), "# WARNING "+warnings[0].String()):
			t.Errorf("the warning is not in\n%s", p.Source)
		}
	}
}

func TestMistakesNameTheirFileAndLine(t *testing.T) {
	nine := daily
	for range 9 {
		nine = "descriptors:\n- key: k\n  " + strings.ReplaceAll(nine, "\n", "\n  ")
	}
	var many []string
	for i := range policy.MaxLimits + 1 {
		many = append(many, fmt.Sprintf("{key: k%d, %s}", i, daily))
	}
	for source, want := range map[string]string{
		"":                                "1: the file is empty",
		"- a":                             "1: expected the top level to be a map",
		"descriptors: []":                 "1: the file needs a domain",
		"domain: ok":                      `1: domain: "ok" is also in a.yaml:1`,
		"domain: 'a*'":                    "1: domain: \"a*\" cannot be carried over",
		"domain: 10.0.0.0/8":              "reads it as a pattern or a network",
		"domain: d\ndescriptors: {a: b}":  "2: descriptors: expected a list",
		"domain: d\n---\ndomain: e":       "3: a second YAML document",
		"domain: d\ndescriptors: [":       "not valid YAML",
		"apiVersion: v1\nkind: ConfigMap": "1: this is a Kubernetes resource",
		"version: 1\nlimits: []":          "1: this is a Varco policy already",
		"domain: d\n" + nine:              "19: cannot be carried over: per: has 9 entries; the most is 8",
		descriptors(many...):              "1002: cannot be carried over: from this rule on",
		strings.Repeat("#", 1<<20+1):      "1: the file is larger than 1 MiB",

		descriptors("{value: v}"):                                                           "3: a descriptor needs a key",
		descriptors("k"):                                                                    "3: expected a descriptor to be a map",
		descriptors("{key: k, vlaue: v}"):                                                   `3: unknown key "vlaue" in a descriptor`,
		descriptors("{key: k, value: [a]}"):                                                 "3: value: expected a single value",
		descriptors("{key: k}", "{key: k, value: ~}"):                                       "4: this descriptor has the same key and value as the one at b.yaml:3",
		descriptors("{key: k, shadow_mode: maybe}"):                                         "3: shadow_mode: expected true or false",
		descriptors("{key: k, value: v, share_threshold: true}"):                            "3: share_threshold: needs a value with a *",
		descriptors("{key: k, rate_limit: {requests_per_unit: 1}}"):                         "3: rate_limit: needs a unit",
		descriptors("{key: k, rate_limit: {unit: seconds}}"):                                "3: unit: expected second, minute",
		descriptors("{key: k, rate_limit: {unit: day, unlimited: true}}"):                   "3: unit: an unlimited rule cannot have one",
		descriptors("{key: k, rate_limit: {unit: day, requests_per_unit: -1}}"):             "3: requests_per_unit: expected a whole number",
		descriptors("{key: k, rate_limit: {unit: day, requests_per_unit: '1,000'}}"):        "3: requests_per_unit: expected a whole number",
		descriptors("{key: k, rate_limit: {unlimited: true, replaces: [{name: }]}}"):        "3: replaces: an entry needs a name",
		descriptors("{key: k, rate_limit: {unlimited: true, replaces: [other]}}"):           "3: expected an entry of replaces to be a map",
		descriptors("{key: k, rate_limit: {unlimited: y, name: n, replaces: [{name: n}]}}"): "3: replaces: \"n\" is this rule's own name",
	} {
		printed, _, err := envoy.Import(files("domain: ok", source), envoy.Options{})
		mistakes, _ := errors.AsType[envoy.Mistakes](err)
		if printed != nil || len(mistakes) != 1 || mistakes[0].File != "b.yaml" || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s\n got %v\nwant %s", source, err, want)
		}
	}
}

func met(t *testing.T, p *policy.Policy, key, value string) (names string) {
	t.Helper()
	d := envoy.Descriptor{Entries: []envoy.Entry{{Key: key, Value: value}}}
	draws, err := p.Match(&bucket.Check{Attributes: d.Attributes("d")}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, draw := range draws {
		names += draw.Rule.Limit.Name
	}
	return names
}

func TestMergedDomainsAreOneTree(t *testing.T) {
	p, _ := imported(t, envoy.Options{MergeDomains: true}, descriptors("{key: k, "+daily+"}"), descriptors("{key: k, value: v, "+daily+"}"))
	if got := met(t, p, "k", "v") + " " + met(t, p, "k", "w"); got != "d.k_v d.k" {
		t.Errorf("got %s", got)
	}
}

func TestABareKeyAlsoFitsTheEntryThatJoinsIntoIt(t *testing.T) {
	p, warnings := imported(t, envoy.Options{}, descriptors("{key: plan, "+daily+"}", "{key: plan_free, "+daily+"}"))
	got := met(t, p, "plan", "free") + " " + met(t, p, "plan", "pro") + " " + met(t, p, "plan_free", "x")
	if got != "d.plan_free d.plan d.plan_free" || warnings != nil {
		t.Errorf("got %s, with the warnings %v", got, warnings)
	}
	_, warnings = imported(t, envoy.Options{}, descriptors("{key: plan, value: free, "+daily+"}", "{key: plan_free, "+daily+"}"))
	if len(warnings) != 1 || !strings.Contains(warnings[0].Text, "refuses this file") {
		t.Errorf("of two that join alike, got %v", warnings)
	}
}

func TestAListOfCustomersIsOneLimit(t *testing.T) {
	each := []string{"{key: k, " + daily + "}"}
	for i := range 3 * policy.MaxLimits {
		each = append(each, fmt.Sprintf("{key: k, value: c%d, rate_limit: {unit: hour, requests_per_unit: 9}}", i))
	}
	p, _ := imported(t, envoy.Options{}, descriptors(each...))
	if got := met(t, p, "k", "c2999") + " " + met(t, p, "k", "c3000"); len(p.Limits) != 3 || got != "d.k.9_hour d.k" {
		t.Errorf("got %s, of %d limits", got, len(p.Limits))
	}
}

func TestANewRuleRenamesNoOther(t *testing.T) {
	milan, tokyo := "{key: k, value: Милан, "+daily+"}", "{key: k, value: 東京, "+daily+"}"
	before, _ := imported(t, envoy.Options{}, descriptors(tokyo))
	after, _ := imported(t, envoy.Options{}, descriptors(milan, tokyo))
	if was, is := met(t, before, "k", "東京"), met(t, after, "k", "東京"); was == "" || is != was {
		t.Errorf("%q became %q", was, is)
	}
}

func TestTextStaysText(t *testing.T) {
	const odd = "a\n  - {name: x}\x1b\u2028 \"'#:\\"
	given := files(descriptors(fmt.Sprintf("{key: %q, value: %[1]q, quota_mode: true, %s}", odd, daily)))
	given[0].Name = odd
	source, warnings, err := envoy.Import(given, envoy.Options{})
	if err != nil || strings.ContainsAny(string(source)+warnings[0].String(), "\x1b\u2028") {
		t.Fatalf("%v\n%q", err, source)
	}
	p, err := policy.Parse(source)
	if err != nil || len(p.Limits) != 2 || met(t, p, odd, odd) == "" {
		t.Errorf("%v\n%s", err, source)
	}
}

func FuzzImport(f *testing.F) {
	f.Add(read(f, "testdata/shop.yaml"))
	f.Fuzz(func(t *testing.T, file string) {
		if source, _, err := envoy.Import(files(file), envoy.Options{}); err == nil {
			if _, err := policy.Parse(source); err != nil {
				t.Errorf("%v\n%s", err, source)
			}
		}
	})
}
