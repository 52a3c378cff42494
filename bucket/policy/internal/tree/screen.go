package tree

import (
	"fmt"

	"github.com/goccy/go-yaml/token"
)

// The parser's work grows with the square of the depth, of a key's length and
// of a map's size, so these are held before it runs. A policy's own keys nest
// seven deep.
const (
	maxDepth    = 16
	maxKeyBytes = 256
	maxKeys     = 1024
)

// A level is a block that is open: its column, and how many keys it has had.
type level struct{ column, keys int }

// screen returns the tokens of the only document, if its shape is within bounds.
// The parser cannot be left to count documents: it drops all that follow an
// empty one.
func screen(all token.Tokens) (token.Tokens, *Mistake) {
	var (
		kept           token.Tokens
		blocks         []level
		brackets       int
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
			continue
		case t.Type == token.DocumentHeaderType, t.Type == token.DocumentEndType:
			documentClosed = len(kept) > 0
			continue
		case documentClosed:
			return nil, &Mistake{line, "a second YAML document starts here; a policy is one document, with one list of limits"}
		}
		kept = append(kept, t)

		isKey := t.NextType() == token.MappingValueType
		switch {
		case t.Type == token.SequenceStartType, t.Type == token.MappingStartType:
			brackets++
		case t.Type == token.SequenceEndType, t.Type == token.MappingEndType:
			brackets = max(brackets-1, 0)
		case isKey && len(t.Value) > maxKeyBytes:
			return nil, &Mistake{line, fmt.Sprintf("a key is longer than %d bytes", maxKeyBytes)}
		case brackets == 0 && (isKey || t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType):
			blocks = enter(blocks, t.Position.Column, isKey)
			if blocks[len(blocks)-1].keys > maxKeys {
				return nil, &Mistake{line, fmt.Sprintf("a map has more than %d keys", maxKeys)}
			}
		}
		if len(blocks)+brackets > maxDepth {
			return nil, &Mistake{line, fmt.Sprintf("nested more than %d deep; is a closing bracket missing above?", maxDepth)}
		}
	}
	return kept, nil
}

// enter closes the blocks to the right of a column, and counts an entry in it.
func enter(blocks []level, column int, isKey bool) []level {
	for len(blocks) > 0 && blocks[len(blocks)-1].column > column {
		blocks = blocks[:len(blocks)-1]
	}
	if len(blocks) == 0 || blocks[len(blocks)-1].column < column {
		blocks = append(blocks, level{column: column})
	}
	if isKey {
		blocks[len(blocks)-1].keys++
	}
	return blocks
}
