// Package tree reads YAML into maps, lists and scalars that know their lines.
//
// A scalar keeps the text that was typed, so NO, 1.10 and 007 are never turned
// into something else. Aliases and merge keys are resolved, within a bound.
package tree

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Kind is the shape of a node.
type Kind uint8

// The kinds.
const (
	Nothing Kind = iota // a key with no value after it
	Scalar
	List
	Map
)

func (k Kind) String() string { return [...]string{"nothing", "a single value", "a list", "a map"}[k] }

// Node is one value. An alias shares its anchor's node.
type Node struct {
	Kind   Kind
	Line   int
	Text   string
	Items  []*Node
	Fields []Field
	// Null marks a scalar that other readers of YAML take for no value: ~ or null.
	Null bool
	// Quoted marks a scalar that other readers take for text, whatever it looks like.
	Quoted bool

	// weight is the node's size with every alias written out: one for each
	// value, and one for each byte of text.
	weight int
}

// Field is one entry of a map.
type Field struct {
	Key   string
	Line  int
	Value *Node
}

// Mistake is a fault in the YAML itself.
type Mistake struct {
	Line int
	Text string
}

// maxWeight stops a few lines of aliases from standing for gigabytes.
const maxWeight = 4 << 20

// Read returns the one document in source, with the mistakes that it found. The
// node is nil if they leave nothing worth reading.
func Read(source []byte) (*Node, []Mistake) { return ReadWithin(source, math.MaxInt) }

// ReadWithin is Read for a format in which no key at the top has a list of more than
// longestList entries. It refuses such a list without reading all of it.
func ReadWithin(source []byte, longestList int) (*Node, []Mistake) {
	text, mistake := decode(source)
	if mistake == nil {
		mistake = screenStart(text, longestList)
	}
	if mistake != nil {
		return nil, []Mistake{*mistake}
	}
	tokens, mistake := screen(tokenize(text), longestList)
	if mistake != nil {
		return nil, []Mistake{*mistake}
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, []Mistake{syntaxMistake(err, tokens, text)}
	}
	var body ast.Node
	if len(file.Docs) > 0 {
		body = file.Docs[0].Body
	}
	r := reader{anchors: map[string]*Node{}}
	root := r.node(body, 1)
	if r.lost {
		root = nil
	}
	return root, r.mistakes
}

// decode returns source as UTF-8 with plain line ends.
func decode(source []byte) ([]byte, *Mistake) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), source)
	if err != nil {
		return nil, &Mistake{1, "the file is not text: " + err.Error()}
	}
	// The lexer miscounts lines after a comment that ends in CRLF.
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, &Mistake{number, "this line is not UTF-8 text; save the file as UTF-8"}
		}
	}
	return text, nil
}

func tokenize(text []byte) token.Tokens {
	tokens := lexer.Tokenize(maskColons(text))
	for _, t := range tokens {
		t.Value = strings.ReplaceAll(t.Value, maskedColon, ":")
	}
	return tokens
}

// maskedColon is a noncharacter: Unicode keeps these for a program's own use.
const maskedColon = "\ufdd0"

// maskColons hides the colons that YAML takes as text. Within braces the lexer
// ends a key at them, and would read {ip: [2001:db8::/32]} as a list of maps.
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

type reader struct {
	anchors  map[string]*Node
	mistakes []Mistake
	// lost says that part of the document could not be read.
	lost, tooHeavy bool
}

func (r *reader) lose(line int, format string, args ...any) *Node {
	r.mistakes, r.lost = append(r.mistakes, Mistake{line, fmt.Sprintf(format, args...)}), true
	return &Node{Line: line}
}

// node converts n. A missing value is placed on the given line.
func (r *reader) node(n ast.Node, line int) *Node {
	if n == nil || r.tooHeavy || n.GetToken() == nil || n.GetToken().Type == token.ImplicitNullType {
		return &Node{Line: line, weight: 1}
	}
	line = n.GetToken().Position.Line
	switch n := n.(type) {
	case *ast.MappingNode:
		return r.mapping(n.Values, line)
	case *ast.MappingValueNode:
		return r.mapping([]*ast.MappingValueNode{n}, line)
	case *ast.MappingKeyNode:
		return r.node(n.Value, line)
	case *ast.SequenceNode:
		list := &Node{Kind: List, Line: line, weight: 1}
		for _, item := range n.Values {
			list.Items = append(list.Items, r.child(list, item, line))
		}
		return list
	case *ast.AnchorNode:
		value := r.node(n.Value, line)
		r.anchors[n.Name.GetToken().Value] = value
		return value
	case *ast.AliasNode:
		name := n.Value.GetToken().Value
		if value, ok := r.anchors[name]; ok {
			return value
		}
		return r.lose(line, "%.60q is an alias, but no anchor above it has that name"+starHint, "*"+name)
	case *ast.TagNode:
		if n.Start.Value == "!!str" {
			text := *r.node(n.Value, line)
			text.Quoted = true
			return &text
		}
		return r.lose(line, "%.60q is a YAML tag, which Varco does not read; put a value that starts with ! in quotes", n.Start.Value)
	case *ast.LiteralNode:
		text := scalar(n.Value.Value, line)
		text.Quoted = true
		return text
	case *ast.NullNode:
		null := scalar(n.GetToken().Value, line)
		null.Null = true
		return null
	}
	value := scalar(n.GetToken().Value, line)
	value.Quoted = n.GetToken().Indicator == token.QuotedScalarIndicator
	return value
}

func scalar(text string, line int) *Node {
	return &Node{Kind: Scalar, Line: line, Text: text, weight: 1 + len(text)}
}

func (r *reader) child(parent *Node, n ast.Node, line int) *Node {
	child := r.node(n, line)
	parent.weight += child.weight
	if parent.weight > maxWeight && !r.tooHeavy {
		r.tooHeavy = true
		return r.lose(line, "with its aliases written out, the file is larger than %d MiB", maxWeight>>20)
	}
	return child
}

func (r *reader) mapping(entries []*ast.MappingValueNode, line int) *Node {
	m := &Node{Kind: Map, Line: line, weight: 1}
	lines := map[string]int{}
	var merged []*Node
	for _, entry := range entries {
		key := r.child(m, entry.Key, line)
		value := r.child(m, entry.Value, key.Line)
		first, repeated := lines[key.Text]
		switch {
		case r.tooHeavy:
		case entry.Key.IsMergeKey() && value.Kind == List:
			merged = append(merged, value.Items...)
		case entry.Key.IsMergeKey():
			merged = append(merged, value)
		case key.Kind != Scalar:
			r.lose(key.Line, "expected a name before the colon, found %s", key.Kind)
		case repeated:
			r.mistakes = append(r.mistakes, Mistake{key.Line, fmt.Sprintf("%.60q is set twice: here and on line %d", key.Text, first)})
		default:
			lines[key.Text] = key.Line
			m.Fields = append(m.Fields, Field{key.Text, key.Line, value})
		}
	}
	for _, from := range merged {
		if from.Kind != Map && !r.lost {
			r.lose(line, "<< merges maps, found %s", from.Kind)
		}
		for _, f := range from.Fields {
			if _, set := lines[f.Key]; !set {
				lines[f.Key] = f.Line
				m.Fields = append(m.Fields, f)
			}
		}
	}
	return m
}
