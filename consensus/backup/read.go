package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/varco-limiter/varco/consensus/state"
)

var errCutShort = fmt.Errorf("%w: it is cut short", state.ErrDamaged)

// Reader reads the snapshot in a file. Neither that nor the summary can be trusted before
// Read has returned io.EOF, which it does only for a file that is whole.
type Reader struct {
	Summary Summary
	// Format is the level that a region needs to restore the file.
	Format state.Level

	from io.Reader
	sum  hash.Hash
	// buffer has the last frame, and unread what is left of it.
	buffer, unread []byte
	read           int64
	err            error
}

// Open reads the start of a file.
func Open(from io.Reader) (*Reader, error) {
	r := &Reader{from: bufio.NewReader(from), sum: sha256.New(), buffer: make([]byte, FrameBytes)}
	start := make([]byte, len(magic)+1)
	switch err := r.fill(start); {
	case err != nil && !errors.Is(err, errCutShort):
		return nil, err
	case !bytes.HasPrefix(start, []byte(magic)):
		return nil, ErrForeign
	}
	r.Format = state.Level(start[len(magic)])
	if r.Format > state.NewestLevel {
		return nil, fmt.Errorf("%w (format %d; this one reads up to %d)", state.ErrNewerFormat, r.Format, state.Format)
	}
	summary, err := r.frame()
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(summary, &r.Summary); err != nil {
		return nil, fmt.Errorf("%w: its summary cannot be read", state.ErrDamaged)
	}
	return r, nil
}

// Verify reads a file to its end, and describes it if it is whole.
func Verify(from io.Reader) (Summary, error) {
	r, err := Open(from)
	if err != nil {
		return Summary{}, err
	}
	_, err = io.Copy(io.Discard, r)
	return r.Summary, err
}

func (r *Reader) Read(into []byte) (int, error) {
	if len(r.unread) == 0 && r.err == nil {
		r.unread, r.err = r.next()
	}
	n := copy(into, r.unread)
	r.unread = r.unread[n:]
	return n, r.err
}

func (r *Reader) next() ([]byte, error) {
	data, err := r.frame()
	r.read += int64(len(data))
	switch {
	case err != nil:
		return nil, err
	case r.read > MaxBytes:
		return nil, ErrTooLarge
	case len(data) == 0:
		return nil, r.end()
	}
	return data, nil
}

func (r *Reader) frame() ([]byte, error) {
	if err := r.fill(r.buffer[:4]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(r.buffer)
	if size > FrameBytes {
		return nil, fmt.Errorf("%w: a frame's length is wrong", state.ErrDamaged)
	}
	return r.buffer[:size], r.fill(r.buffer[:size])
}

func (r *Reader) end() error {
	want, stated := r.sum.Sum(nil), r.buffer[:sha256.Size]
	if err := r.fill(stated); err != nil {
		return err
	}
	if !bytes.Equal(stated, want) {
		return fmt.Errorf("%w: its checksum is wrong", state.ErrDamaged)
	}
	if _, err := io.ReadFull(r.from, r.buffer[:1]); err != nil {
		return err
	}
	return fmt.Errorf("%w: it goes on past its end", state.ErrDamaged)
}

func (r *Reader) fill(into []byte) error {
	_, err := io.ReadFull(r.from, into)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	r.sum.Write(into)
	return err
}
