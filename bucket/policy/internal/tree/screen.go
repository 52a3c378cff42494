package tree

import (
	"fmt"
	"slices"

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

// startBytes is how much of a long file is screened before the rest is looked at. The lexer
// cannot stop early, and takes some 270 bytes for each token.
const startBytes = 32 << 10

// screenStart refuses a long file whose start is already out of bounds, as that of a list of
// addresses is when someone gives it for a policy.
func screenStart(text []byte, longestList int) *Mistake {
	if len(text) <= 2*startBytes {
		return nil
	}
	// The cut may leave a quote open, and spoils the last entry: a dash, a key, a colon, a value.
	const spoilt = 4
	tokens := tokenize(text[:startBytes])
	if open := slices.IndexFunc(tokens, func(t *token.Token) bool { return t.Type == token.InvalidType }); open >= 0 {
		tokens = tokens[:open]
	}
	_, mistake := screen(tokens[:max(len(tokens)-spoilt, 0)], longestList)
	return mistake
}

// screen returns the tokens of the only document, if its shape is within bounds.
// The parser cannot be left to count documents: it drops all that follow an
// empty one.
func screen(all token.Tokens, longestList int) (token.Tokens, *Mistake) {
	var (
		kept           token.Tokens
		s              = shape{longestList: longestList}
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
	// longestList bounds the lists of the keys at the top.
	longestList int
	// awaited is the type of the dash or colon whose value has yet to come.
	awaited token.Type
}

// A level is a map or a list that is open.
type level struct {
	bracket token.Type // unknown for a block
	column  int
	// key is the latest of keys, and items counts the dashes or commas of a list since then.
	key         string
	keys, items int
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
	switch top := s.top(); {
	case isKey && top.bracket == token.SequenceStartType:
		top.key = t.Value
	case isKey:
		top.key, top.keys, top.items = t.Value, top.keys+1, 0
	case t.Type == token.SequenceEntryType, t.Type == token.CollectEntryType && top.bracket == token.SequenceStartType:
		top.items++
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
		pathBytes += len(l.key)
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
	return s.excessOfItems()
}

// excessOfItems bounds only the outermost lists. Those further in may fill the file.
func (s *shape) excessOfItems() string {
	// A key's list may be in the key's own level, since it may start in its column.
	outermost := len(s.open) == 1 || len(s.open) == 2 && s.top().keys == 0
	switch {
	case !outermost:
	case s.open[0].keys == 0 && s.top().items > maxKeys:
		return "the file is one long list; expected a map, with a key before each list"
	case s.top().items > s.longestList && s.open[0].key != "<<":
		return fmt.Sprintf("%.60q has more than %d entries, which is more than it may have", s.open[0].key, s.longestList)
	}
	return ""
}
