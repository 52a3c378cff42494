// Package traffic reads recorded requests: access logs, JSON Lines, and CSV with a
// header, each plain or in gzip.
//
// It sorts them by time, so files and their lines may come in any order. Its memory is
// bounded: what does not fit goes through a scratch file in [os.TempDir]. A line that
// cannot be read is skipped and counted.
package traffic

import (
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/sheet"
)

const (
	// MaxLineBytes is the longest line that is read, which is the API's largest body.
	MaxLineBytes = sheet.MaxLineBytes
	// MaxFiles is how many files are merged. All are open at once.
	MaxFiles = 4096
)

// File is one input. Its name is for messages.
type File struct {
	Name string
	io.Reader
}

// Options say how to read records: rows of CSV, and JSON that is not a check.
type Options struct {
	// For has the policies that the traffic is for. A column is read if it has the
	// name of an attribute or a unit of theirs, and a client is found by their trusted proxies.
	For []*policy.Policy
	// Columns name what is called otherwise. With any, a line of JSON is a record.
	Columns []Column
	// Zone is that of a time that has none. Nil is UTC.
	Zone *time.Location
	// Dates says how to read 01/02/2027.
	Dates DateOrder
	// LogDurations reads how long each request lasted from the access logs whose formats say.
	LogDurations bool
	// Enrich, if set, may add attributes to each request.
	Enrich func(*bucket.Check)
}

// Request is one line that could be read.
type Request struct {
	// File is the name of the file, in which Line counts from 1.
	File string
	Line int
	// Time is when the request was made, in UTC.
	Time time.Time
	// Duration is how long it lasted, or zero if its line does not say.
	Duration time.Duration
	// Check is as the first of [Options.For] sees it.
	Check bucket.Check

	views views
}

// Reader reads files once, as one stream.
type Reader struct {
	options Options
	files   []File
}

// NewReader returns a reader of up to MaxFiles files.
func NewReader(options Options, files ...File) *Reader { return &Reader{options, files} }

// Each reads all the files, and then visits every request in the order of time. It
// fails if there is none.
//
// visit may not keep its argument. If it returns a *bucket.InputError the line is
// skipped, and any other error ends the reading.
func (r *Reader) Each(visit func(*Request) error) (*Stats, error) {
	stats := &Stats{Skips: []Skip{}, Files: make([]FileStats, len(r.files))}
	sorted := newOrder(r.files)
	defer sorted.sorter.Close()
	var heads []hash.Hash64
	for i, file := range r.files {
		stats.Files[i].Name = file.Name
		s, err := newStream(file, i, &r.options, stats)
		if err != nil {
			return nil, err
		}
		err = s.readInto(sorted)
		if err != nil {
			return nil, err
		}
		heads = append(heads, s.lines.Head)
	}
	views, missing := newViews(r.options.For), newMissing(&r.options)
	needsClient := slices.Contains(missing, "ip")
	err := sorted.each(func(q *queued) error {
		q.File = r.files[q.file].Name
		request := views.show(&q.Request, r.options.Enrich)
		missing = missing.without(&request.Check)
		err := visit(request)
		_, refused := errors.AsType[*bucket.InputError](err)
		if refused {
			stats.skip(q, err)
			return nil
		}
		stats.count(q)
		return err
	})
	if err != nil {
		return nil, err
	}
	stats.findCopies(heads)
	if len(missing) > 0 {
		stats.Missing = missing
	}
	if needsClient {
		stats.UntrustedProxies = views.untrusted()
		for _, v := range views {
			v.noteLost(stats)
		}
	}
	return stats, stats.usable()
}

// place returns a line's place as editors understand it: access.log:12.
func place(file string, line int) string {
	if file == "" {
		return fmt.Sprint("line ", line)
	}
	return fmt.Sprint(file, ":", line)
}
