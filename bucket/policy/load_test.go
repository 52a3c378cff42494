package policy_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

func zipped(text string) []byte {
	var stored bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&stored, gzip.BestSpeed)
	_, _ = io.WriteString(zipper, text)
	_ = zipper.Close()
	return stored.Bytes()
}

// compiledJSON returns the JSON within the compiled form of a source.
func compiledJSON(t testing.TB, source string) string {
	t.Helper()
	unzipper, err := gzip.NewReader(bytes.NewReader(parse(t, source).Compiled()))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(unzipper)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func everyKeyFile(t testing.TB) string {
	t.Helper()
	source, err := os.ReadFile("testdata/every-key.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(source)
}

func TestLoadDoesNotReadTheSourceAndMakesNewLimits(t *testing.T) {
	form := parse(t, limits("{name: a, rate: 1/s, match: {path: /caf%E9}}")).Compiled()
	source := []byte("{not YAML")
	first, err := policy.Load(form, source)
	if err != nil {
		t.Fatal(err)
	}
	second, _ := policy.Load(form, nil)
	clear(source)
	if string(first.Source) != "{not YAML" || first.Limits[0] == second.Limits[0] {
		t.Errorf("got the source %q, and the limits %p and %p", first.Source, first.Limits[0], second.Limits[0])
	}
	for path, want := range map[string]int{"/caf%e9": 1, "/caf%E8": 0, "/caf\ufffd": 0, "/caf%25E9": 0} {
		if got := len(match(t, first, check("path="+path))); got != want {
			t.Errorf("%s meets %d limits", path, got)
		}
	}
}

func TestLoadRefusesWhatIsNewerOrImpossible(t *testing.T) {
	good := compiledJSON(t, everyKeyFile(t))
	var many []string
	for i := range 1022 {
		many = append(many, fmt.Sprintf(`"a%d"`, i))
	}
	for _, c := range []struct{ from, to, want string }{
		{`"regions"`, `"later":1,"regions"`, `unknown field "later"`},
		{`"name":"vip"`, `"name":"vip","later":1`, `unknown field "later"`},
		{`"cost":2`, `"cost":2,"later":1`, `unknown field "later"`},
		{`"roma"`, `"ro ma"`, "regions"},
		{`"fallback_for_ns":3600000000000`, `"fallback_for_ns":0`, "fallback"},
		{`"::1/128"`, `""`, "trusted proxy"},
		{`"ES256"`, `"HS256"`, "jwt"},
		{`["ES256","RS256"]`, `[]`, "jwt"},
		{`"name":"plan"`, `"name":"api"`, "no name and ID of its own"},
		{`"leaky_bucket"`, `"later"`, "algorithm"},
		{`"deny"`, `"later"`, "on_partition"},
		{`"home":"milano"`, `"home":"bari"`, "home"},
		{`"allowance":7`, `"allowance":-7`, "allowance"},
		{`"Europe/Rome"`, `"Local"`, "timezone"},
		{`"scale":125`, `"scale":0`, "schedule"},
		{`"every_ns":60000000000`, `"every_ns":0`, "adaptive"},
		{`"low":600`, `"low":0`, "adaptive"},
		{`"half_life_ns":172800000000000`, `"half_life_ns":0`, "reputation"},
		{`"per":[["tenant"]]`, `"per":[[]]`, "per"},
		{`"per":[["tenant"]]`, `"per":[["a"],["b"],["c"],["d"],["e"],["f"],["g"],["h"],["i"]]`, "per"},
		{`"per":[["tenant"]]`, `"per":[[` + strings.Join(many, ",") + `]]`, "more than 1021 attributes"},
		{`"replaces":["plan"]`, `"replaces":["fallback.per_ip"]`, "replaces"},
		{`"rules":[1,`, `"rules":[`, "variant"},
		{`"rules":[1,`, `"rules":[0,`, "rule"},
		{`"rules":[1,`, `"rules":[99,`, "entry 99"},
		{`"rules":[1,`, `"rules":[-1,`, "entry -1"},
		{`"end":12500`, `"end":100001`, "variant"},
		{`"count":5,"period_ns":60000000000`, `"count":5,"period_ns":0`, "rule"},
		{`"cost":2`, `"cost":0`, "rule"},
		{`"status":402`, `"status":0`, "rule"},
		{`"values":1}`, `"values":0}`, "match"},
		{`"192.0.2.0/24"`, `"192.0.2.1/24"`, "match"},
		{`/caf%E9`, `/caf%`, "escape"},
		{good, good + "{}", "follows its end"},
		{good, "null", "fallback"},
	} {
		if !strings.Contains(good, c.from) {
			t.Fatalf("%s is not in %s", c.from, good)
		}
		_, err := policy.Load(zipped(strings.Replace(good, c.from, c.to, 1)), nil)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60s: got %v, want %q", c.to, err, c.want)
		}
	}
}

func TestLoadRefusesDamagedBytes(t *testing.T) {
	whole := parse(t, policy.Example)
	form := whole.Compiled()
	for i := range form {
		_, err := policy.Load(form[:i], nil)
		if err == nil {
			t.Fatalf("the first %d of %d bytes load", i, len(form))
		}
		flipped := bytes.Clone(form)
		flipped[i] ^= 0x10
		// Some bits, such as those of gzip's time stamp, say nothing about the policy.
		p, err := policy.Load(flipped, nil)
		if err == nil && !p.SameMeaning(whole) {
			t.Fatalf("with byte %d damaged, it loads as another policy", i)
		}
	}
}

func TestLoadRefusesToGrowWithoutBound(t *testing.T) {
	repeated := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	tests := repeated(`{"attribute":"a","values":1}`, 4000)
	for want, form := range map[string][]byte{
		"larger than 128 MiB": bytes.Repeat(zipped(strings.Repeat(" ", 1<<20)), 129),
		"parts":               zipped(`{"limits":[{"match":[` + tests + `]}],"value_lists":[` + repeated("{}", 4000) + `]}`),
	} {
		_, err := policy.Load(form, nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzLoad changes the JSON, since hardly any change to the stored bytes gets past gzip.
func FuzzLoad(f *testing.F) {
	f.Add(compiledJSON(f, everyKeyFile(f)))
	f.Add(compiledJSON(f, policy.Example))
	f.Add(compiledJSON(f, limits("{name: a, per: ip, rate: 9/s, adaptive: {max: 20/s}, reputation: true, variants: [{name: b, share: 50%}]}")))
	f.Fuzz(func(t *testing.T, text string) {
		p, err := policy.Load(zipped(text), nil)
		if err != nil {
			return
		}
		again, err := policy.Load(p.Compiled(), nil)
		if err != nil {
			t.Fatal(err)
		}
		if changes := policy.Diff(p, again); changes != nil {
			t.Errorf("a second loading differs: %v", changes)
		}
		policy.Diff(nil, p)
		c := using(check("ip=198.51.100.1 method=GET path=/api/a tenant=t user=u api_key=k"), "tokens", 3)
		p.PerIPDraw(c)
		_, _ = p.Explain(c) // A cost may overflow, which is an error like any other.
		now := bucket.At(time.Unix(1_800_000_000, 0))
		for _, l := range p.Limits {
			again.Limit(l.ID).Follow(l, now)
			_, _ = p.Select(l.Name, c.Attributes)
			for _, r := range l.Rules {
				book := bucket.NewBook()
				for _, at := range []bucket.Instant{now, now, now.Add(time.Hour)} {
					book.Decide([]bucket.Draw{{Rule: r, Need: r.Cost, Cost: r.Cost}}, at, new(bucket.Decision))
				}
			}
		}
	})
}
