package format1_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/format1"
	"github.com/varco-limiter/varco/bucket/policy/internal/compiled"
)

// numbered joins n copies of an item, with each one's number in place of #.
func numbered(item string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func oneLimit(keys string) string { return "limits: [{name: a, rate: 1/s, " + keys + "}]" }

// bounds has sources that grow with n, and the largest n that format 1 took.
var bounds = map[string]struct {
	most   int
	source func(n int) string
}{
	"bytes":  {1 << 20, func(n int) string { return "limits: []" + strings.Repeat(" ", n-10) }},
	"limits": {1000, func(n int) string { return "limits: [" + numbered("{name: a#, rate: 1/s}", n) + "]" }},
	"adaptive": {32, func(n int) string {
		return "limits: [" + numbered("{name: a#, rate: 1/s, adaptive: {max: 2/s}}", n) + "]"
	}},
	"regions":  {8, func(n int) string { return "limits: []\nregions: [" + numbered("r#", n) + "]" }},
	"proxies":  {1000, func(n int) string { return "limits: []\nidentify: {trusted_proxies: [" + numbered(`"::#"`, n) + "]}" }},
	"headers":  {24, func(n int) string { return "limits: []\nidentify: {headers: {" + numbered("a#: b", n) + "}}" }},
	"variants": {1000, func(n int) string { return oneLimit("variants: [" + numbered("{name: v#}", n) + "]") }},
	"schedule": {100, func(n int) string {
		return oneLimit("schedule: [" + numbered("{during: {days: mon}, scale: 2}", n) + "]")
	}},
	"per":     {8, func(n int) string { return oneLimit("per: [" + numbered("a#", n) + "]") }},
	"names":   {1000, func(n int) string { return oneLimit("match: {" + numbered("a#: b", n) + "}") }},
	"name":    {256, func(n int) string { return oneLimit("per: " + strings.Repeat("a", n)) }},
	"unit":    {256, func(n int) string { return oneLimit("unit: " + strings.Repeat("a", n)) }},
	"message": {1024, func(n int) string { return oneLimit("message: " + strings.Repeat("a", n)) }},
	"value":   {8192, func(n int) string { return oneLimit("match: {a: " + strings.Repeat("a", n) + "}") }},
	"aliases": {523, func(n int) string {
		return oneLimit("match: {a: [&v " + strings.Repeat("a", 8000) + "," + numbered("*v", n) + "]}")
	}},
	"depth": {12, func(n int) string {
		return oneLimit("<<: {rate: " + strings.Repeat("[", n) + strings.Repeat("]", n) + "}")
	}},
}

func TestBounds(t *testing.T) {
	for name, b := range bounds {
		form, err := format1.Compile([]byte(b.source(b.most)))
		if err == nil {
			_, err = policy.Load(form, nil)
		}
		if err != nil {
			t.Errorf("%s at %d: %v", name, b.most, err)
		}
		_, err = format1.Compile([]byte(b.source(b.most + 1)))
		if err == nil {
			t.Errorf("%s at %d is accepted", name, b.most+1)
		}
	}
}

// lastStep is the padding with which the prover has just enough steps for its last proof.
const lastStep = 26885

// afterSpending returns a policy that uses up nearly all of the prover's steps, with every
// kind of question, and one more for each unit of padding. Its last limit has two shares
// that no request fits together.
func afterSpending(t *testing.T, padding int) string {
	spend := func(name string, n, m int) string {
		return fmt.Sprintf("  - {name: %s, rate: 1/s, match: {a: [%s]}, variants: [{name: v, match: {a: [%s]}}]}\n",
			name, numbered("x#", n), numbered("y#", m))
	}
	return string(read(t, "testdata/questions.yaml")) + spend("most", 2230, 2230) + spend("padding", 1, padding) +
		"  - {name: last, per: u, rate: 1/s, variants: [{name: b, match: {t: b}, share: 10%}, {name: c, match: {t: c}, share: 10%}]}\n"
}

func TestTheProverGivesUpAtTheSameStep(t *testing.T) {
	for padding, want := range map[int]int64{lastStep: 0, lastStep + 1: 10_000} {
		form, err := format1.Compile([]byte(afterSpending(t, padding)))
		if err != nil {
			t.Fatal(err)
		}
		p, err := compiled.Decode(form)
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Limits[len(p.Limits)-1].Variants[1].Arm.Start; got != want {
			t.Errorf("with a padding of %d the last arm starts at %d, want %d", padding, got, want)
		}
	}
}
