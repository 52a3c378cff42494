package replica

import (
	"unicode/utf8"

	"github.com/varco-limiter/varco/bucket"
)

// ValidNote refuses an operator's note that is too long, or is not text.
func ValidNote(note string) error {
	switch {
	case len(note) > MaxNoteBytes:
		return bucket.Invalid("note", "has %d bytes; the most is %d", len(note), MaxNoteBytes)
	case !utf8.ValidString(note):
		return bucket.Invalid("note", "must be text in UTF-8")
	}
	return nil
}
