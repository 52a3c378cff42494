package overridefile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/sheet"
)

// A column is what the cells under one name mean.
type column struct {
	name      string
	attribute bool
	// amount says that its numbers may be in the thousands.
	amount bool
	// fill takes a cell that is not empty.
	fill func(r *reader, row *Row, cell string) error
}

var (
	ignored = new(column)
	unnamed = &column{name: "a column without a name", fill: func(*reader, *Row, string) error { return errors.New("has a value") }}
	expires = &column{name: "expires", fill: fillExpiry}
	note    = &column{name: "note", fill: func(_ *reader, row *Row, cell string) error {
		row.Set.Note, _ = verbatim(cell)
		return nil
	}}
)

// settings has the columns of any limit, under the names that `override set` has for them.
var settings = []*column{
	{name: "rate", fill: fillRate},
	{name: "burst", amount: true, fill: fillBurst},
	{name: "max", amount: true, fill: func(r *reader, row *Row, cell string) error {
		n, err := sheet.Whole(cell, r.thousands)
		row.Set.Max = &n
		return err
	}},
	{name: "starts_on", fill: func(r *reader, row *Row, cell string) error {
		n, err := sheet.Whole(cell, r.thousands)
		row.Set.StartsOn = new(int32(min(n, math.MaxInt32)))
		return err
	}},
	{name: "block", fill: fillBlock},
	expires,
	note,
}

// knownColumns gives an attribute its name even if a setting has the same, since no row can do without it.
func knownColumns(o *Options) map[string]*column {
	known := map[string]*column{sheet.Fold("expires_at"): expires}
	for _, c := range settings {
		known[sheet.Fold(c.name)] = c
	}
	for _, name := range o.Ignore {
		known[sheet.Fold(name)] = ignored
	}
	for _, part := range o.Per {
		for _, name := range part {
			known[sheet.Fold(name)] = attributeColumn(name)
		}
	}
	delete(known, "")
	return known
}

// sumLabels are what a spreadsheet's last row is called, once folded, where it adds the others up.
var sumLabels = []string{"total", "totals", "total:", "grandtotal", "subtotal", "sum"}

// attributeColumn refuses a value that the file's tools have probably made or changed, since it would
// name a subject that no request meets. One that is written ="so" is taken as it is: exports do that
// to keep a spreadsheet from dropping the zeros of 007.
func attributeColumn(name string) *column {
	return &column{name: name, attribute: true, fill: func(r *reader, row *Row, cell string) error {
		const escape = `if requests carry it so, write it as ="…"`
		cell, escaped := verbatim(cell)
		switch {
		case escaped:
		case sheet.Rounded(cell):
			return fmt.Errorf("%s is what a spreadsheet leaves of a long number; format the column as text, and fill it in again", cell)
		case !r.isJSON && slices.Contains(sumLabels, sheet.Fold(cell)):
			return fmt.Errorf("%q looks like a row of sums: remove it, or %s", cell, escape)
		case !norm.NFC.IsNormalString(cell):
			return errors.New("has an accent apart from its letter: save the file in Unicode's composed form (NFC), or " + escape)
		}
		row.Attributes = append(row.Attributes, bucket.Attribute{Name: name, Value: cell})
		return nil
	}}
}

// verbatim returns the text of a cell that is written ="so", and any other as it is.
func verbatim(cell string) (text string, escaped bool) {
	if len(cell) > len(`=""`) && strings.HasPrefix(cell, `="`) && strings.HasSuffix(cell, `"`) {
		return cell[2 : len(cell)-1], true
	}
	return cell, false
}

// groupedRate has a count that is more than digits.
var groupedRate = regexp.MustCompile(`^(\d+[^\d/a-zA-Z][^/a-zA-Z]*\d)(\s*/.*|\s+(?i:per)\s.*)$`)

func fillRate(r *reader, row *Row, cell string) (err error) {
	if r.Currency != "" {
		row.Set.Rate, err = r.plainMoney(cell)
		return err
	}
	row.Set.Rate = cell
	if rest := strings.TrimLeft(cell, "0123456789"); strings.HasPrefix(rest, "/") {
		return nil
	}
	m := groupedRate.FindStringSubmatch(cell)
	if m == nil {
		return nil
	}
	count, err := sheet.Whole(m[1], r.thousands)
	row.Set.Rate = strconv.FormatInt(count, 10) + m[2]
	return err
}

func fillBurst(r *reader, row *Row, cell string) (err error) {
	if r.Currency != "" {
		row.Set.BurstText, err = r.plainMoney(cell)
		return err
	}
	n, err := sheet.Whole(cell, r.thousands)
	row.Set.Burst = &n
	return err
}

func fillBlock(_ *reader, row *Row, cell string) error {
	switch strings.ToLower(cell) {
	case "true", "yes", "y", "1":
		row.Set.Block = true
	case "false", "no", "n", "0":
		row.NotBlocked = true
	default:
		return fmt.Errorf("expected true or false, found %.40q", cell)
	}
	return nil
}

func fillExpiry(r *reader, row *Row, cell string) error {
	if strings.EqualFold(cell, "never") {
		return nil
	}
	at, err := r.Clock.TimeOrDate(cell)
	if errors.Is(err, sheet.ErrNoTime) {
		after, notLength := policy.ParseDuration(cell)
		if notLength != nil {
			return fmt.Errorf("expected a date (2030-01-31), a date with a time, a length of time (30d) or never; found %.40q", cell)
		}
		at, err = r.Now.Add(after), nil
	}
	row.Set.ExpiresAt = timestamppb.New(at)
	return err
}
