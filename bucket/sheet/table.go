package sheet

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Separators are the characters that may part a row's cells.
const Separators = ",;\t|"

// maxRowLines is how many lines a quoted cell may span.
const maxRowLines = 100

// Fold returns what all spellings of a column's name have in common.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' || r == '@' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// Row returns a line without the marks that files which were joined have in their middle, and whether
// it has any cell that is not empty. It keeps white space, since a tab may stand for an empty cell.
func (l Line) Row() (row string, filled bool) {
	row = strings.Trim(l.Text, "\x1a\ufeff")
	return row, strings.Trim(strings.TrimSpace(row), Separators+` "`) != ""
}

// A Table is the rows of CSV under one header.
type Table struct {
	// Names are the header's cells.
	Names []string

	separator rune
	cells     []string
	// quoted saves each csv.Reader from making a buffer of its own.
	quoted *bufio.Reader
}

// NewTable reads a header under one of the Separators.
func NewTable(header string, separator rune) *Table {
	t := &Table{separator: separator, quoted: bufio.NewReader(nil)}
	t.Names, _ = t.split(header) // One that cannot be read has no names.
	return t
}

func (t *Table) split(row string) ([]string, error) {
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

// Cells reads the row that starts with first. It takes further lines only if they complete it, so a
// stray quote costs one line and not those below. There may be fewer cells than names, and they are
// valid until the next call.
func (t *Table) Cells(first string, rest *Lines) (_ []string, err error) {
	width := len(t.Names)
	t.cells, err = t.split(strings.TrimRight(first, " "))
	for row, n := first, 0; err != nil && n < maxRowLines && len(row) <= MaxLineBytes; n++ {
		next, ok := rest.peek(n)
		if !ok || strings.Count(row, `"`)%2 == 0 {
			break
		}
		row += "\n" + next.Text
		if cells, broken := t.split(row); broken == nil && len(cells) == width {
			t.cells, err = cells, nil
			rest.drop(n + 1)
		}
	}
	if err != nil {
		return nil, errors.New("a quoted cell is not closed, or has text after its quote")
	}
	// Spreadsheets add empty cells at the end of a row, and drop them.
	if len(t.cells) > width && strings.TrimSpace(strings.Join(t.cells[width:], "")) != "" {
		return nil, fmt.Errorf("has %d cells, and the header has %d; quote a cell that holds a %q", len(t.cells), width, t.separator)
	}
	return t.cells[:min(len(t.cells), width)], nil
}
