// Package replay decides recorded traffic against a policy, on the file's own
// clock and with the code that a node uses.
//
// It reads common and combined access logs, and JSON Lines of checks with a
// time. It streams: memory follows the buckets in use, not the file's length.
package replay

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

// MaxLineBytes is the longest line that is read, which is the API's largest body.
const MaxLineBytes = 1 << 20

// Request is one line that could be read.
type Request struct {
	// Line counts from 1.
	Line int
	// Time is when the request counts as made: its own time, or a later one from
	// a line above it.
	Time  time.Time
	Check bucket.Check
}

// Options are a replay's hooks. Neither may keep its arguments after it returns.
type Options struct {
	// Enrich, if set, may add attributes to a check before it is decided.
	Enrich func(*bucket.Check)
	// Decided, if set, gets each decision. An error from it ends the replay.
	Decided func(*Request, *bucket.Decision) error
}

// Run decides every request in input. It skips the lines that it cannot read,
// and fails if that leaves none.
func Run(input io.Reader, p *policy.Policy, options Options) (*Summary, error) {
	r := replayer{policy: p, options: options, book: bucket.NewBook(), tally: newTally(p)}
	var split splitter
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), 2*MaxLineBytes)
	lines.Split(split.line)
	number := 1
	for ; lines.Scan(); number++ {
		// Files that were joined have a byte order mark on a later line too.
		switch line := bytes.Trim(lines.Bytes(), " \t\x1a\ufeff"); {
		case split.length > MaxLineBytes:
			r.tally.skip(number, errLongLine)
		case len(line) > 0:
			if err := r.replay(number, string(line)); err != nil {
				return nil, err
			}
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("reading line %d: %w", number, err)
	}
	return r.tally.finish()
}

var errLongLine = fmt.Errorf("longer than %d MiB", MaxLineBytes>>20)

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

type replayer struct {
	policy  *policy.Policy
	options Options
	book    *bucket.Book
	tally   *tally

	latest   time.Time
	request  Request
	draws    []bucket.Draw
	decision bucket.Decision
}

// replay decides one line, or skips it. Its error is the Decided hook's.
func (r *replayer) replay(number int, line string) error {
	c := &r.request.Check
	*c = bucket.Check{Cost: 1, Attributes: c.Attributes[:0], Units: c.Units[:0], Rates: c.Rates[:0]}
	stamp, err := parseLine(line, c)
	garbled := !isJSON(line) && len(c.Attributes) == 1
	if err == nil {
		if r.options.Enrich != nil {
			r.options.Enrich(c)
		}
		r.draws, err = r.policy.Match(c, r.draws[:0])
	}
	if err != nil {
		r.tally.skip(number, err)
		return nil
	}
	if stamp.After(r.latest) {
		r.latest = stamp.UTC()
	}
	if garbled {
		r.tally.Garbled++
	}
	r.request.Line, r.request.Time = number, r.latest
	r.book.Decide(r.draws, bucket.At(r.latest), &r.decision)
	r.tally.count(&r.request, r.latest.Sub(stamp), r.draws, &r.decision)
	if r.options.Decided == nil {
		return nil
	}
	return r.options.Decided(&r.request, &r.decision)
}

func isJSON(line string) bool { return line[0] == '{' }

// parseLine fills in c, and returns the line's time.
func parseLine(line string, c *bucket.Check) (time.Time, error) {
	parse := parseAccessLine
	if isJSON(line) {
		parse = parseJSONLine
	}
	stamp, err := parse(line, c)
	if err == nil && (stamp.Unix() < 0 || stamp.Year() > 2200) {
		err = fmt.Errorf("time: %s is outside the years 1970 to 2200", stamp.Format(time.RFC3339))
	}
	return stamp, err
}
