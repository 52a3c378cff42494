package replica

import (
	"context"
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

type noteKey struct{}

// WithNote returns a context for a change that takes no note as an argument.
func WithNote(ctx context.Context, note string) context.Context {
	return context.WithValue(ctx, noteKey{}, note)
}

// Note returns what WithNote put in ctx, if that is valid.
func Note(ctx context.Context) (string, error) {
	note, _ := ctx.Value(noteKey{}).(string)
	return note, ValidNote(note)
}
