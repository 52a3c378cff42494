package envoy

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/policy/internal/filter"
)

// The tree is walked without going back, so at each entry a descriptor fits exactly
// one node or none. A rule is therefore a conjunction: at every position the entry
// fits the rule's node, and no sibling that comes before it.

// A step is what the entry at one position must be, on the way to a rule.
type step struct {
	match, except []string
	// counted says that each value of the entry has a bucket of its own.
	counted bool
	label   string
}

// A limit is one limit of the policy.
type limit struct {
	name, domain string
	at           place
	// steps, and rule, are nil in the limit for a domain's overrides.
	steps    []step
	rule     *rule
	shadow   bool
	replaces []string
}

type translator struct {
	*report
	limits []*limit
	taken  map[string]bool
	// bytes is the length of all the values to match, which nesting multiplies.
	bytes int
}

// listFrom is how many siblings with the same rule become one limit that lists
// their values. Such lists of customers are what makes a file long.
const listFrom = 10

func (t *translator) domain(d *domain) {
	first := len(t.limits)
	t.walk(d, d.nodes, nil)
	limits := t.limits[first:]
	if len(limits) == 0 {
		t.warn(d.at, "domain %.80q has no rate_limit, so only a route's own override limits it", d.name)
	}
	for _, l := range limits {
		for _, ref := range l.rule.replaces {
			found := false
			for _, other := range limits {
				if other.rule.name == ref.name {
					l.replaces, found = append(l.replaces, other.name), true
				}
			}
			if !found {
				t.warn(ref.at, "replaces: no rule of this domain is named %.80q, so this has no effect", ref.name)
			}
		}
		slices.Sort(l.replaces)
		l.replaces = slices.Compact(l.replaces)
	}
	t.add(&limit{domain: d.name, at: d.at}, "override", "")
}

func (t *translator) walk(d *domain, siblings []*node, path []step) {
	lists := map[listing][]*node{}
	for _, n := range siblings {
		if key, ok := n.listing(); ok {
			lists[key] = append(lists[key], n)
		}
	}
	for _, n := range siblings {
		if t.mistakes != nil {
			return
		}
		key, _ := n.listing()
		list := lists[key]
		if !n.limits() || len(list) >= listFrom && list[0] != n {
			continue
		}
		if len(path) == MaxEntries {
			t.fail(n.at, "cannot be carried over: descriptors are nested more than %d deep", MaxEntries)
			return
		}
		s := stepTo(n, siblings)
		if len(list) >= listFrom {
			s = step{counted: true, label: n.Key + "." + n.rule.rate}
			for _, member := range list {
				s.match = append(s.match, member.pattern())
			}
		}
		steps := append(slices.Clip(path), s)
		if n.rule != nil {
			labels := make([]string, len(steps))
			for i := range steps {
				labels[i] = steps[i].label
			}
			t.add(&limit{domain: d.name, at: n.at, steps: steps, rule: n.rule, shadow: n.shadow}, n.rule.name, strings.Join(labels, "."))
		}
		t.walk(d, n.nodes, steps)
	}
}

// limits reports whether n has a rule, or leads to one. Any other node only keeps
// descriptors from its siblings.
func (n *node) limits() bool { return n.rule != nil || slices.ContainsFunc(n.nodes, (*node).limits) }

// A listing is what siblings must share to be one limit.
type listing struct {
	key, rate string
	shadow    bool
}

func (n *node) listing() (listing, bool) {
	if !n.exact() || n.nodes != nil || n.rule == nil || n.rule.name != "" || n.rule.replaces != nil {
		return listing{}, false
	}
	return listing{n.Key, n.rule.rate, n.shadow}, true
}

func (n *node) pattern() string { return Entry{n.Key, cmp.Or(n.Value, "*")}.String() }

// stepTo orders siblings as envoyproxy/ratelimit does: the exact value, then the
// wildcards in the file's order, then the bare key.
func stepTo(n *node, siblings []*node) step {
	s := step{match: []string{n.pattern()}, counted: !n.exact() && !n.shared, label: n.Key}
	if n.Value != "" {
		s.label += "_" + strings.ReplaceAll(n.Value, "*", "_any_")
	}
	if n.exact() {
		return s
	}
	for _, alias := range n.aliases {
		s.match = append(s.match, alias.String())
	}
	own, above := filter.Text(n.pattern()), true
	for _, other := range siblings {
		above = above && other != n
		first := other.exact() || other.wildcard() && (above || !n.wildcard())
		if first && other.Key == n.Key && own.MayOverlap(filter.Text(other.pattern())) {
			s.except = append(s.except, other.pattern())
		}
		for _, alias := range other.aliases {
			if alias.Key == n.Key && own.MayOverlap(filter.Text(alias.String())) {
				s.except = append(s.except, alias.String())
			}
		}
	}
	return s
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9.:-]+`)

// add names l by what it is rather than by where it stands, so that importing a
// changed file again keeps the buckets of the rules that stayed. A checksum tells
// apart what a name cannot spell.
func (t *translator) add(l *limit, given, path string) {
	for _, s := range l.steps {
		for _, value := range slices.Concat(s.match, s.except) {
			t.bytes += len(value)
		}
	}
	if t.mistakes == nil && (len(t.limits) == policy.MaxLimits || t.bytes > policy.MaxSourceBytes) {
		t.fail(l.at, "cannot be carried over: from this rule on, the policy would have more than %d limits or %d MiB", policy.MaxLimits, policy.MaxSourceBytes>>20)
	}
	const longest = 100
	full := l.domain + "." + cmp.Or(given, path)
	base := strings.TrimLeft(notInName.ReplaceAllString(full, "_"), ".:-")
	base = cmp.Or(strings.TrimRight(base[:min(len(base), longest)], "_"), "limit")
	taken := func(name string) bool { return t.taken[name] || name == "fallback.per_ip" }
	if taken(base) || len(full) > longest || strings.ContainsFunc(full, func(c rune) bool { return c > unicode.MaxASCII }) {
		base = fmt.Sprintf("%s-%08x", base, crc32.ChecksumIEEE([]byte(full+path)))
	}
	l.name = base
	for n := 2; taken(l.name); n++ {
		l.name = fmt.Sprintf("%s-%d", base, n)
	}
	t.taken[l.name], t.limits = true, append(t.limits, l)
}
