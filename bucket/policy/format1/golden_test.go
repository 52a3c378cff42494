package format1_test

// These tests do not call the parser, and there is no flag to rewrite their files: those
// say what stored policies mean. If one fails, the code is wrong.

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/format1"
)

// draws spells what a check of name=value words meets, a draw on each line.
func draws(t *testing.T, p *policy.Policy, words string) string {
	c := &bucket.Check{Cost: 1}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		c.Attributes = append(c.Attributes, bucket.Attribute{Name: name, Value: value})
	}
	met, err := p.Match(c, nil)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, d := range met {
		r := d.Rule
		fmt.Fprintf(&text, "\t%s/%s subject=%016x rate=%d/%v capacity=%d need=%d status=%d\n",
			r.Limit.Name, r.Variant, d.Subject.Hi, r.Rate.Count, r.Rate.Period, r.Capacity, d.Need, r.Status)
	}
	return text.String()
}

// A golden file has a source, its compiled JSON, and checks with their draws indented below.
func TestGoldenFiles(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	if len(paths) == 0 {
		t.Fatal("found no golden files")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			files := txtar.Parse(read(t, path)).Files
			source, indented, checks := files[0].Data, files[1].Data, string(files[2].Data)
			var want bytes.Buffer
			err := json.Compact(&want, indented)
			if err != nil {
				t.Fatal(err)
			}
			form, err := format1.Compile(source)
			if err != nil {
				t.Fatal(err)
			}
			if got := unzipped(t, form); !bytes.Equal(got, want.Bytes()) {
				t.Errorf("the source compiles to\n%s", got)
			}
			p, err := policy.Load(zipped(indented), source)
			if err != nil {
				t.Fatal(err)
			}
			if got := unzipped(t, p.Compiled()); !bytes.Equal(got, want.Bytes()) {
				t.Errorf("the form loads as\n%s", got)
			}
			var got strings.Builder
			for line := range strings.Lines(checks) {
				if !strings.HasPrefix(line, "\t") {
					got.WriteString(line + draws(t, p, line))
				}
			}
			if got.String() != checks {
				t.Errorf("the checks meet\n%s", &got)
			}
		})
	}
}

// A sample is a source, and the start of the SHA-256 of its compiled JSON or "refused".
type sample struct{ verdict, source string }

func samples(t testing.TB) (all []sample) {
	for line := range strings.Lines(string(read(t, "testdata/samples.txt"))) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		verdict, quoted, _ := strings.Cut(strings.TrimSpace(line), " ")
		source, err := strconv.Unquote(quoted)
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		all = append(all, sample{verdict, source})
	}
	return all
}

func digest(t testing.TB, form []byte) string {
	sum := sha256.Sum256(unzipped(t, form))
	return fmt.Sprintf("%x", sum[:8])
}

func TestSamplesKeepTheirMeaningAndLoad(t *testing.T) {
	for _, s := range samples(t) {
		form, err := format1.Compile([]byte(s.source))
		got := "refused"
		if err == nil {
			got = digest(t, form)
			_, err = policy.Load(form, nil)
		}
		if got != s.verdict || got != "refused" && err != nil {
			t.Errorf("%q\ngot %s, want %s: %v", s.source, got, s.verdict, err)
		}
	}
}

// The YAML library is the one part of the reader that is not a copy.
func TestTheYAMLLibraryIsTheOneThatFormat1Had(t *testing.T) {
	if !bytes.Contains(read(t, "../../../go.mod"), []byte("github.com/goccy/go-yaml v1.19.2\n")) {
		t.Error("another version of go-yaml may read a stored source another way; " +
			"show that its lexer and parser do not, or keep the old ones for this package")
	}
}
