package format1

import "github.com/goccy/go-yaml/token"

// onlyDocument returns the tokens of the only document. It bounds their shape first,
// since the YAML parser's work grows faster than its input.
func onlyDocument(all token.Tokens) (kept token.Tokens) {
	var s shape
	directiveLine := 0
	closed := false
	for _, t := range all {
		at := node{line: t.Position.Line}
		if t.Type == token.DirectiveType {
			directiveLine = at.line
		}
		switch {
		case t.Type == token.CommentType, at.line == directiveLine && len(kept) == 0:
		case t.Type == token.DocumentHeaderType, t.Type == token.DocumentEndType:
			closed = len(kept) > 0
		default:
			at.require(!closed, "a single document")
			kept = append(kept, t)
			s.follow(t)
			at.require(s.withinBounds(), "less nesting, and fewer or shorter keys")
		}
	}
	return kept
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

func (s *shape) withinBounds() bool {
	pathBytes := 0
	for _, l := range s.open {
		pathBytes += l.keyBytes
	}
	return len(s.open) <= 16 && pathBytes <= 512 && s.top().keys <= 1024 && s.missing <= 1024
}
