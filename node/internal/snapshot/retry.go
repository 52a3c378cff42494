package snapshot

import (
	"bufio"
	"errors"
	"io"

	"github.com/varco-limiter/varco/node/internal/fail"
)

const (
	// heldBytes is how much of a file is held back, so that its save can start again. A file that
	// fits is also taken at the speed of memory, however slow its reader.
	heldBytes = 32 << 20
	// saveAttempts is how often a save starts in all.
	saveAttempts = 5
)

var errOutdated = fail.Unavailable("the policy changed during the save: save again")

// untilOfOnePolicy repeats a save that a change of policy has spoilt, as long as none of it has gone out.
func untilOfOnePolicy(to io.Writer, save func(io.Writer) error) error {
	out := &watchedWriter{to: to}
	held := bufio.NewWriterSize(out, heldBytes)
	for attempt := 1; ; attempt++ {
		err := save(held)
		if err == nil {
			return held.Flush()
		}
		if !errors.Is(err, errOutdated) || out.begun || attempt == saveAttempts {
			return err
		}
		held.Reset(out)
	}
}

type watchedWriter struct {
	to    io.Writer
	begun bool
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	w.begun = true
	return w.to.Write(data)
}
