package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/varco-limiter/varco/bucket"
)

// A shape is the part of JSON Schema that ours uses. Any other keyword fails to
// decode, so that none goes unchecked.
type shape struct {
	Schema             string `json:"$schema"`
	Ref                string `json:"$ref"`
	Title, Description string
	Default            any

	Type                    any
	Enum                    []any
	AnyOf                   []*shape
	Definitions, Properties map[string]*shape
	AdditionalProperties    json.RawMessage
	Required                []string
	Items                   *shape
	Pattern                 string

	Minimum, Maximum, MinItems, MaxItems, MinProperties, MaxLength *float64
}

func decodeShape(text []byte) *shape {
	decoder, s := json.NewDecoder(strings.NewReader(string(text))), new(shape)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(s); err != nil {
		panic(err)
	}
	return s
}

func between(least *float64, n float64, most *float64) bool {
	return (least == nil || *least <= n) && (most == nil || n <= *most)
}

func (s *shape) accepts(root *shape, value any) bool {
	if s.Ref != "" {
		return root.Definitions[strings.TrimPrefix(s.Ref, "#/definitions/")].accepts(root, value)
	}
	kinds, ok := []string{"null"}, true
	switch v := value.(type) {
	case bool:
		kinds = []string{"boolean"}
	case string:
		kinds, ok = []string{"string"}, regexp.MustCompile(s.Pattern).MatchString(v) && between(nil, float64(len(v)), s.MaxLength)
	case float64:
		kinds, ok = []string{"number"}, between(s.Minimum, v, s.Maximum)
		if v == float64(int64(v)) {
			kinds = append(kinds, "integer")
		}
	case []any:
		kinds, ok = []string{"array"}, between(s.MinItems, float64(len(v)), s.MaxItems) &&
			!slices.ContainsFunc(v, func(item any) bool { return s.Items != nil && !s.Items.accepts(root, item) })
	case map[string]any:
		kinds, ok = []string{"object"}, s.acceptsMembers(root, v)
	}
	return ok && (s.Enum == nil || slices.Contains(s.Enum, value)) &&
		(s.Type == nil || slices.ContainsFunc(kinds, func(k string) bool { return strings.Contains(fmt.Sprint(s.Type), k) })) &&
		(s.AnyOf == nil || slices.ContainsFunc(s.AnyOf, func(one *shape) bool { return one.accepts(root, value) }))
}

func (s *shape) acceptsMembers(root *shape, object map[string]any) bool {
	for key, value := range object {
		switch member := s.Properties[key]; {
		case member != nil && !member.accepts(root, value):
			return false
		case member != nil, s.AdditionalProperties == nil:
		case string(s.AdditionalProperties) == "false", !decodeShape(s.AdditionalProperties).accepts(root, value):
			return false
		}
	}
	return between(s.MinProperties, float64(len(object)), nil) &&
		!slices.ContainsFunc(s.Required, func(key string) bool { return object[key] == nil })
}

func TestSchemaHasTheParsersKeysAndBounds(t *testing.T) {
	root := decodeShape(Schema())
	defined := root.Definitions
	shapes := map[*section]*shape{
		&policySection: root, &limitSection: defined["limit"], &variantSection: defined["variant"],
		&scalingSection: defined["scaling"], &duringSection: defined["during"], &fallbackSection: defined["fallback"],
		&identifySection: defined["identify"], &jwtSection: defined["jwt"], &forwardAuthSection: defined["forward_auth"],
		&adaptiveSection: defined["adaptive"], &reputationSection: defined["reputation"], &declarationSection: defined["part"],
		&fairSection: defined["fair"], &usageSection: defined["limit"].Properties["usage"], &banSection: defined["ban"],
	}
	for _, s := range sections {
		got, want := slices.Sorted(maps.Keys(shapes[s].Properties)), slices.Sorted(slices.Values(s.keys))
		if !slices.Equal(got, want) || string(shapes[s].AdditionalProperties) != "false" {
			t.Errorf("%s: the schema has %v, the parser only %v", s.name, got, want)
		}
	}
	limit := defined["limit"].Properties
	for i, pair := range [][2]any{
		{limit["algorithm"].Enum, algorithms}, {limit["on_partition"].Enum, onPartitions}, {limit["charge"].Enum, charges},
		{*root.Properties["limits"].MaxItems, MaxLimits}, {*limit["variants"].MaxItems, maxVariants},
		{*limit["schedule"].MaxItems, maxScalings}, {*limit["per"].MaxItems, maxPer},
		{defined["name"].Pattern, namePattern}, {limit["unit"].Pattern, namePattern}, {*defined["name"].MaxLength, bucket.MaxNameBytes},
		{*defined["message"].MaxLength, maxMessageBytes}, {*defined["max"].AnyOf[0].Maximum, bucket.MaxHolds},
		{defined["jwt_algorithm"].Enum, jwtAlgorithms}, {*defined["identify"].Properties["trusted_proxies"].MaxItems, maxTrustedProxies},
	} {
		if fmt.Sprint(pair[0]) != fmt.Sprint(pair[1]) {
			t.Errorf("pair %d: the schema has %v, the parser %v", i, pair[0], pair[1])
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

const reference = "../../docs/policy.md"

func TestSchemaAndParserAgree(t *testing.T) {
	valid := map[string]bool{Example: true}
	files, _ := filepath.Glob("../../deploy/examples/*.yaml")
	for _, file := range files {
		valid[read(t, file)] = true
	}
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, reference), -1)
	for _, block := range blocks {
		valid[block[1]] = true
	}
	if len(files) < 4 || len(blocks) == 0 {
		t.Fatalf("found %d examples, and %d policies in the reference", len(files), len(blocks))
	}
	for _, keys := range []string{
		"burst: 5", "rate: 100", "rate: fast", "rate: 1/s, brust: 5", "rate: 1/s, status: 503", "rate: 1/s, cost: 0", "rate: 1/s, match: /a",
		"rate: 1/s, match: {a: []}", "rate: 1/s, match: {a: {b: c}}", "rate: 1/s, home: [roma]", "rate: 1/s, variants: [{rate: 1/s}]",
		"rate: 1/s, schedule: [{during: {}, scale: 2}]", "rate: 1/s, schedule: [{during: {hours: evening}, scale: 2}]",
	} {
		valid["limits: [{name: a, "+keys+"}]"] = false
	}
	root := decodeShape(Schema())
	for source, want := range valid {
		var value any
		text, err := yaml.YAMLToJSON([]byte(source))
		if err == nil {
			err = json.Unmarshal(text, &value)
		}
		if err != nil {
			t.Fatal(err)
		}
		p, err := Parse([]byte(source))
		if accepted := root.accepts(root, value); accepted != want || (err == nil) != want || want && p.Warnings != nil {
			t.Errorf("%s\nshould be valid: %v; the schema says %v, the parser %v", source, want, accepted, err)
		}
	}
}

func TestTheReferenceHasEveryKey(t *testing.T) {
	page := read(t, reference)
	for _, s := range sections {
		for _, key := range s.keys {
			if !strings.Contains(page, "`"+key+"`") {
				t.Errorf("%s does not describe %q", reference, key)
			}
		}
	}
}
