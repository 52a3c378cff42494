// Package overridefile reads a file of overrides for one limit: CSV as a spreadsheet saves it, or JSON
// Lines. Each row comes out as the request that would set it alone.
package overridefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/sheet"
)

const (
	// maxLines is twice what a spreadsheet has. It bounds a file of empty rows, once unzipped.
	maxLines = 2 << 20
	// maxTitleLines is how many lines with text may come above the header.
	maxTitleLines = 10
)

// Options say how to read a file.
type Options struct {
	// Per is the limit's: for each part of a subject, the attributes that can be it.
	Per [][]string
	// Currency is the limit's. With one, rates and bursts are money.
	Currency bucket.Currency
	// Ignore names columns that are not read. Any other that is unknown is refused, since a misspelt
	// "expires" would otherwise make an override last for ever.
	Ignore []string
	// Clock reads an expiry that is a date, and Now is the start of one that is a length of time.
	Clock *sheet.Clock
	Now   time.Time
	// MaxBytes bounds the file's text. A thousand times as much can come in gzip, and rows are kept in memory.
	MaxBytes int64
}

// Row is one subject's override. Its request has no limit and no attributes: those are beside it.
type Row struct {
	Line       int
	Attributes []bucket.Attribute
	Set        *varcov1.SetOverrideRequest
	// NotBlocked says that its block is "no", which the request cannot tell from an empty cell.
	NotBlocked bool
}

func atLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// A reader is one file, stopped at a line.
type reader struct {
	Options
	lines *sheet.Lines
	// known has every column that may come, by its folded name.
	known map[string]*column
	// thousands is the mark that groups the file's digits, or zero if it could be either.
	thousands rune

	// isJSON is set from a first row of JSON, and table from the header of CSV.
	isJSON  bool
	table   *sheet.Table
	header  string
	columns []*column
	// titles has the lines with text above the header.
	titles []sheet.Line
}

// Read visits each row in turn, and stops at the first mistake, or the first error of visit's. Its
// error names the line.
func Read(file io.Reader, o Options, visit func(Row) error) error {
	lines, err := sheet.NewLines(file)
	if err != nil {
		return atLine(1, err)
	}
	r := &reader{Options: o, lines: lines, known: knownColumns(&o)}
	for line, ok := lines.Next(); ok; line, ok = lines.Next() {
		row, err := r.read(line)
		if err == nil && row.Set != nil {
			err = visit(row)
		}
		if err != nil {
			return r.failure(line.Number, err)
		}
	}
	if line, err := lines.Err(); err != nil {
		return atLine(line, err)
	}
	switch {
	case r.table != nil, r.isJSON:
		return nil
	case r.titles != nil:
		return r.failure(0, errNoHeader)
	}
	return errors.New("is empty")
}

var errNoHeader = errors.New("no header")

func (r *reader) failure(line int, err error) error {
	if lost, broken := r.lines.Err(); broken != nil {
		return atLine(lost, broken) // The row was only cut short.
	}
	if errors.Is(err, errNoHeader) {
		return atLine(r.titles[0].Number, fmt.Errorf("expected a header with %s, or a JSON object on each line", r.wanted()))
	}
	return atLine(line, err)
}

// read returns a row without a request for a line that is not meant to be one.
func (r *reader) read(line sheet.Line) (Row, error) {
	text, filled := line.Row()
	r.isJSON = r.isJSON || r.table == nil && r.titles == nil && strings.HasPrefix(strings.TrimSpace(text), "{")
	switch {
	case line.Long:
		return Row{}, fmt.Errorf("is longer than %d MiB", sheet.MaxLineBytes>>20)
	case r.lines.Bytes > r.MaxBytes:
		return Row{}, fmt.Errorf("a file has at most %d MiB, once unzipped", r.MaxBytes>>20)
	case line.Number > maxLines:
		return Row{}, fmt.Errorf("a file has at most %d lines", maxLines)
	case !filled, text == r.header: // Files that were joined have the header again.
		return Row{}, nil
	case r.isJSON:
		return r.readObject(line.Number, text)
	case r.table == nil:
		return Row{}, r.readHeader(line, text)
	}
	cells, err := r.table.Cells(text, r.lines)
	if err == nil {
		err = r.checkThousands(text, cells)
	}
	row := Row{Line: line.Number, Set: new(varcov1.SetOverrideRequest)}
	for i := 0; i < len(cells) && err == nil; i++ {
		err = r.fill(&row, r.columns[i], cells[i])
	}
	return row, err
}

// checkThousands refuses a row in which the column after an amount may have taken that amount's thousands.
// A subject such as 123 is common, so there only a leading zero casts doubt.
func (r *reader) checkThousands(text string, cells []string) error {
	for i := 1; i < len(cells); i++ {
		left, right := r.columns[i-1], r.columns[i]
		doubtful := right == note || right == ignored || strings.HasPrefix(cells[i], "0")
		if left.amount && doubtful && r.thousands == ',' && sheet.Severed(text, cells[i-1], cells[i]) {
			first, second := strings.TrimSpace(cells[i-1]), strings.TrimSpace(cells[i])
			return fmt.Errorf(`%s: %[2]s,%[3]s may be one number or two cells; write %[2]s%[3]s, or %[2]s,"%[3]s"`, left.name, first, second)
		}
	}
	return nil
}

// readHeader takes a line for the header if it names an attribute of the limit or a setting in any of
// its cells. Other lines above the rows are a title.
func (r *reader) readHeader(line sheet.Line, text string) error {
	most, separator := 0, rune(0)
	for _, each := range sheet.Separators {
		table := sheet.NewTable(text, each)
		known := len(slices.DeleteFunc(slices.Clone(table.Names), func(name string) bool { return r.known[sheet.Fold(name)] == nil }))
		if known > most {
			most, separator, r.table = known, each, table
		}
	}
	if r.table == nil {
		r.titles = append(r.titles, line)
		if len(r.titles) > maxTitleLines {
			return errNoHeader
		}
		return nil
	}
	r.header, r.thousands = text, sheet.Thousands(separator)
	for i, name := range r.table.Names {
		c, err := r.column(name, r.columns)
		if i == 0 && c == unnamed {
			c = ignored // Data tools number their rows so.
		}
		if err != nil {
			return err
		}
		r.columns = append(r.columns, c)
	}
	for _, part := range r.Per {
		if !slices.ContainsFunc(r.columns, func(c *column) bool { return c.attribute && slices.Contains(part, c.name) }) {
			return fmt.Errorf("the header has no column %s, which the limit counts by", strings.Join(part, " or "))
		}
	}
	return nil
}

func (r *reader) readObject(line int, text string) (Row, error) {
	row, seen := Row{Line: line, Set: new(varcov1.SetOverrideRequest)}, make([]*column, 0, 8)
	if !utf8.ValidString(text) { // The decoder would put U+FFFD in its place, and so name another subject.
		return row, errNotUTF8
	}
	object, err := sheet.Object(text)
	if err != nil {
		return row, err
	}
	var member func(name string, value json.RawMessage) error
	member = func(name string, value json.RawMessage) error {
		if name == "attributes" && value[0] == '{' { // As in the body of a single call.
			return sheet.Members(name, value, member)
		}
		c, err := r.column(name, seen)
		if err != nil || c == ignored || string(value) == "null" {
			return err
		}
		seen = append(seen, c)
		cell, err := sheet.Text(c.name, value)
		if err != nil {
			return err
		}
		return r.fill(&row, c, cell)
	}
	err = sheet.Members("", object, member)
	return row, err
}

// column returns the one that a name stands for, unless it is among those before.
func (r *reader) column(name string, before []*column) (*column, error) {
	switch c := r.known[sheet.Fold(name)]; {
	case strings.TrimSpace(name) == "":
		return unnamed, nil
	case c == nil:
		return nil, fmt.Errorf("unknown column %.40q; expected %s. Leave a column out with --ignore", name, r.wanted())
	case c != ignored && slices.Contains(before, c):
		return nil, fmt.Errorf("%s is given twice", c.name)
	default:
		return c, nil
	}
}

// wanted lists the columns that a file may have.
func (r *reader) wanted() string {
	var attributes, names []string
	for _, part := range r.Per {
		attributes = append(attributes, strings.Join(part, " or ")+", and ")
	}
	for _, c := range settings {
		names = append(names, c.name)
	}
	return strings.Join(attributes, "") + "any of " + strings.Join(names, ", ")
}

var errNotUTF8 = errors.New("is not UTF-8; save the file as CSV UTF-8")

func (r *reader) fill(row *Row, c *column, cell string) error {
	cell = strings.TrimSpace(cell)
	switch {
	case cell == "", c == ignored:
		return nil
	case !utf8.ValidString(cell):
		return errNotUTF8
	case sheet.Failed(cell):
		return fmt.Errorf(`%s: %.40q is a spreadsheet's error: mend its formula, or if the text is meant, write it as ="…"`, c.name, cell)
	}
	if err := c.fill(r, row, cell); err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	return nil
}
