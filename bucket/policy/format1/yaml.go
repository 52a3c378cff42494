package format1

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type kind uint8

const (
	nothing kind = iota // a key with no value after it
	scalar
	sequence
	mapping
)

// A node is one YAML value, with aliases and merges resolved. A scalar keeps the text
// that was typed. A nil node is a key that was left out.
type node struct {
	kind    kind
	line    int
	raw     string
	items   []*node
	entries []entry
	// weight is the size with every alias written out: one for each value and each byte.
	weight int
}

type entry struct {
	key   string
	value *node
}

func readYAML(source []byte) *node {
	start := &node{line: 1}
	start.require(len(source) <= 1<<20, "up to 1 MiB")
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), source)
	start.require(err == nil && utf8.Valid(text) && !bytes.Contains(text, []byte{0}), "text")
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	tokens := lexer.Tokenize(maskColons(text))
	for _, t := range tokens {
		t.Value = strings.ReplaceAll(t.Value, maskedColon, ":")
	}
	file, err := parser.Parse(onlyDocument(tokens), 0, parser.AllowDuplicateMapKey())
	start.require(err == nil && len(file.Docs) > 0, "YAML")
	return anchors{}.node(file.Docs[0].Body, 1)
}

const maskedColon = "\ufdd0"

// maskColons hides the colons that YAML takes as text. Within braces the lexer would end
// a key at them.
func maskColons(text []byte) string {
	var masked strings.Builder
	var last byte // before any spaces
	for i, c := range text {
		afterQuote := last == '"' || last == '\''
		if c == ':' && !afterQuote && i+1 < len(text) && strings.IndexByte(" \t\n,[]{}", text[i+1]) < 0 {
			masked.WriteString(maskedColon)
		} else {
			masked.WriteByte(c)
		}
		if c != ' ' {
			last = c
		}
	}
	return masked.String()
}

// anchors has the values that were named so far.
type anchors map[string]*node

// node converts n. A missing value is placed on the given line.
func (a anchors) node(n ast.Node, line int) *node {
	if n == nil || n.GetToken() == nil || n.GetToken().Type == token.ImplicitNullType {
		return &node{line: line, weight: 1}
	}
	made := &node{line: n.GetToken().Position.Line, weight: 1}
	switch n := n.(type) {
	case *ast.MappingNode:
		a.fill(made, n.Values)
	case *ast.MappingValueNode:
		a.fill(made, []*ast.MappingValueNode{n})
	case *ast.MappingKeyNode:
		return a.node(n.Value, made.line)
	case *ast.SequenceNode:
		made.kind = sequence
		for _, item := range n.Values {
			made.items = append(made.items, a.child(made, item))
		}
	case *ast.AnchorNode:
		value := a.node(n.Value, made.line)
		a[n.Name.GetToken().Value] = value
		return value
	case *ast.AliasNode:
		value := a[n.Value.GetToken().Value]
		made.require(value != nil, "an anchor above the alias")
		return value
	case *ast.TagNode:
		made.require(n.Start.Value == "!!str", "no tag but !!str")
		return a.node(n.Value, made.line)
	case *ast.LiteralNode:
		return newScalar(n.Value.Value, made.line)
	default:
		return newScalar(n.GetToken().Value, made.line)
	}
	return made
}

func newScalar(text string, line int) *node {
	return &node{kind: scalar, line: line, raw: text, weight: 1 + len(text)}
}

func (a anchors) child(parent *node, n ast.Node) *node {
	child := a.node(n, parent.line)
	parent.weight += child.weight
	parent.require(parent.weight <= 4<<20, "up to 4 MiB with aliases written out")
	return child
}

// fill makes m a map. Its own keys win over merged ones, and an earlier merge over a later.
func (a anchors) fill(m *node, pairs []*ast.MappingValueNode) {
	m.kind = mapping
	taken := map[string]bool{}
	var merged []*node
	for _, pair := range pairs {
		key := a.child(m, pair.Key)
		value := a.child(m, pair.Value)
		if pair.Key.IsMergeKey() {
			merged = append(merged, value.oneOrMany()...)
			continue
		}
		key.require(key.kind == scalar && !taken[key.raw], "a key that is set once")
		taken[key.raw] = true
		m.entries = append(m.entries, entry{key.raw, value})
	}
	for _, from := range merged {
		from.require(from.kind == mapping, "a map to merge")
		for _, e := range from.entries {
			if !taken[e.key] {
				taken[e.key] = true
				m.entries = append(m.entries, e)
			}
		}
	}
}
