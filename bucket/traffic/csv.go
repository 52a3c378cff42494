package traffic

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket"
)

const (
	separators = ",;\t|"
	// maxRowLines is how many lines a quoted cell may span.
	maxRowLines = 100
	// twice stands for the place of a column whose name is not unique.
	twice = -1
)

// A table is the rows of CSV under one header.
type table struct {
	records   *records
	separator rune
	width     int
	// columns has each one's place, by its folded name.
	columns map[string]int
	cells   []string
	// quoted saves each csv.Reader from making a buffer of its own.
	quoted *bufio.Reader
}

// newTable returns nil unless header has a time column, under one of the
// separators.
func newTable(header string, records *records) *table {
	if !slices.ContainsFunc(records.timeColumns, func(name string) bool { return strings.Contains(fold(header), name) }) {
		return nil
	}
	for _, separator := range separators {
		t := &table{records: records, separator: separator, columns: map[string]int{}, quoted: bufio.NewReader(nil)}
		names, _ := t.split(header)
		for i, name := range names {
			if _, seen := t.columns[fold(name)]; seen {
				i = twice
			}
			t.columns[fold(name)] = i
		}
		t.width = len(names)
		if slices.ContainsFunc(records.timeColumns, func(name string) bool { _, ok := t.columns[name]; return ok }) {
			return t
		}
	}
	return nil
}

func (t *table) split(row string) ([]string, error) {
	if !strings.Contains(row, `"`) {
		return slices.AppendSeq(t.cells[:0], strings.SplitSeq(row, string(t.separator))), nil
	}
	t.quoted.Reset(strings.NewReader(row))
	r := csv.NewReader(t.quoted)
	r.Comma, r.TrimLeadingSpace = t.separator, t.separator != '\t'
	cells, err := r.Read()
	if errors.Is(err, csv.ErrBareQuote) { // in a cell that is not quoted, it is just a character
		t.quoted.Reset(strings.NewReader(row))
		r.LazyQuotes, r.FieldsPerRecord = true, -1
		return r.Read()
	}
	return cells, err
}

// parse reads the row that starts with first. It takes further lines only if
// they complete it, so a stray quote costs one line and not those below.
func (t *table) parse(first string, rest *lines, c *bucket.Check) (_ time.Time, err error) {
	t.cells, err = t.split(strings.TrimRight(first, " "))
	for row, n := first, 0; err != nil && n < maxRowLines && len(row) <= MaxLineBytes; n++ {
		next, ok := rest.peek(n)
		if !ok || strings.Count(row, `"`)%2 == 0 {
			break
		}
		row += "\n" + next.text
		if cells, broken := t.split(row); broken == nil && len(cells) == t.width {
			t.cells, err = cells, nil
			rest.drop(n + 1)
		}
	}
	if err != nil {
		return time.Time{}, errors.New("a quoted cell is not closed, or has text after its quote")
	}
	// Spreadsheets add empty cells at the end of a row, and drop them.
	if len(t.cells) > t.width && strings.TrimSpace(strings.Join(t.cells[t.width:], "")) != "" {
		return time.Time{}, fmt.Errorf("has %d cells, and the header has %d; quote a cell that holds a %q", len(t.cells), t.width, t.separator)
	}
	return t.records.parse(t, c)
}

func (t *table) value(column string) (text string, present bool, _ error) {
	switch i, ok := t.columns[column]; {
	case !ok, i >= len(t.cells):
		return "", ok, nil
	case i == twice:
		return "", true, fmt.Errorf("the header has two columns named %q", column)
	default:
		return strings.TrimSpace(t.cells[i]), true, nil
	}
}
