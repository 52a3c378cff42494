package cli

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/varco-limiter/varco/api/apijson"
	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
)

// A usagePrinter prints an export in one format, a page at a time.
type usagePrinter interface {
	// begin gets the names of the attributes.
	begin(per []string)
	rows([]*varcov1.UsageRow)
	// end gets the answer as a whole, without its rows.
	end(*varcov1.ListUsageResponse)
}

func usagePrinterFor(output format, w io.Writer) usagePrinter {
	switch output.name {
	case "csv":
		return &usageCSV{w: w}
	case "json":
		return &usageJSON{w: w}
	}
	return &usageTable{w: w}
}

// usageTable aligns each page by itself, so each has the header.
type usageTable struct {
	w       io.Writer
	per     []string
	printed bool
}

func (u *usageTable) begin(per []string) { u.per = per }

func (u *usageTable) rows(rows []*varcov1.UsageRow) {
	if len(rows) == 0 {
		return
	}
	var t table
	cells := func(attribute func(name string) string, rest ...any) (all []any) {
		for _, name := range u.per {
			all = append(all, attribute(name))
		}
		return append(all, rest...)
	}
	t.row(cells(strings.ToUpper, "START", "USED", "FROM CREDIT", "DENIED", "UNCONFIRMED", "FINAL")...)
	for _, r := range rows {
		t.row(cells(func(name string) string { return r.Attributes[name] }, display.DayOf(r.Start),
			amountIn(r.Currency, r.Used), amountIn(r.Currency, r.FromCredit), r.Denied, amountIn(r.Currency, r.Unconfirmed), yesNo(r.Final))...)
	}
	t.print(u.w)
	u.printed = true
}

func (u *usageTable) end(*varcov1.ListUsageResponse) {
	if !u.printed {
		say(u.w, "No usage.")
	}
}

type usageCSV struct {
	w   io.Writer
	per []string
}

func (u *usageCSV) begin(per []string) {
	u.per = per
	display.UsageHeader(u.w, per)
}

func (u *usageCSV) rows(rows []*varcov1.UsageRow) { display.UsageRows(u.w, u.per, rows) }

func (u *usageCSV) end(*varcov1.ListUsageResponse) {}

// usageJSON prints one answer of the API that has every row, each on a line. An export that fails
// midway leaves it unclosed, so no reader takes it for whole.
type usageJSON struct {
	w         io.Writer
	separator string
}

const rowsOpen = `{"rows":[`

func (u *usageJSON) begin([]string) { fmt.Fprint(u.w, rowsOpen) }

func (u *usageJSON) rows(rows []*varcov1.UsageRow) {
	for _, r := range rows {
		fmt.Fprint(u.w, u.separator, "\n", printableJSON(string(apijson.AppendMessage(nil, r))))
		u.separator = ","
	}
}

func (u *usageJSON) end(whole *varcov1.ListUsageResponse) {
	rest := bytes.TrimPrefix(apijson.AppendMessage(nil, whole), []byte(rowsOpen))
	fmt.Fprint(u.w, "\n", printableJSON(string(rest)), "\n")
}
