package traffic

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/sheet"
	"github.com/varco-limiter/varco/bucket/traffic/internal/logformat"
)

// eachAttribute visits those that a log's entry gives.
func eachAttribute(e *logformat.Entry, visit func(name, value string)) {
	for _, a := range [...]bucket.Attribute{
		{Name: "ip", Value: hops(e[logformat.Forwarded], e[logformat.Peer])},
		{Name: "method", Value: e[logformat.Method]},
		{Name: "path", Value: e[logformat.Path]},
		{Name: "host", Value: e[logformat.Host]},
		{Name: "user", Value: e[logformat.User]},
		{Name: "user_agent", Value: e[logformat.Agent]},
	} {
		if a.Value != "" {
			visit(a.Name, a.Value)
		}
	}
}

// parseText reads a line of an access log that is text.
func (s *stream) parseText(line string, c *bucket.Check) (time.Time, error) {
	e, err := logformat.ReadLine(line)
	if err != nil {
		return time.Time{}, err
	}
	stamp, err := s.records.clock.parse(e[logformat.Time])
	if err != nil {
		return stamp, bucket.Invalid("time", "%v", err)
	}
	s.garbled = e[logformat.Method] == ""
	eachAttribute(&e, func(name, value string) {
		if name == "ip" || !s.garbled {
			c.Attributes = append(c.Attributes, bucket.Attribute{Name: name, Value: value})
		}
	})
	return stamp, s.readTiming(&e)
}

// parseRecord reads a record, with what its log's format gives.
func (s *stream) parseRecord(fields object, e *logformat.Entry) (time.Time, error) {
	stamp, err := s.records.parse(fields.with(e), &s.Request)
	if err == nil && s.Duration == 0 {
		err = s.readTiming(e)
	}
	return stamp, err
}

// parseJSON reads a check, a line of an access log, or a record whose columns the user named.
func (s *stream) parseJSON(line string, c *bucket.Check) (time.Time, error) {
	var notCheck error
	if !s.records.named {
		stamp, err := parseJSONLine(line, &s.Request)
		if err == nil {
			return stamp, nil
		}
		notCheck = err
		empty(c)
		s.Duration = 0
	}
	fields, err := newObject(line)
	if err != nil {
		return time.Time{}, err
	}
	e, err := logformat.ReadRecord(fields.key)
	switch {
	case err == nil && e[logformat.Wrapped] == "", s.records.named:
		return s.parseRecord(fields, &e)
	case err == nil:
		return s.parseLog(strings.TrimSpace(e[logformat.Wrapped]), c)
	case errors.Is(err, logformat.ErrUnknown):
		return time.Time{}, notCheck
	}
	return time.Time{}, err
}

// parseLog reads a line that needs no header.
func (s *stream) parseLog(line string, c *bucket.Check) (time.Time, error) {
	switch {
	case line == "":
		return time.Time{}, errNoRequest
	case line[0] == '{':
		return s.parseJSON(line, c)
	}
	stamp, err := s.parseText(line, c)
	// A collector of logs puts its prefix before JSON too.
	brace := strings.Index(line, ` {"`)
	if errors.Is(err, logformat.ErrUnknown) && brace >= 0 && strings.HasSuffix(line, "}") {
		return s.parseJSON(line[brace+1:], c)
	}
	return stamp, err
}

// w3cDirective is a line about a W3C log. A server writes them again whenever it starts.
var w3cDirective = regexp.MustCompile(`^#(Version|Software|Date|Start-Date|End-Date|Remark):`)

// w3cColumns returns the folded names in a #Fields directive.
func w3cColumns(directive string) (columns []string) {
	for name := range strings.FieldsSeq(strings.TrimPrefix(directive, logformat.Directive)) {
		columns = append(columns, sheet.Fold(name))
	}
	return columns
}

// parseW3C reads a row under a #Fields directive.
func (s *stream) parseW3C(row string) (time.Time, error) {
	cells := strings.Split(row, "\t")
	if len(cells) != len(s.w3c) {
		cells = strings.Fields(row)
	}
	if len(cells) != len(s.w3c) {
		return time.Time{}, fmt.Errorf("has %d fields, and %s names %d", len(cells), logformat.Directive, len(s.w3c))
	}
	fields := object{sheet.Fold(logformat.Directive): ""}
	for i, name := range s.w3c {
		fields[name] = cells[i]
	}
	e, err := logformat.ReadRecord(fields.key)
	if err != nil {
		return time.Time{}, err
	}
	return s.parseRecord(fields, &e)
}

// fromLog starts the column in which a record has what its log's format gives. No
// other column's name has a space, once it is folded.
const fromLog = "log "

func (o object) key(name string) (string, bool) {
	text, ok := o[sheet.Fold(name)]
	return text, ok
}

// with adds what the record's format gives. The other columns stay, for the user to name.
func (o object) with(e *logformat.Entry) object {
	if e[logformat.Time] != "" {
		o[fromLog+"time"] = e[logformat.Time]
	}
	if *e != (logformat.Entry{}) {
		o[fromLog+durationPart] = "" // An access log gives a duration only if the user asks.
	}
	eachAttribute(e, func(name, value string) {
		if !o.overrules(name, value) {
			o[fromLog+name] = value
		}
	})
	return o
}

// overrules reports whether o has a field with an attribute's own name. The format is only
// a guess, so it yields to that, unless it gives the same host as a gateway spells it.
func (o object) overrules(name, guessed string) bool {
	own, present := o.key(name)
	if !present {
		own, present = o.key("attributes." + name)
	}
	return present && (name != "host" || logformat.HostName(own) != guessed)
}
