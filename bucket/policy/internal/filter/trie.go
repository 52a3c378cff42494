package filter

import (
	"bytes"
	"strings"
)

// A side is the end of a text from which a trie reads it.
type side bool

const front, back side = false, true

// at returns the byte of s that is i from that end.
func (from side) at(s string, i int) byte {
	if from == back {
		return s[len(s)-1-i]
	}
	return s[i]
}

// split returns the n bytes of s at that end, and the rest.
func (from side) split(s string, n int) (taken, rest string) {
	if from == back {
		return s[len(s)-n:], s[:len(s)-n]
	}
	return s[:n], s[n:]
}

func (from side) cut(s, taken string) (rest string, ok bool) {
	if from == back {
		return strings.CutSuffix(s, taken)
	}
	return strings.CutPrefix(s, taken)
}

// A trie is a radix tree with a T for each key. Its zero value has just the empty key.
type trie[T any] struct {
	// edge is what this node's key has beyond its parent's.
	edge  string
	value T
	// initials has the first byte of each child's edge.
	initials []byte
	children []*trie[T]
}

// place returns the value of a key, and adds the key if it is new.
func (t *trie[T]) place(from side, key string) *T {
	for key != "" {
		i := bytes.IndexByte(t.initials, from.at(key, 0))
		if i < 0 {
			i = len(t.children)
			t.initials, t.children = append(t.initials, from.at(key, 0)), append(t.children, &trie[T]{edge: key})
		}
		child, shared := t.children[i], 0
		for shared < min(len(key), len(child.edge)) && from.at(key, shared) == from.at(child.edge, shared) {
			shared++
		}
		if shared < len(child.edge) {
			fork := &trie[T]{initials: []byte{from.at(child.edge, shared)}, children: []*trie[T]{child}}
			fork.edge, child.edge = from.split(child.edge, shared)
			t.children[i] = fork
		}
		t = t.children[i]
		_, key = from.split(key, shared)
	}
	return &t.value
}

// follow returns the child whose edge s goes on with, or nil, and what is then left of s.
func (t *trie[T]) follow(from side, s string) (_ *trie[T], rest string) {
	if s == "" {
		return nil, ""
	}
	i := bytes.IndexByte(t.initials, from.at(s, 0))
	if i < 0 {
		return nil, ""
	}
	rest, ok := from.cut(s, t.children[i].edge)
	if !ok {
		return nil, ""
	}
	return t.children[i], rest
}

// byEnds files items under what a text must start and end with. A search takes time by the
// length of the text, and not by the number of items.
type byEnds[T any] struct{ heads trie[*trie[[]T]] }

func (x *byEnds[T]) add(head, tail string, item T) {
	tails := x.heads.place(front, head)
	if *tails == nil {
		*tails = new(trie[[]T])
	}
	items := (*tails).place(back, tail)
	*items = append(*items, item)
}

// contains reports whether fits holds for an item whose head and tail s has, without overlap.
func (x *byEnds[T]) contains(s string, fits func(T) bool) bool {
	for head := &x.heads; head != nil; head, s = head.follow(front, s) {
		for tail, rest := head.value, s; tail != nil; tail, rest = tail.follow(back, rest) {
			for _, item := range tail.value {
				if fits(item) {
					return true
				}
			}
		}
	}
	return false
}
