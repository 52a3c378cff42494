package envoy

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy/internal/tree"
)

// A domain is the tree of rules that one `domain` has.
type domain struct {
	name  string
	at    place
	nodes []*node
}

// A node is one of `descriptors`. An empty value stands for any.
type node struct {
	Entry
	at             place
	rule           *rule // nil lets a descriptor that ends here pass
	shadow, shared bool
	nodes          []*node
	// aliases are entries with another key that fit this node exactly.
	aliases []Entry
}

func (n *node) wildcard() bool { return strings.Contains(n.Value, "*") }
func (n *node) exact() bool    { return n.Value != "" && !n.wildcard() }

// A rule is a `rate_limit`.
type rule struct {
	rate     string // as a policy spells it
	name     string
	replaces []reference
}

type reference struct {
	name string
	at   place
}

// periods are envoyproxy/ratelimit's units. Its month and year ignore the calendar.
var periods = map[string]string{
	"second": "s", "minute": "minute", "hour": "hour", "day": "day", "week": "week", "month": "30d", "year": "365d",
}

// A section is one kind of map in a file.
type section struct {
	name string
	keys []string
}

var (
	fileSection = section{"the top level", []string{"domain", "descriptors"}}
	nodeSection = section{"a descriptor", []string{
		"key", "value", "rate_limit", "descriptors", "shadow_mode", "share_threshold",
		"quota_mode", "detailed_metric", "value_to_metric", "metadata",
	}}
	ruleSection      = section{"rate_limit", []string{"unit", "requests_per_unit", "unlimited", "name", "replaces"}}
	referenceSection = section{"an entry of replaces", []string{"name"}}

	sections = []section{nodeSection, ruleSection, fileSection}
)

// A reader reads one file. It carries on after a mistake, to show them all.
type reader struct {
	*report
	file int
}

func (r reader) at(line int) place { return place{r.file, line} }

// fields is a map without its null values, which count as left out.
type fields map[string]tree.Field

func empty(n *tree.Node) bool { return n == nil || n.Kind == tree.Nothing || n.Null }

func (r reader) domain(source []byte) *domain {
	if len(source) > MaxFileBytes {
		r.fail(r.at(1), "the file is larger than %d MiB", MaxFileBytes>>20)
		return nil
	}
	root, mistakes := tree.Read(source)
	for _, m := range mistakes {
		r.fail(r.at(m.Line), "%s", m.Text)
	}
	if root == nil {
		return nil
	}
	if why := otherKindOfFile(root); why != "" {
		r.fail(r.at(root.Line), "%s", why)
		return nil
	}
	fs := r.fields(root, fileSection)
	if fs == nil {
		return nil
	}
	d := &domain{name: r.text(fs["domain"]), at: r.at(max(fs["domain"].Line, root.Line))}
	d.nodes = r.nodes(fs["descriptors"])
	if d.name == "" {
		r.fail(d.at, "the file needs a domain")
		return nil
	}
	return d
}

func otherKindOfFile(root *tree.Node) string {
	has := func(key string) bool {
		return slices.ContainsFunc(root.Fields, func(f tree.Field) bool { return f.Key == key })
	}
	switch {
	case empty(root):
		return "the file is empty; expected a domain and its descriptors"
	case has("apiVersion"):
		return "this is a Kubernetes resource; import the files under a ConfigMap's data, each by itself"
	case has("limits"):
		return "this is a Varco policy already; expected a domain and its descriptors"
	case has("static_resources"):
		return "this is Envoy's own configuration; import the files that the rate limit service reads"
	}
	return ""
}

// fields returns nil if n is not a map.
func (r reader) fields(n *tree.Node, s section) fields {
	if n.Kind != tree.Map {
		r.fail(r.at(n.Line), "expected %s to be a map with keys such as %s, found %s", s.name, s.keys[0], n.Kind)
		return nil
	}
	fs := fields{}
	for _, f := range n.Fields {
		home := slices.IndexFunc(sections, func(other section) bool { return slices.Contains(other.keys, f.Key) })
		switch {
		case slices.Contains(s.keys, f.Key):
			if !empty(f.Value) {
				fs[f.Key] = f
			}
		case home >= 0:
			r.warn(r.at(f.Line), "%s belongs in %s, not in %s; envoyproxy/ratelimit ignores it here, and so does the policy", f.Key, sections[home].name, s.name)
		default:
			r.fail(r.at(f.Line), "unknown key %.80q in %s; expected one of %s", f.Key, s.name, strings.Join(s.keys, ", "))
		}
	}
	return fs
}

func (r reader) expected(f tree.Field, what string) {
	found := f.Value.Kind.String()
	if f.Value.Kind == tree.Scalar {
		found = fmt.Sprintf("%.80q", f.Value.Text)
	}
	r.fail(r.at(f.Line), "%s: expected %s, found %s", f.Key, what, found)
}

func (r reader) text(f tree.Field) string {
	if f.Value == nil {
		return ""
	}
	if f.Value.Kind != tree.Scalar {
		r.expected(f, "a single value")
	}
	if text := f.Value.Text; !f.Value.Quoted && fraction.MatchString(text) {
		r.warn(r.at(f.Line), "%s: envoyproxy/ratelimit refuses this file, since %.80s without quotes is a number that it does not take; the policy has it as text", f.Key, text)
	}
	return f.Value.Text
}

// fraction is what YAML reads as a number that is not an int: 1.10, 1e3, or twenty digits.
var fraction = regexp.MustCompile(`^[-+]?((\d[\d_]*\.[\d_]*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d{1,2}|[1-9]\d{19,}|\.(inf|Inf|INF|nan|NaN|NAN))$`)

// warnIfQuoted is for a number or a boolean, which the service does not take as text.
func (r reader) warnIfQuoted(f tree.Field) {
	if f.Value.Quoted {
		r.warn(r.at(f.Line), "%s: envoyproxy/ratelimit refuses this file, since %.80q has quotes; the policy reads it without them", f.Key, f.Value.Text)
	}
}

// flag takes the booleans of YAML 1.1, as envoyproxy/ratelimit does.
func (r reader) flag(f tree.Field) bool {
	if f.Value == nil {
		return false
	}
	r.warnIfQuoted(f)
	switch strings.ToLower(f.Value.Text) {
	case "true", "yes", "y", "on":
		return true
	case "false", "no", "n", "off":
	default:
		r.expected(f, "true or false")
	}
	return false
}

func (r reader) items(f tree.Field) []*tree.Node {
	if f.Value == nil {
		return nil
	}
	if f.Value.Kind != tree.List {
		r.expected(f, "a list, each entry starting with a dash")
	}
	return f.Value.Items
}

func (r reader) nodes(f tree.Field) (nodes []*node) {
	for _, item := range r.items(f) {
		if fs := r.fields(item, nodeSection); fs != nil {
			nodes = append(nodes, r.node(fs, r.at(item.Line)))
		}
	}
	return nodes
}

func (r reader) node(fs fields, at place) *node {
	n := &node{
		Entry: Entry{Key: r.text(fs["key"]), Value: r.text(fs["value"])}, at: at,
		shadow: r.flag(fs["shadow_mode"]), shared: r.flag(fs["share_threshold"]),
		rule: r.rule(fs["rate_limit"]), nodes: r.nodes(fs["descriptors"]),
	}
	switch {
	case n.Key == "":
		r.fail(at, "a descriptor needs a key")
	case len(n.String()) >= bucket.MaxValueBytes:
		r.fail(at, "a key and its value may have up to %d bytes together", bucket.MaxValueBytes-2)
	case n.shared && !n.wildcard():
		r.fail(r.at(fs["share_threshold"].Line), "share_threshold: needs a value with a * in it")
	}
	if n.shadow && n.rule == nil {
		r.warn(r.at(fs["shadow_mode"].Line), "shadow_mode has no effect without a rate_limit beside it: nested descriptors do not inherit it")
	}
	if r.flag(fs["quota_mode"]) {
		r.warn(r.at(fs["quota_mode"].Line), "quota_mode is not carried over: this rule now denies a request as soon as it is over, even if the request's other quotas are not")
	}
	for _, key := range []string{"detailed_metric", "value_to_metric"} {
		if r.flag(fs[key]) {
			r.warn(r.at(fs[key].Line), "%s is not carried over: Varco puts no descriptor's value in a metric", key)
		}
	}
	if f, ok := fs["metadata"]; ok {
		r.warn(r.at(f.Line), "metadata is not carried over: Varco returns no dynamic metadata")
	}
	return n
}

func (r reader) rule(f tree.Field) *rule {
	if f.Value == nil {
		return nil
	}
	fs := r.fields(f.Value, ruleSection)
	if fs == nil {
		return nil
	}
	rule := &rule{name: r.text(fs["name"]), rate: r.rate(fs, r.at(f.Line))}
	for _, item := range r.items(fs["replaces"]) {
		entry := r.fields(item, referenceSection)
		switch name := r.text(entry["name"]); {
		case entry == nil:
		case name == "":
			r.fail(r.at(item.Line), "replaces: an entry needs a name")
		case name == rule.name:
			r.fail(r.at(item.Line), "replaces: %.80q is this rule's own name", name)
		default:
			rule.replaces = append(rule.replaces, reference{name, r.at(item.Line)})
		}
	}
	return rule
}

func (r reader) rate(fs fields, at place) string {
	const units = "second, minute, hour, day, week, month or year"
	unit, amount := fs["unit"], fs["requests_per_unit"]
	period, valid := periods[strings.ToLower(r.text(unit))]
	var count uint64
	if amount.Value != nil {
		var err error
		r.warnIfQuoted(amount)
		count, err = strconv.ParseUint(strings.TrimPrefix(amount.Value.Text, "+"), 0, 32)
		if err != nil {
			r.expected(amount, fmt.Sprintf("a whole number from 0 to %d", uint32(math.MaxUint32)))
		}
	}
	switch unlimited := r.flag(fs["unlimited"]); {
	case unlimited && valid:
		r.fail(r.at(unit.Line), "unit: an unlimited rule cannot have one")
	case unlimited:
		return "unlimited"
	case unit.Value == nil:
		r.fail(at, "rate_limit: needs a unit (%s), or unlimited: true", units)
	case !valid:
		r.expected(unit, units)
	case amount.Value == nil:
		r.warn(at, "rate_limit has no requests_per_unit, which means 0: it denies every request")
	case period == "week" && count > 0:
		r.warn(r.at(unit.Line), "the start of a week is not carried over: it was Thursday 00:00 UTC, and is now Monday 00:00 UTC")
	}
	return fmt.Sprintf("%d/%s", count, period)
}
