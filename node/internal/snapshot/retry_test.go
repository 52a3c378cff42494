package snapshot

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

func TestASaveStartsAgainUntilSomeOfItHasGoneOut(t *testing.T) {
	for name, c := range map[string]struct {
		size, spoilt   int
		attempts, sent int
		err            error
	}{
		"spoilt twice":      {size: 10, spoilt: 2, attempts: 3, sent: 10},
		"spoilt every time": {size: 10, spoilt: 99, attempts: saveAttempts, err: errOutdated},
		"too large to hold": {size: heldBytes + 1, spoilt: 1, attempts: 1, sent: heldBytes + 1, err: errOutdated},
	} {
		var file bytes.Buffer
		attempts := 0
		err := untilOfOnePolicy(&file, func(w io.Writer) error {
			_, err := w.Write(make([]byte, c.size))
			if attempts++; attempts <= c.spoilt {
				return errOutdated
			}
			return err
		})
		if !errors.Is(err, c.err) || attempts != c.attempts || file.Len() != c.sent {
			t.Errorf("%s: got %v after %d attempts and %d bytes", name, err, attempts, file.Len())
		}
	}
}
