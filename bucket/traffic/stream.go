package traffic

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/sheet"
	"github.com/varco-limiter/varco/bucket/traffic/internal/logformat"
)

// A stream is one file, stopped at a line.
type stream struct {
	queued
	lines    *sheet.Lines
	records  *records
	policies []*policy.Policy
	draws    []bucket.Draw
	stats    *Stats
	// table is set from a header of CSV on, and w3c from a directive that names columns.
	table *table
	w3c   []string
	// first is the time of the file's first request, and newest the latest so far.
	first, newest time.Time
	logDurations  bool
	// beforeStamp is how long before its line's time the request began.
	beforeStamp time.Duration
}

func newStream(file File, index int, o *Options, stats *Stats) (*stream, error) {
	lines, err := sheet.NewLines(file.Reader)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", place(file.Name, 1), err)
	}
	s := &stream{lines: lines, records: newRecords(o), policies: o.For, stats: stats, logDurations: o.LogDurations}
	s.File, s.file = file.Name, index
	return s, nil
}

var (
	errLongLine = fmt.Errorf("longer than %d MiB", MaxLineBytes>>20)
	// errNoRequest is for a line that is not meant to be one, and is not counted.
	errNoRequest = errors.New("a header or an empty line")
)

// readInto adds all the file's requests.
func (s *stream) readInto(sorted *order) error {
	for s.next() {
		if s.first.IsZero() {
			s.first = s.Time
		}
		s.lateness = max(s.newest.Sub(s.Time), 0)
		// A line that will be skipped must not make those below it late.
		if s.Time.After(s.newest) && s.acceptable() {
			s.newest = s.Time
		}
		s.Time = s.Time.Add(-s.beforeStamp) // Only now, or a long request would pass for a late line.
		err := sorted.add(&s.queued, s.first)
		if err != nil {
			return err
		}
	}
	line, err := s.lines.Err()
	if err != nil {
		return fmt.Errorf("reading %s: %w", place(s.File, line), err)
	}
	return nil
}

func (s *stream) acceptable() bool {
	return !slices.ContainsFunc(s.policies, func(p *policy.Policy) bool {
		var err error
		s.draws, err = p.Match(&s.Check, s.draws[:0])
		return err != nil
	})
}

// next moves to the next request, and reports whether there is one.
func (s *stream) next() bool {
	for {
		l, ok := s.lines.Next()
		if !ok {
			return false
		}
		empty(&s.Check)
		s.Line, s.garbled = l.Number, false
		s.Duration, s.beforeStamp = 0, 0
		switch stamp, err := s.parse(l, &s.Check); {
		case errors.Is(err, errNoRequest):
		case err != nil:
			s.stats.skip(&s.queued, err)
		case stamp.Unix() < 0 || stamp.Year() > 2200:
			s.stats.skip(&s.queued, fmt.Errorf("time: %s is outside the years 1970 to 2200", stamp.Format(time.RFC3339)))
		default:
			s.Time = stamp
			fit(s.Check.Attributes)
			return true
		}
	}
}

// empty readies c for another line, and keeps its memory.
func empty(c *bucket.Check) {
	*c = bucket.Check{Cost: 1, Attributes: c.Attributes[:0], Units: c.Units[:0], Rates: c.Rates[:0]}
}

// parse fills in c, and returns the line's time.
func (s *stream) parse(l sheet.Line, c *bucket.Check) (time.Time, error) {
	row, filled := l.Row()
	text := strings.TrimSpace(row)
	switch {
	case l.Long:
		return time.Time{}, errLongLine
	case !filled:
		return time.Time{}, errNoRequest
	case s.table != nil:
		stamp, err := s.table.parse(row, s.lines, &s.Request)
		if err != nil && s.header(row) {
			err = errNoRequest
		}
		return stamp, err
	case strings.HasPrefix(text, logformat.Directive):
		s.w3c = w3cColumns(text)
		return time.Time{}, errNoRequest
	case text[0] == '#' && w3cDirective.MatchString(text):
		return time.Time{}, errNoRequest
	case s.w3c != nil:
		return s.parseW3C(text)
	}
	stamp, err := s.parseLog(text, c)
	if errors.Is(err, logformat.ErrUnknown) && s.first.IsZero() && s.header(row) {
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
		case a.Name == "user_agent", a.Name == "host", a.Name == "user":
			a.Value = a.Value[:bucket.MaxValueBytes]
		}
	}
}
