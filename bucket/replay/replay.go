// Package replay decides recorded traffic against a policy, on the file's own
// clock and with the code that a node uses.
//
// It reads common and combined access logs, and JSON Lines of checks with a
// time. It streams: memory follows the buckets in use, not the file's length.
package replay

import (
	"bufio"
	"bytes"
	"errors"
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
	lines := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), MaxLineBytes+len("\r\n"))
	for number := 1; ; number++ {
		line, err := readLine(lines)
		switch {
		case errors.Is(err, io.EOF):
			return r.tally.finish()
		case errors.Is(err, errLongLine):
			r.tally.skip(number, err)
		case err != nil:
			return nil, fmt.Errorf("reading line %d: %w", number, err)
		case len(line) > 0:
			if err := r.replay(number, string(line)); err != nil {
				return nil, err
			}
		}
	}
}

var errLongLine = fmt.Errorf("longer than %d MiB", MaxLineBytes>>20)

// readLine returns the next line, trimmed. It reads a long one to its end.
func readLine(r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	long := false
	for ; errors.Is(err, bufio.ErrBufferFull); long = true {
		_, err = r.ReadSlice('\n')
	}
	switch {
	case err != nil && (len(line) == 0 || !errors.Is(err, io.EOF)):
		return nil, err
	case long:
		return nil, errLongLine
	}
	// Files that were joined have a byte order mark on a later line too.
	return bytes.Trim(line, " \t\r\n\x1a\ufeff"), nil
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
	r.request.Line, r.request.Time = number, r.latest
	r.book.Decide(r.draws, bucket.At(r.latest), &r.decision)
	r.tally.count(&r.request, r.latest.Sub(stamp), r.draws, &r.decision)
	if r.options.Decided == nil {
		return nil
	}
	return r.options.Decided(&r.request, &r.decision)
}

// parseLine fills in c, and returns the line's time.
func parseLine(line string, c *bucket.Check) (time.Time, error) {
	parse := parseAccessLine
	if line[0] == '{' {
		parse = parseJSONLine
	}
	stamp, err := parse(line, c)
	if err == nil && (stamp.Unix() < 0 || stamp.Year() > 2200) {
		err = fmt.Errorf("time: %s is outside the years 1970 to 2200", stamp.Format(time.RFC3339))
	}
	return stamp, err
}
