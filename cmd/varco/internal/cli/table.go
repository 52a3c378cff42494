package cli

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// table aligns its rows' cells. A tabwriter would count 日 as one column, and an accent too.
type table struct{ rows [][]string }

func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	t.rows = append(t.rows, texts)
}

func (t *table) print(w io.Writer) {
	const gap = 2
	// A row's last cell does not widen its column, since nothing follows it.
	widths := map[int]int{}
	for _, row := range t.rows {
		for i := range len(row) - 1 {
			widths[i] = max(widths[i], columns(row[i]))
		}
	}
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", max(widths[i]+gap-columns(cell), 0)))
		}
		fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
	}
}

// columns returns how wide a terminal shows s.
func columns(s string) (n int) {
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
