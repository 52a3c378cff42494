package traffic

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type line struct {
	number int
	text   string
	// long says that it was over MaxLineBytes, and has no text.
	long bool
}

// lines are those of one file, and may be read ahead.
type lines struct {
	scanner *bufio.Scanner
	split   splitter
	scanned int
	ahead   []line
	// head is a hash of the first headLines, which tells a file from a copy of it.
	head hash.Hash64
}

// headLines is more than two servers' logs have in common by chance, as when both start
// with a night of the same health checks.
const headLines = 1000

func newLines(r io.Reader) (*lines, error) {
	buffered := bufio.NewReaderSize(r, 16<<10)
	r = buffered
	switch magic, err := buffered.Peek(2); {
	case string(magic) == "\x1f\x8b":
		r, err = gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	}
	l := &lines{scanner: bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop))), head: fnv.New64a()}
	l.scanner.Buffer(nil, 2*MaxLineBytes)
	l.scanner.Split(l.split.line)
	return l, nil
}

func (l *lines) next() (line, bool) {
	next, ok := l.peek(0)
	if ok {
		l.drop(1)
	}
	return next, ok
}

// peek returns the line that comes after the next n.
func (l *lines) peek(n int) (line, bool) {
	for len(l.ahead) <= n {
		if !l.scanner.Scan() {
			return line{}, false
		}
		l.scanned++
		next := line{number: l.scanned, long: l.split.length > MaxLineBytes}
		if !next.long {
			next.text = l.scanner.Text()
		}
		if l.scanned <= headLines {
			fmt.Fprintln(l.head, next.text)
		}
		l.ahead = append(l.ahead, next)
	}
	return l.ahead[n], true
}

func (l *lines) drop(n int) { l.ahead = slices.Delete(l.ahead, 0, n) }

// A splitter ends lines at LF, CRLF or CR. It drops the start of a long line,
// where a scanner alone would stop for good.
type splitter struct {
	// length is that of the last line, with what was dropped of it.
	length, dropped int
}

func (s *splitter) line(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && len(data) > MaxLineBytes && !atEOF:
		s.dropped += len(data)
		return len(data), nil, nil
	case end < 0 && atEOF && len(data)+s.dropped > 0:
		end, advance = len(data), len(data)
	case end < 0, !atEOF && string(data[end:]) == "\r":
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		advance = end + 2
	default:
		advance = end + 1
	}
	s.length, s.dropped = s.dropped+end, 0
	return advance, data[:end], nil
}
