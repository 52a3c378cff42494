package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestASaveIntoAFileStartsAgainWhenTheNodeAsks(t *testing.T) {
	outdated := errors.New("the policy changed during the save: save again")
	for _, c := range []struct {
		failure         error
		times, attempts int
		file            string
	}{{outdated, 2, 3, "x"}, {outdated, 99, saveAttempts, ""}, {io.ErrUnexpectedEOF, 1, 1, ""}} {
		path, attempts := filepath.Join(t.TempDir(), "file"), 0
		err := saveToFile(path, func(w io.Writer) error {
			_, err := io.WriteString(w, "x")
			if attempts++; attempts <= c.times {
				return c.failure
			}
			return err
		})
		file, _ := os.ReadFile(path)
		if attempts != c.attempts || string(file) != c.file || (err == nil) != (c.file != "") {
			t.Errorf("%+v: got %q and %v after %d attempts", c, file, err, attempts)
		}
	}
}
