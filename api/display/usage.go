package display

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/sheet"
)

// usageColumns follow a column for each attribute.
var usageColumns = []string{"start", "end", "used", "from_credit", "denied", "unconfirmed", "currency", "final", "subject"}

// UsageHeader starts the CSV of an export whose rows have these attributes.
func UsageHeader(w io.Writer, per []string) {
	var header []string
	for _, name := range per {
		if slices.Contains(usageColumns, name) {
			name = "attributes." + name
		}
		header = append(header, textCell(name))
	}
	fmt.Fprintln(w, strings.Join(append(header, usageColumns...), ","))
}

// UsageRows goes on with it.
func UsageRows(w io.Writer, per []string, rows []*varcov1.UsageRow) {
	var cells []string
	for _, r := range rows {
		cells = cells[:0]
		for _, name := range per {
			cells = append(cells, textCell(r.Attributes[name]))
		}
		number := func(n int64) string { return bucket.Currency(r.Currency).Number(bucket.Units(n)) }
		cells = append(cells, DayOf(r.Start), DayOf(r.End), number(r.Used), number(r.FromCredit), strconv.FormatInt(r.Denied, 10),
			number(r.Unconfirmed), r.Currency, strconv.FormatBool(r.Final), r.Subject)
		fmt.Fprintln(w, strings.Join(cells, ","))
	}
}

// textCell is safe on a terminal too, where CSV is as often printed.
func textCell(text string) string { return sheet.TextCell(Printable(text, '\n', '\t')) }

// DayOf cuts a row's start or end to its date, which is the one in the limit's zone.
func DayOf(moment string) string {
	date, _, _ := strings.Cut(moment, "T")
	return date
}
