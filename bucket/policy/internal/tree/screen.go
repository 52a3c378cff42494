package tree

import (
	"fmt"

	"github.com/goccy/go-yaml/token"
)

// The parser copies the path of keys into every node, its tokens for every
// missing value, and a map for every key. So these are bounded before it runs.
// A policy's own keys nest seven deep, and none may lack its value.
const (
	maxDepth     = 16
	maxPathBytes = 512
	maxKeys      = 1024
	maxMissing   = 1024
)

// screen returns the tokens of the only document, if its shape is within bounds.
// The parser cannot be left to count documents: it drops all that follow an
// empty one.
func screen(all token.Tokens) (token.Tokens, *Mistake) {
	var (
		kept           token.Tokens
		s              shape
		directiveLine  int
		documentClosed bool
	)
	for _, t := range all {
		line := t.Position.Line
		if t.Type == token.DirectiveType {
			directiveLine = line
		}
		switch {
		case t.Type == token.CommentType, line == directiveLine && len(kept) == 0:
		case t.Type == token.DocumentHeaderType, t.Type == token.DocumentEndType:
			documentClosed = len(kept) > 0
		case documentClosed:
			return nil, &Mistake{line, "a second YAML document starts here; the file must be a single one"}
		default:
			kept = append(kept, t)
			s.follow(t)
			if excess := s.excess(); excess != "" {
				return nil, &Mistake{line, excess}
			}
		}
	}
	return kept, nil
}

// A shape follows the nesting of tokens, closely enough to bound it.
type shape struct {
	open    []level
	missing int
	// awaited is the type of the dash or colon whose value has yet to come.
	awaited token.Type
}

// A level is a map or a list that is open.
type level struct {
	bracket        token.Type // unknown for a block
	column         int
	keys, keyBytes int
}

func (s *shape) top() *level {
	if len(s.open) == 0 {
		return new(level)
	}
	return &s.open[len(s.open)-1]
}

func (s *shape) follow(t *token.Token) {
	isKey, within := t.NextType() == token.MappingValueType, s.top().bracket
	switch {
	case t.Type == token.SequenceStartType, t.Type == token.MappingStartType:
		s.open, s.awaited = append(s.open, level{bracket: t.Type}), token.UnknownType
	case within == token.UnknownType && (isKey || t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType):
		s.enterBlock(t)
	case within != token.UnknownType && (t.Type == token.CollectEntryType || t.Type == token.SequenceEndType || t.Type == token.MappingEndType):
		if s.awaited != token.UnknownType {
			s.missing++
		}
		s.awaited = token.UnknownType
		if t.Type != token.CollectEntryType {
			s.open = s.open[:len(s.open)-1]
		}
	case t.Type == token.MappingValueType, within == token.MappingStartType && startsEntry(t):
		s.awaited = token.MappingValueType
	default:
		s.awaited = token.UnknownType
	}
	if top := s.top(); isKey {
		top.keyBytes = len(t.Value)
		if top.bracket != token.SequenceStartType {
			top.keys++
		}
	}
}

func startsEntry(t *token.Token) bool {
	return t.PreviousType() == token.CollectEntryType || t.PreviousType() == token.MappingStartType
}

// enterBlock starts an entry at t, closing the blocks to its right.
func (s *shape) enterBlock(t *token.Token) {
	column, isItem := t.Position.Column, t.Type == token.SequenceEntryType
	// A key's list may start in the key's own column.
	isValue := column > s.top().column || column == s.top().column && isItem && s.awaited == token.MappingValueType
	if s.awaited != token.UnknownType && !isValue {
		s.missing++
	}
	for s.top().column > column {
		s.open = s.open[:len(s.open)-1]
	}
	if s.top().column < column {
		s.open = append(s.open, level{column: column})
	}
	s.awaited = token.SequenceEntryType
}

// excess says which bound s has passed, if any.
func (s *shape) excess() string {
	pathBytes := 0
	for _, l := range s.open {
		pathBytes += l.keyBytes
	}
	switch {
	case len(s.open) > maxDepth:
		return fmt.Sprintf("nested more than %d deep; is a closing bracket missing above?", maxDepth)
	case pathBytes > maxPathBytes:
		return fmt.Sprintf("the keys that lead here are longer than %d bytes in all", maxPathBytes)
	case s.top().keys > maxKeys:
		return fmt.Sprintf("a map has more than %d keys", maxKeys)
	case s.missing > maxMissing:
		return fmt.Sprintf("more than %d keys or entries up to here have no value", maxMissing)
	}
	return ""
}
