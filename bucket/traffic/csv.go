package traffic

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varco-limiter/varco/bucket/sheet"
)

// twice stands for the place of a column whose name is not unique.
const twice = -1

// A table is the rows of CSV under one header.
type table struct {
	*sheet.Table
	records *records
	// columns has each one's place, by its folded name.
	columns map[string]int
	cells   []string
}

// newTable returns nil unless header has a time column, under one of the
// separators.
func newTable(header string, records *records) *table {
	if !slices.ContainsFunc(records.timeColumns, func(name string) bool { return strings.Contains(sheet.Fold(header), name) }) {
		return nil
	}
	for _, separator := range sheet.Separators {
		t := &table{Table: sheet.NewTable(header, separator), records: records, columns: map[string]int{}}
		for i, name := range t.Names {
			if _, seen := t.columns[sheet.Fold(name)]; seen {
				i = twice
			}
			t.columns[sheet.Fold(name)] = i
		}
		if slices.ContainsFunc(records.timeColumns, func(name string) bool { _, ok := t.columns[name]; return ok }) {
			return t
		}
	}
	return nil
}

// parse reads the row that starts with first.
func (t *table) parse(first string, rest *sheet.Lines, r *Request) (_ time.Time, err error) {
	t.cells, err = t.Cells(first, rest)
	if err != nil {
		return time.Time{}, err
	}
	return t.records.parse(t, r)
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
