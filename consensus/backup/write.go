package backup

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"

	"github.com/varco-limiter/varco/consensus/state"
)

// Write writes a file around what snapshot writes. If that fails, the file has no end, and
// so no reader takes it.
func Write(to io.Writer, s Summary, snapshot func(io.Writer) error) error {
	return WriteFormat(to, state.NewestLevel, s, snapshot)
}

// WriteFormat is Write for the snapshot of a region at some level, so that the versions which
// can bear that level can read the file.
func WriteFormat(to io.Writer, format state.Level, s Summary, snapshot func(io.Writer) error) error {
	summary, err := json.Marshal(s)
	if err != nil {
		return err
	}
	// The buffer keeps the first failure, for the next frame or the flush to return.
	out, sum := bufio.NewWriterSize(to, FrameBytes), sha256.New()
	f := &framer{to: io.MultiWriter(out, sum)}
	_, _ = f.to.Write(append([]byte(magic), byte(format)))
	_ = f.frame(summary)
	if err := snapshot(f); err != nil {
		return err
	}
	_ = f.frame(nil)
	_, _ = out.Write(sum.Sum(nil))
	return out.Flush()
}

type framer struct {
	to      io.Writer
	written int64
}

func (f *framer) Write(data []byte) (int, error) {
	f.written += int64(len(data))
	if f.written > MaxBytes {
		return 0, ErrTooLarge
	}
	for part := range slices.Chunk(data, FrameBytes) {
		if err := f.frame(part); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (f *framer) frame(data []byte) error {
	if err := binary.Write(f.to, binary.BigEndian, uint32(len(data))); err != nil {
		return err
	}
	_, err := f.to.Write(data)
	return err
}
