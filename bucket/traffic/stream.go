package traffic

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// A stream is one file, stopped at its next request.
type stream struct {
	lines   *lines
	records *records
	// table is set from a header of CSV on.
	table  *table
	stats  *Stats
	counts *FileStats

	request Request
	// stamp is the request's own time, and first that of the file's first request.
	stamp, first time.Time
	garbled      bool
}

func newStream(file File, records *records, stats *Stats, counts *FileStats) (*stream, error) {
	lines, err := newLines(file.Reader)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", place(file.Name, 1), err)
	}
	return &stream{lines: lines, records: records, stats: stats, counts: counts, request: Request{File: file.Name}}, nil
}

var (
	errLongLine = fmt.Errorf("longer than %d MiB", MaxLineBytes>>20)
	// errNoRequest is for a line that is not meant to be one, and is not counted.
	errNoRequest = errors.New("a header or an empty line")
)

// next moves to the next request, and reports whether there is one.
func (s *stream) next() bool {
	for {
		l, ok := s.lines.next()
		if !ok {
			return false
		}
		c := &s.request.Check
		*c = bucket.Check{Cost: 1, Attributes: c.Attributes[:0], Units: c.Units[:0], Rates: c.Rates[:0]}
		s.request.Line, s.garbled = l.number, false
		switch stamp, err := s.parse(l, c); {
		case errors.Is(err, errNoRequest):
		case err != nil:
			s.stats.skip(s, err)
		case stamp.Unix() < 0 || stamp.Year() > 2200:
			s.stats.skip(s, fmt.Errorf("time: %s is outside the years 1970 to 2200", stamp.Format(time.RFC3339)))
		default:
			s.stamp = stamp
			fit(c.Attributes)
			return true
		}
	}
}

// err says why next found no more, unless the file has ended.
func (s *stream) err() error {
	if err := s.lines.scanner.Err(); err != nil {
		return fmt.Errorf("reading %s: %w", place(s.request.File, s.lines.scanned+1), err)
	}
	return nil
}

// parse fills in c, and returns the line's time.
func (s *stream) parse(l line, c *bucket.Check) (time.Time, error) {
	// Files that were joined have a byte order mark on a later line too. A tab may
	// stand for an empty cell.
	row := strings.Trim(l.text, "\x1a\ufeff")
	text := strings.TrimSpace(row)
	switch {
	case l.long:
		return time.Time{}, errLongLine
	case strings.Trim(text, separators+` "`) == "":
		return time.Time{}, errNoRequest
	case s.table != nil:
		stamp, err := s.table.parse(row, s.lines, c)
		if err != nil && s.header(row) {
			err = errNoRequest
		}
		return stamp, err
	case text[0] == '{' && s.records.named:
		return s.records.parseJSON(text, c)
	case text[0] == '{':
		return parseJSONLine(text, c)
	}
	stamp, err := parseAccessLine(text, c)
	s.garbled = len(c.Attributes) == 1
	if errors.Is(err, errUnknownFormat) && s.first.IsZero() && s.header(row) {
		err = errNoRequest
	}
	return stamp, err
}

// header starts a table, if row can be the header of one. Files that were joined
// have several.
func (s *stream) header(row string) bool {
	if len(row) == len("sep=;") && strings.HasPrefix(row, "sep=") { // a hint for Excel
		return true
	}
	t := newTable(row, s.records)
	if t != nil {
		s.table = t
	}
	return t != nil
}

// fit shortens what a client can make as long as it likes, as forward-auth does.
func fit(attributes []bucket.Attribute) {
	for i := range attributes {
		switch a := &attributes[i]; {
		case len(a.Value) <= bucket.MaxValueBytes:
		case a.Name == "path":
			a.Value = policy.FitPath(a.Value)
		case a.Name == "user_agent":
			a.Value = a.Value[:bucket.MaxValueBytes]
		}
	}
}
