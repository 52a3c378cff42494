// Package sheet reads text files as spreadsheets, databases and people save them: their lines in any
// encoding and with any ending, rows of CSV under any separator, and dates and numbers in any spelling
// that can mean only one thing.
package sheet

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

// MaxLineBytes is the longest line that is read.
const MaxLineBytes = 1 << 20

// Line is one line of a file, without its ending.
type Line struct {
	// Number counts from 1.
	Number int
	Text   string
	// Long says that it was over MaxLineBytes, and has no text.
	Long bool
}

// Lines are those of one file, and may be read ahead.
type Lines struct {
	// Head is a hash of the first lines, which tells a file from a copy of it.
	Head hash.Hash64
	// Bytes is the length of the lines so far, once unzipped and without their endings.
	Bytes int64

	scanner *bufio.Scanner
	split   splitter
	scanned int
	ahead   []Line
}

// headLines is more than two servers' logs have in common by chance, as when both start
// with a night of the same health checks.
const headLines = 1000

// NewLines reads UTF-8, or UTF-16 with a byte order mark, and either inside gzip.
func NewLines(r io.Reader) (*Lines, error) {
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
	l := &Lines{scanner: bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop))), Head: fnv.New64a()}
	l.scanner.Buffer(nil, 2*MaxLineBytes)
	l.scanner.Split(l.split.line)
	return l, nil
}

// Next returns the next line, or false at the end and after an error.
func (l *Lines) Next() (Line, bool) {
	next, ok := l.peek(0)
	if ok {
		l.drop(1)
	}
	return next, ok
}

// Err returns why the file could not be read to its end, and the number of the line that was lost.
func (l *Lines) Err() (line int, _ error) { return l.scanned + 1, l.scanner.Err() }

// peek returns the line that comes after the next n.
func (l *Lines) peek(n int) (Line, bool) {
	for len(l.ahead) <= n {
		if !l.scanner.Scan() {
			return Line{}, false
		}
		l.scanned++
		l.Bytes += int64(l.split.length)
		next := Line{Number: l.scanned, Long: l.split.length > MaxLineBytes}
		if !next.Long {
			next.Text = l.scanner.Text()
		}
		if l.scanned <= headLines {
			fmt.Fprintln(l.Head, next.Text)
		}
		l.ahead = append(l.ahead, next)
	}
	return l.ahead[n], true
}

func (l *Lines) drop(n int) { l.ahead = slices.Delete(l.ahead, 0, n) }

// A splitter ends lines at LF, CRLF or CR. It drops the start of a long line,
// where a scanner alone would stop for good.
type splitter struct {
	// length is that of the last line, with what was dropped of it.
	length, dropped int
	// searched is how much of the line in hand has no ending. The scanner offers it all again
	// after each read.
	searched int
}

func (s *splitter) line(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	end := bytes.IndexAny(data[s.searched:], "\r\n")
	if end >= 0 {
		end += s.searched
	}
	switch {
	case end < 0 && len(data) > MaxLineBytes && !atEOF:
		s.dropped, s.searched = s.dropped+len(data), 0
		return len(data), nil, nil
	case end < 0 && atEOF && len(data)+s.dropped > 0:
		end, advance = len(data), len(data)
	case end < 0:
		s.searched = len(data)
		return 0, nil, nil
	case !atEOF && string(data[end:]) == "\r":
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		advance = end + 2
	default:
		advance = end + 1
	}
	s.length, s.dropped, s.searched = s.dropped+end, 0, 0
	return advance, data[:end], nil
}
